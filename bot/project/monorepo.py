"""Finds the projects in a repository that holds several."""

from collections.abc import Iterator
from pathlib import Path

from bot.model.settings import DEFAULT_SUITE, read_toml

MAX_DEPTH = 3  # Sibling projects are looked for this many folders below the repository's root.
_NO_PROJECTS = ("docs", "examples", "test", "tests", "node_modules")  # A project in these folders is only a sample.


def nearest_project(folder: Path, root: Path) -> Path:
    """The nearest folder with a pyproject.toml or a setup.py, from `folder` up to the repository's `root`.

    A repository that has set the bot up at its root stays one project, unless the nearer one has its own set-up.
    """
    nearest = nearest_package(folder, root)
    return root if nearest != root and _uses_the_bot(root) and not _uses_the_bot(nearest) else nearest


def nearest_package(folder: Path, root: Path) -> Path:
    """Like `nearest_project`, but whether or not the bot is set up anywhere."""
    above = (candidate for candidate in (folder, *folder.parents) if candidate.is_relative_to(root))
    return next(filter(_is_project, above), root)


def projects_in(root: Path, depth: int = MAX_DEPTH) -> Iterator[Path]:
    if _is_project(root):
        yield root
    for folder in sorted(root.iterdir()) if depth else ():
        if folder.is_dir() and not folder.name.startswith(".") and folder.name not in _NO_PROJECTS:
            yield from projects_in(folder, depth - 1)


def from_project(path: str, *projects: Path) -> str | None:
    """Convert a path from the repository's root into one from the nearest of `projects` that holds it, if any does."""
    holders = filter(Path(path).is_relative_to, projects)
    nearest = max(holders, key=lambda project: len(project.parts), default=None)
    return None if nearest is None else Path(path).relative_to(nearest).as_posix()


def _is_project(folder: Path) -> bool:
    return (folder / "pyproject.toml").is_file() or (folder / "setup.py").is_file()


def _uses_the_bot(folder: Path) -> bool:
    return (folder / DEFAULT_SUITE).exists() or "bot" in read_toml(folder / "pyproject.toml").get("tool", {})
