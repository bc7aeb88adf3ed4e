"""Lets a child that `multiprocessing` starts afresh import the suite, as it must to unpickle a DataLoader's Dataset.

The worker makes up the suite's package and the authoring modules, so they are nowhere on `sys.path`. `prepare_children`
has each child run this file as a script, before the child unpickles anything else.
"""

import importlib
import runpy
import sys
from collections.abc import Collection, Mapping
from importlib.machinery import ModuleSpec
from multiprocessing import spawn
from types import ModuleType
from typing import Any


class _RunsThisFile:
    """Unpickling this object runs this file, with these global variables."""

    def __init__(self, **variables: object) -> None:
        self._variables = variables

    def __reduce__(self) -> tuple[Any, ...]:
        return runpy.run_path, (__file__, self._variables, "__child__")


def prepare_children(packages: Collection[str], apis: Mapping[str, ModuleType]) -> None:
    """`packages` is read whenever a child starts. `apis` holds the authoring modules by the names that suites use."""
    describe, real_names = spawn.get_preparation_data, {name: module.__name__ for name, module in apis.items()}

    def describe_with_suite(name: str) -> dict[str, Any]:
        specs = {package: sys.modules[package].__spec__ for package in packages}
        return {**describe(name), "opbench": _RunsThisFile(ARGUMENTS=(specs, real_names))}

    spawn.get_preparation_data = describe_with_suite


class _Finder:
    def __init__(self, packages: Mapping[str, ModuleSpec], real_names: Mapping[str, str]) -> None:
        self._packages, self._real_names = packages, real_names

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._real_names else self._packages.get(name)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._real_names[module.__name__])


if __name__ == "__child__":
    sys.meta_path.insert(0, _Finder(*globals()["ARGUMENTS"]))
