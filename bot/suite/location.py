"""Finds each side's suite and, if the suites differ, combines one side's code with the other side's suite."""

import os
from collections.abc import Iterator
from pathlib import Path

from bot.errors import UserError, suggestion
from bot.model.notices import Notice, Topic, note
from bot.model.settings import BUNDLED, DEFAULT_SUITE, Settings
from bot.model.sides import Side, Sides
from bot.project.git import Repository
from bot.project.layout import Suite, locate_suite
from bot.project.monorepo import from_project
from bot.project.snapshot import Snapshot
from bot.project.tree import Tree


def from_root(spelling: str, folder: Path, repository: Repository) -> str:
    """Convert a path typed in `folder`: relative to the repository root, or absolute if outside it or git-ignored."""
    if spelling == BUNDLED:
        return spelling
    path = Path(os.path.normpath(folder / Path(spelling).expanduser()))
    # Follow symlinks only for paths outside the repository. A link inside it may point to a different place on each
    # side.
    if not path.is_relative_to(repository.root):
        path = path.resolve()
    if path != repository.root and repository.root.is_relative_to(path):
        raise UserError(f"The suite {spelling!r} holds the project itself. Give it a folder of its own.")
    if path.is_relative_to(repository.root) and repository.ask("check-ignore", str(path)) is None:
        return path.relative_to(repository.root).as_posix()
    return str(path)


def trees_with_suites(repository: Repository, snapshots: Sides[Snapshot], settings: Sides[Settings]) -> Sides[Tree]:
    """Each side's tree, with the suites that its own settings name."""

    def locate(side: Side, spelling: str) -> Suite:
        path, arguments = from_root(spelling, repository.root, repository), settings[side].pytest_args
        committed = path == BUNDLED or any((snapshot.path / path).exists() for snapshot in snapshots)
        # A suite's helpers and pytest's settings are looked for from the folder of the project that holds it.
        own = from_project(path, repository.project)
        project, inner = (repository.project, own) if own else (Path(), path)
        if not committed and (repository.root / path).exists():  # The suite exists only in the working tree.
            return locate_suite(inner, repository.root / project, arguments).under(repository.root / project)
        return locate_suite(inner, snapshots[side].path / project, arguments).under(project)

    trees = Sides.of(
        lambda side: Tree(
            repository, snapshots[side], tuple(locate(side, spelling) for spelling in settings[side].suite)
        )
    )
    # If base has no suite, head is adding the project's first suite, so only head's paths have to exist.
    base_has_suite = any((trees.base.path / suite.path).exists() for suite in trees.base.suites)
    _require_suites(*(trees if base_has_suite else [trees.head]))
    return trees


def has_no_suite(repository: Repository, snapshots: Sides[Snapshot], settings: Sides[Settings]) -> bool:
    """Whether the settings name no suite, and there is none in the default place."""
    roots = (repository.root, *(snapshot.path for snapshot in snapshots))
    default = repository.in_project(DEFAULT_SUITE)
    by_default = all(own.suite == (default,) for own in settings)
    return by_default and not any((root / default).exists() for root in roots)


def uncommitted_suites(tree: Tree, repository: Repository) -> Iterator[Notice]:
    """Yield a note for each suite that comes from the working tree instead of from base or head."""
    for path in (Path(suite.path) for suite in tree.suites):
        if path.is_relative_to(repository.root):
            relative = path.relative_to(repository.root).as_posix()
            yield note(Topic.SUITE, f"Both sides ran the working tree's {relative}.")


def _require_suites(*trees: Tree) -> None:
    """Raise an error if a requested suite exists on neither side."""
    for path in dict.fromkeys(suite.path for tree in trees for suite in tree.suites):
        if not any((tree.path / path).exists() for tree in trees):
            hint = suggestion(path, [entry.name for entry in trees[-1].path.iterdir()])
            advice = hint or " Name one with --suite, or name unit tests with --tests."
            raise UserError(f"There is no benchmark suite at {path}.{advice}")


class Overlays:
    """Provides a tree for each combination of one side's code and one side's suite. Mixed trees are made on demand."""

    def __init__(self, trees: Sides[Tree], changed: list[str]) -> None:
        self._own = trees
        self._mixed: dict[Side, Tree] = {}  # Keyed by the side whose code the tree has.
        edited = any(map(trees.base.defines, changed))
        self.suites_differ = edited or trees.base.suites != trees.head.suites

    def made(self) -> list[Tree]:
        return [*self._own, *self._mixed.values()]

    def get(self, code: Side, suite: Side) -> Tree:
        own = self._own[code]
        if code is suite or not self.suites_differ:
            return own
        if code not in self._mixed:
            # Reverse the folder's name to get a new one of the same length. A longer path would shift the heap's
            # layout, which can change the timings.
            path = own.path.with_name(own.path.name[::-1])
            self._mixed[code] = own.with_suite_of(self._own[suite], path)
        return self._mixed[code]
