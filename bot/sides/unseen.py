"""Changes that a run cannot see. With any of them, a clean result is not a pass."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from bot.settings import read_pyproject
from bot.sides.layout import AUXILIARY
from bot.sides.side import Side, Tree

NATIVE = frozenset({".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cu", ".cuh", ".pyx", ".pxd", ".rs", ".mm"})


def unseen_changes(base: Tree, head: Tree, changed: list[str], imported: Collection[str]) -> Iterator[str]:
    """`imported` holds the project's files that any worker imported."""
    extents = [suite.extent for suite in base.suites + head.suites]
    code = [file for file in changed if _is_project_code(PurePosixPath(file), extents)]
    if native := [file for file in code if PurePosixPath(file).suffix in NATIVE]:
        yield f"{native[0]} changed, and compiled code is not rebuilt for each side."
    for path, _ in sorted(base.side.missing_submodules.items() ^ head.side.missing_submodules.items())[:1]:
        yield f"The submodule {path} changed, and is not checked out. Run `git submodule update --init --recursive`."
    if base.side.python != head.side.python:
        return
    if (pins := _torch_pins(base.side)) != (new_pins := _torch_pins(head.side)):
        yield f"The torch requirement changed from {sorted(pins)} to {sorted(new_pins)}, but both sides ran one torch."
    if not imported and (sources := [file for file in code if file.endswith(".py")]):
        yield f"{sources[0]} changed, but no benchmark imports any of the project's code."


def _is_project_code(file: PurePosixPath, suites: list[str]) -> bool:
    top = file.parts[0]
    return not (top.startswith(".") or top.removesuffix(".py") in AUXILIARY or any(map(file.is_relative_to, suites)))


def _torch_pins(side: Side) -> set[str]:
    lines = list(read_pyproject(side.path).get("project", {}).get("dependencies", []))
    files: list[Path] = [*side.path.glob("requirements*.txt"), *side.path.glob("requirements/*.txt")]
    lines += [line for file in files for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines()]
    specs = (line.partition("#")[0].replace(" ", "").lower() for line in lines)
    return {spec for spec in specs if re.match(r"torch(?![\w.-])", spec)}
