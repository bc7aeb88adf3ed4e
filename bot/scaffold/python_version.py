"""Chooses the version of Python that the workflows install for the project."""

import re
import subprocess
from pathlib import Path

lazy from poetry.core.constraints.version import parse_constraint

from bot.errors import UserError
from bot.project.declared import Declared, read_text
from bot.project.interpreter import find_interpreter

_MINOR_VERSIONS = range(10, 16)  # Those that both torch and the bot's workers run on.


def python_version(declared: Declared, lock: Path | None) -> str:
    """The version in .python-version, or else the nearest to the project's interpreter that its files allow."""
    if pinned := re.match(r"\s*(3\.\d+)", read_text(declared.root / ".python-version")):
        return pinned[1]
    wanted = (
        declared.get("project.requires-python")
        or declared.get("tool.poetry.dependencies.python")
        or declared.setup_cfg("options", "python_requires")
        or declared.setup_argument("python_requires")
    )
    try:
        allowed = parse_constraint(str(wanted or "*"))
    except ValueError as error:
        raise UserError(f"Cannot read the project's required Python version, {wanted!r}.") from error
    with_wheel = set(map(int, re.findall(r"\btorch-\d[^-\s]*-(?:\d+-)?cp3(\d+)-", read_text(lock) if lock else "")))

    # The project's own environment shows a version for which all of its requirements exist.
    command = [find_interpreter(None, declared.root), "-I", "-c", "import sys; print(sys.version_info.minor)"]
    local = int(subprocess.check_output(command))

    def rank(minor: int) -> tuple[bool, bool, int]:
        is_allowed = allowed.allows_any(parse_constraint(f"3.{minor}.*"))
        return not is_allowed, minor not in with_wheel, abs(minor - local)

    return f"3.{min(_MINOR_VERSIONS, key=rank)}"
