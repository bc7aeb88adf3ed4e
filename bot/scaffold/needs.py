"""Finds the extras, dependency groups and requirements files that a project's tests and benchmarks need."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bot.project.declared import Declared

# The usual names, for each purpose. The first that a project has is used, so the smaller sets come first.
FOR_TESTS = ("test", "tests", "testing", "dev", "develop")
_FOR_BENCHMARKS = ("bench", "benchmark", "benchmarks")
_FOR_TORCH = ("cpu", "torch", "pytorch")

_MAIN_FILES = ("requirements.txt", "requirements/base.txt", "requirements/main.txt", "requirements/runtime.txt")
_FILE_FORMS = (
    *("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt"),
    *("requirements/{}.txt", "{}/requirements.txt"),
)


def extras(declared: Declared) -> list[str]:
    return needed(_extras(declared))


def requirements_of_extras(declared: Declared) -> list[str]:
    """What the needed extras list, for a project that is not itself installed."""
    lists = (_extras(declared)[name] for name in extras(declared))
    lines = (line for listed in lists for line in (listed.splitlines() if isinstance(listed, str) else listed))
    found = (str(line).strip() for line in lines)
    return [line for line in found if line[:1].isalnum() and not line.startswith(f"{declared.name}[")]


def _extras(declared: Declared) -> Mapping[str, Any]:
    in_setup_cfg = {name: declared.setup_cfg("options.extras_require", name) for name in FOR_TESTS + _FOR_BENCHMARKS}
    return (
        declared.get("project.optional-dependencies")
        or declared.get("tool.poetry.extras")
        or declared.setup_argument("extras_require")
        or in_setup_cfg
    )


def needed(sets: Mapping[str, object]) -> list[str]:
    """Choose among extras or groups. If none has a usual name for tests, take one that lists pytest."""
    with_pytest = [name for name in sets if re.fullmatch(r"[\w.-]+", name) and "pytest" in str(sets[name])]
    purposes = (*FOR_TESTS, *with_pytest), _FOR_BENCHMARKS, _FOR_TORCH
    return _first_of_each(filter(sets.get, names) for names in purposes)


def requirements_files(root: Path) -> list[str]:
    further = ([form.format(name) for name in names for form in _FILE_FORMS] for names in (FOR_TESTS, _FOR_BENCHMARKS))
    return _first_of_each((file for file in files if (root / file).is_file()) for files in (_MAIN_FILES, *further))


def _first_of_each(lists: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(filter(None, (next(iter(names), "") for names in lists))))
