"""Takes a side from its files to something that runs: its requirements, its build and its package metadata."""

import re
from collections.abc import Callable
from dataclasses import replace

from bot.sides import layout
from bot.sides.build import built, default_recipe
from bot.sides.declared import Declared
from bot.sides.git import Repository
from bot.sides.requirements import provide
from bot.sides.side import Side

NO_BUILD = "none"  # As the setting `install`.


def prepare_both(
    repository: Repository,
    sides: tuple[Side, Side],
    installs: tuple[str | None, str | None],
    changed: list[str],
    announce: Callable[[str], object],
) -> tuple[Side, Side]:
    """`installs` holds each side's setting. Base borrows head's, so that the change that adds it can be measured."""
    base, head = sides if layout.is_torch(sides[1].path) else provide(*sides, changed)
    base_install = installs[0] or (installs[1] if installs[1] == NO_BUILD or not _recipe(base, None) else None)
    return prepare(repository, base, base_install, announce), prepare(repository, head, installs[1], announce)


def prepare(repository: Repository, side: Side, install: str | None, announce: Callable[[str], object]) -> Side:
    if recipe := _recipe(side, install):
        side = built(side, recipe, _nearest_tag(repository, side), announce)
    return side if any(side.path.glob("*.dist-info")) else _with_metadata(repository, side)


def _recipe(side: Side, install: str | None) -> str | None:
    return None if install == NO_BUILD or layout.is_torch(side.path) else install or default_recipe(side.path)


def _nearest_tag(repository: Repository, side: Side) -> str | None:
    return repository.ask("describe", "--tags", "--abbrev=0", "--match=*[0-9].[0-9]*", side.revision.commit)


def _with_metadata(repository: Repository, side: Side) -> Side:
    """Let a package that asks `importlib.metadata` for its own version be imported without being installed."""
    declared = Declared(side.path)
    if not re.fullmatch(r"[\w.-]+", declared.name):
        return side
    stated = declared.pyproject("project", "version")
    guess = stated or declared.setup_argument("version") or declared.pyproject("tool", "poetry", "version")
    version = re.search(r"\d[\w.+!]*", str(guess or _nearest_tag(repository, side)))
    folder = side.path.with_name(f"{side.path.name}.metadata")
    info = folder / f"{re.sub(r'[.-]+', '_', declared.name)}-{version[0] if version else '0.0.0'}.dist-info"
    info.mkdir(parents=True)
    metadata = f"Metadata-Version: 2.1\nName: {declared.name}\nVersion: {info.stem.partition('-')[2]}\n"
    (info / "METADATA").write_text(metadata, encoding="utf-8")
    groups = declared.pyproject("project", "entry-points") or {}
    lines = [line for group, points in groups.items() for line in (f"[{group}]", *map(" = ".join, points.items()))]
    (info / "entry_points.txt").write_text("\n".join(lines), encoding="utf-8")
    if stated and not declared.pyproject("project", "dynamic"):
        return replace(side, path_before=(str(folder), *side.path_before))
    return replace(side, path_after=(str(folder),))  # An installed copy knows better than a guess.
