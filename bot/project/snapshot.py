"""A snapshot is a copy of one revision's files, with the interpreter that runs them."""

import filecmp
import functools
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from bot.model.notices import Notice
from bot.model.report import Revision
from bot.project.export import Missing, committed_files, export_commit, export_working_tree
from bot.project.git import WORKING_TREE, Repository
from bot.project.interpreter import find_interpreter
from bot.project.layout import import_roots
from bot.project.monorepo import from_project, projects_in


@dataclass(frozen=True)
class Snapshot:
    revision: Revision
    path: Path
    python: str
    missing_submodules: Missing
    project: Path = Path()  # The project's folder, relative to `path`.
    # git's record of each file that is just as it was committed. Such a file needs no reading and no backup.
    committed: Mapping[str, str] = field(default_factory=dict)
    # The remaining fields are filled in when the snapshot is prepared.
    path_before: tuple[str, ...] = ()  # Folders that workers put before the interpreter's `sys.path`.
    path_after: tuple[str, ...] = ()  # Folders that workers put after the interpreter's `sys.path`.
    builder: str | None = None  # The interpreter to build with; set only if changed requirements were installed.
    build_inputs: frozenset[str] | None = None  # The files that the build read, or None if there was no build.
    notices: tuple[Notice, ...] = ()

    @property
    def project_path(self) -> Path:
        return self.path / self.project

    @functools.cached_property
    def projects(self) -> tuple[Path, ...]:
        """The project's folder, and then its siblings' if it is in a monorepo. They are relative to `path`."""
        siblings = projects_in(self.path) if self.project.parts else ()
        return (self.project, *(folder.relative_to(self.path) for folder in siblings))

    def in_its_project(self, file: str) -> str:
        """The file's path from the project that holds it, which shows whether it is among the docs or tests."""
        return from_project(file, *self.projects) or file

    @property
    def import_roots(self) -> tuple[str, ...]:
        """The folders that hold top-level packages, relative to `path`. In a monorepo, the siblings' come last."""
        roots = (folder / root for folder in self.projects for root in import_roots(self.path / folder))
        return tuple(dict.fromkeys(root.as_posix() for root in roots))

    def with_replaced(self, paths: Collection[str]) -> Snapshot:
        """The snapshot after these files or folders were overwritten."""
        prefixes = tuple(f"{path}/" for path in paths)
        kept = {file: record for file, record in self.committed.items() if not f"{file}/".startswith(prefixes)}
        return replace(self, committed=kept)

    def with_notices(self, *notices: Notice) -> Snapshot:
        return replace(self, notices=(*self.notices, *notices))


def check_out(repository: Repository, revision: Revision, path: Path, python: str | None) -> Snapshot:
    if revision.label == WORKING_TREE:
        missing = export_working_tree(repository.root, path)
    else:
        missing = export_commit(repository.root, revision.commit, path)
    (path / repository.project).mkdir(parents=True, exist_ok=True)  # The project may be newer than this revision.
    interpreter = find_interpreter(python, repository.root / repository.project, repository.root)
    committed = committed_files(repository.root, revision.commit, revision.label == WORKING_TREE)
    return Snapshot(revision, path, interpreter, missing, repository.project, committed)


def files_in(root: Path) -> set[str]:
    """Return every file below `root`, except those in `__pycache__`."""
    found: set[str] = set()
    for folder, children, names in os.walk(root):
        children[:] = [child for child in children if child != "__pycache__"]
        links = [child for child in children if Path(folder, child).is_symlink()]
        prefix = Path(folder).relative_to(root).as_posix()
        found.update(name if prefix == "." else f"{prefix}/{name}" for name in names + links)
    return found


def same_file(first: Path, second: Path) -> bool:
    if first.is_symlink() and second.is_symlink():
        return first.readlink() == second.readlink()
    return first.is_file() and second.is_file() and filecmp.cmp(first, second, shallow=False)


def changed_files(base: Snapshot, head: Snapshot) -> list[str]:
    same = (file for file, record in base.committed.items() if head.committed.get(file) == record)
    files = (files_in(base.path) | files_in(head.path)).difference(same)
    return sorted(file for file in files if not same_file(base.path / file, head.path / file))
