"""Finds changes that a run cannot measure. Each is a problem, which keeps the run from passing."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath

from bot.model.notices import Notice, Topic, problem
from bot.model.sides import Sides
from bot.project.layout import is_native, is_project_code, is_torch
from bot.project.tree import Tree


def unmeasurable_changes(
    trees: Sides[Tree], changed: list[str], imported: Collection[str], installed: Mapping[str, str]
) -> Iterator[Notice]:
    """Yield a problem for each kind of change that the run could not measure.

    `imported` lists the project's files that any worker imported. `installed` maps each other imported package to one
    of its files.
    """
    base, head = trees
    outside_suite = (file for file in changed if not (base.defines(file) or head.defines(file)))
    code = [file for file in outside_suite if is_project_code(head.snapshot.in_its_project(file))]
    sources = [file for file in code if file.endswith(".py")]
    native = list(filter(is_native, code))
    same_interpreter = base.snapshot.python == head.snapshot.python
    if is_torch(head.snapshot.path):
        if same_interpreter and (unbuilt := native + sources):
            advice = "Name each side's build with --base-python and --head-python."
            yield problem(Topic.BUILD, f"{unbuilt[0]} changed, but both sides ran one torch. {advice}")
        return
    yield from (notice for notice in base.snapshot.notices + head.snapshot.notices if notice.is_problem)
    compiled = base.compiled | head.compiled
    if submodules := dict(base.snapshot.missing_submodules.items() ^ head.snapshot.missing_submodules.items()):
        advice = "Run `git submodule update --init --recursive`."
        yield problem(Topic.FILES, f"The submodule {min(submodules)} changed, and is not checked out. {advice}")
    for file in sources if same_interpreter else ():
        package = _installed_package(PurePosixPath(file), head.path, installed)
        if package and not any(PurePosixPath(own).is_relative_to(package) for own in imported):
            advice = f"Install {package} with `pip install -e`, or put its parent folder on PYTHONPATH."
            copy = installed[package.stem]
            yield problem(Topic.FILES, f"{file} changed, but both sides imported the copy {copy}. {advice}")
            return
    # Report changed code if no benchmark imported the project. Skip this check if the sides use different interpreters,
    # because the user may want to compare only the interpreters.
    unused = sources + [file for file in native if file in compiled]
    if unused and not imported and same_interpreter:
        yield problem(Topic.NOT_IMPORTED, f"{unused[0]} changed, but no benchmark imports any of the project's code.")


def _installed_package(file: PurePosixPath, root: Path, installed: Collection[str]) -> PurePosixPath | None:
    """Return the top-level package or module of `file`, if workers imported an installed package of that name."""
    for path in [*reversed(file.parents[:-1]), file]:
        if path.stem in installed:
            return path
        # This folder is the top-level package, so nothing inside it is imported under a top-level name.
        if (root / path / "__init__.py").exists():
            break
    return None
