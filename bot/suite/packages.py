"""Chooses the packages whose import time is measured."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath

from bot.project.declared import read_text
from bot.project.layout import AUXILIARY, is_project_code
from bot.project.tree import Tree

MAX_PACKAGES = 5  # Each package costs a fresh process per side, and a flat project may have dozens of modules.
_IMPORT = re.compile(r"^[ \t]*(?:lazy +)?(?:import|from) +(.*?)(?: import .*)?$", re.MULTILINE)  # Gives "a.b, c as d".


def imported_packages(tree: Tree, imported_files: Iterable[str]) -> list[str]:
    """Return the project's top-level modules that the suite imported, packages first.

    Other modules are left out because importing them could run a script.
    """
    is_module = {}
    for file in map(PurePosixPath, imported_files):
        if root := next((root for root in tree.import_roots if file.is_relative_to(root)), None):
            top, *rest = file.relative_to(root).parts
            is_module[top.partition(".")[0]] = not rest
    names = (name for name in is_module if name.isidentifier() and name not in AUXILIARY)
    return sorted(names, key=lambda name: (is_module[name], name))[:MAX_PACKAGES]


def tested_packages(tree: Tree, test_files: Iterable[str]) -> tuple[str, ...]:
    """The project's top-level modules that its unit tests import, the most used first."""
    lines = (line for file in test_files for line in _IMPORT.findall(read_text(tree.path / file)))
    names = (module.strip().replace(" ", ".").partition(".")[0] for line in lines for module in line.split(","))
    uses = Counter(name for name in names if name in tree.packages and is_project_code(name))
    return tuple(name for name, _ in uses.most_common(MAX_PACKAGES) if name != "testing")
