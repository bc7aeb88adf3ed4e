"""Reads a file that registers its cases when imported, through `opbench` or `operator_benchmark`."""

import functools
import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from ..isolation.imports import Isolation
from ..protocol.messages import Origin, SuiteFile
from . import opbench, operator_benchmark, siblings, spawned_child
from .entry import REGISTRY, Collection, Entry

# Maps a suite's folder to the package name that we made up for it. Only suites outside the project's packages need one.
_packages: dict[Path, str] = {}
_APIS = {  # Our `opbench` and `operator_benchmark` modules and their submodules, keyed by the names that suites import.
    name.removeprefix(f"{__package__}."): module
    for name, module in sys.modules.items()
    if f"{name}.".startswith((f"{opbench.__name__}.", f"{operator_benchmark.__name__}."))
}


def collect(origin: Origin, isolation: Isolation) -> Collection | None:
    if not isinstance(origin, SuiteFile):
        return None
    root = isolation.tree / origin.suite
    path = root / origin.path
    enter = functools.partial(siblings.make_importable, root, path)
    enter()
    return Collection(_entries(import_file(root, path, isolation)), enter=enter)


def import_file(root: Path, path: Path, isolation: Isolation, run_root: bool = False) -> ModuleType:
    """Import a file of the suite at `root`. With `run_root`, the suite's own `__init__.py` runs first."""
    top = _package(root, isolation, run_root and (root / "__init__.py").is_file())
    package = importlib.import_module(".".join([top, *path.relative_to(root).parts[:-1]]))
    return package if path.stem == "__init__" else _execute(f"{package.__name__}.{path.stem}", path)


def publish_apis() -> None:
    """Make the authoring modules importable by their short names, ahead of any installed ones."""
    sys.modules.update(_APIS)
    spawned_child.prepare_children(_packages.values(), _APIS)


def _package(root: Path, isolation: Isolation, run_root: bool) -> str:
    """Return the package name that the suite's relative imports start from."""
    top = root
    while (top.parent / "__init__.py").exists():
        top = top.parent
    if top != root and str(top.parent) in isolation.roots:
        return ".".join(root.relative_to(top.parent).parts)
    if root not in _packages and run_root:
        _packages[root] = _execute(f"_suite{len(_packages)}", root / "__init__.py").__name__
    elif root not in _packages:
        spec = ModuleSpec(f"_suite{len(_packages)}", None, is_package=True)
        spec.submodule_search_locations = [str(root)]
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        _packages[root] = spec.name
    return _packages[root]


def _execute(name: str, path: Path) -> ModuleType:
    """Import by path, since a file's name need not be a valid module name."""
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _entries(module: ModuleType, importers: tuple[ModuleType, ...] = ()) -> list[Entry]:
    """Return a module's entries. A file that defines no cases takes them from the files it imports, recursively."""
    values = list(vars(module).values())
    if REGISTRY in vars(module) or (importers and not any(value is operator_benchmark for value in values)):
        return list(vars(module).get(REGISTRY, []))
    children = [value for value in values if type(value) is ModuleType and value not in importers]
    return [entry for child in children for entry in _entries(child, (*importers, module))]
