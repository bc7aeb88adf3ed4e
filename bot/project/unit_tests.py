"""Finds a project's unit tests, where pytest or unittest would look for them."""

import configparser
import contextlib
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from bot.model.settings import NO_TESTS, read_toml
from bot.project.declared import Declared, read_text
from bot.project.snapshot import files_in

_USUAL_NAMES = ("test*.py", "*_test.py")
_NOT_SEARCHED = re.compile(r"\..*|.*\.egg|build|dist|node_modules|venv|site-packages")  # Folders that pytest skips.
_HAS_TESTS = re.compile(r"^\s*(?:(?:async )?def test|class \w*Test)", re.MULTILINE)


def find_tests(root: Path, setting: Sequence[str] = (), project: Path = Path()) -> list[str]:
    """The test files, relative to `root`. `setting` holds the folders and files that the setting `tests` names."""
    if NO_TESTS in setting:
        return []
    names = _pytest_option(root / project, "python_files") or _USUAL_NAMES
    patterns = [pattern for pattern in _pytest_option(root / project, "testpaths") if not Path(pattern).is_absolute()]
    configured = [path for pattern in patterns if Path(pattern).parts for path in (root / project).glob(pattern)]
    places = [root / path for path in setting] or configured or [root / project]
    files = {place for place in places if place.is_file()} | {
        place / file
        for place in places
        for file in (PurePosixPath(file) for file in files_in(place) if file.endswith(".py"))
        if any(fnmatch(file.name, name) for name in names) and not any(map(_NOT_SEARCHED.fullmatch, file.parts[:-1]))
    }
    inside = (file for file in files if file.suffix == ".py" and file.resolve().is_relative_to(root.resolve()))
    return sorted(file.relative_to(root).as_posix() for file in inside if _HAS_TESTS.search(read_text(file)))


def _pytest_option(root: Path, key: str) -> list[str]:
    declared, parser = Declared(root), configparser.ConfigParser(interpolation=None, strict=False)
    for name in ("tox.ini", ".pytest.ini", "pytest.ini"):
        with contextlib.suppress(configparser.Error):
            parser.read_string(read_text(root / name))
    value = (
        read_toml(root / "pytest.toml").get("pytest", {}).get(key)
        or parser.get("pytest", key, fallback="")
        or declared.get(f"tool.pytest.ini_options.{key}")
        or declared.get(f"tool.pytest.{key}")
        or declared.setup_cfg("tool:pytest", key)
    )
    return list(map(str, value)) if isinstance(value, list) else str(value).split()
