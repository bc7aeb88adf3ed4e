"""Finds the Python interpreter that runs the measured project."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from bot.errors import UserError
from bot.project.untrusted import untrusted_environment

# Code that fails if torch is not installed. It finds torch without importing it, because the import takes seconds.
# It drops the working directory from `sys.path`, so that a checkout of PyTorch is not mistaken for an installation.
_FIND_TORCH = "import sys; sys.path = [*filter(None, sys.path)]; import importlib.util as u; u.find_spec('torch').name"


def find_interpreter(named: str | None, *roots: Path) -> str:
    """Return the named interpreter, or else the first with torch in the usual places for the project in `roots`."""
    if named is not None:
        if python := _executable(named):
            return python
        raise UserError(f"There is no Python interpreter at {named!r}.")
    if importlib.util.find_spec("torch"):
        return sys.executable
    active = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    places = *active, *(str(root / name) for root in roots for name in (".venv", "venv")), "python", "python3"
    found = list(filter(None, map(_executable, places)))
    return next(filter(_has_torch, found), found[0] if found else sys.executable)


def _executable(name: str) -> str | None:
    """Return the interpreter for a command name, a path or an environment's folder."""
    # Make the path absolute. `Path` shortens "./env" to "env", which `which` would find as the system's `env` command.
    path = Path(name).expanduser().absolute()
    inside = (str(path / file) for file in ("bin/python", "Scripts/python.exe", "python.exe"))
    found = next(filter(None, map(shutil.which, (name, str(path), *inside))), None)
    # Do not resolve symlinks. A virtual environment's python links to the base interpreter, which lacks its packages.
    return str(Path(found).absolute()) if found else None


def _has_torch(python: str) -> bool:
    try:
        subprocess.run([python, "-c", _FIND_TORCH], env=untrusted_environment(), capture_output=True, check=True)
    except OSError, subprocess.CalledProcessError:
        return False
    return True
