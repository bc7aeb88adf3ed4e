"""Loads a suite's files, each once, and finds a case in them."""

import contextlib
import gc
import importlib
import importlib.util
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from .. import opbench, operator_benchmark, state
from ..entry import REGISTRY, Entry
from ..imports import Isolation
from ..protocol import Address
from .statement import Statement


@dataclass(frozen=True)
class SuiteFile:
    suite: str
    file: str
    entries: dict[str, Entry]
    switches: state.State  # What importing it changed, which holds for its own cases only.

    def addressed(self) -> Iterator[tuple[Address, Entry]]:
        for key, entry in self.entries.items():
            yield Address(suite=self.suite, file=self.file, key=key, variant=0), entry


class Loader:
    def __init__(self, isolation: Isolation) -> None:
        self._isolation = isolation
        self._files: dict[tuple[str, str], SuiteFile] = {}
        self._packages: dict[Path, str] = {}
        for api in (opbench, operator_benchmark):
            _publish(api)

    def load(self, suite: str, file: str) -> SuiteFile:
        if (suite, file) not in self._files:
            state.seed_all(0)  # Names may come from random draws, and must be the same in every process.
            try:
                entries = self._import(suite, file) if suite else [Statement(*json.loads(file))]
                switches = state.changes(self._isolation.project_state)
            finally:
                state.restore(self._isolation.project_state)
            self._files[suite, file] = SuiteFile(suite, file, _keyed(entries), switches)
            gc.freeze()
        return self._files[suite, file]

    @contextlib.contextmanager
    def entered(self, address: Address, seed: int) -> Iterator[Entry]:
        """The entry, in the state that its file left; afterwards, nothing of it remains."""
        loaded = self.load(address["suite"], address["file"])
        if address["key"] not in loaded.entries:
            raise LookupError("the suite does not define this case when it imports this side's code")
        entry = loaded.entries[address["key"]]
        entry.require_device()
        state.restore(loaded.switches)
        state.seed_all(seed)
        try:
            yield entry
        finally:
            state.restore(self._isolation.project_state)
            gc.collect()

    def _import(self, suite: str, file: str) -> list[Entry]:
        root = self._isolation.tree / suite
        path = root / file
        # A suite outside the tree is the user's own folder, where we leave nothing.
        sys.dont_write_bytecode = Path(suite).is_absolute()
        # Last on the path, so that a file named after what it measures does not shadow that.
        folders = [path.parent, root, *([root.parent] if (root / "__init__.py").exists() else [])]
        sys.path.extend(str(folder) for folder in folders if str(folder) not in sys.path)
        try:
            package = importlib.import_module(".".join([self._package(root), *Path(file).parts[:-1]]))
            return _entries(_execute(f"{package.__name__}.{path.stem}", path))
        finally:
            sys.dont_write_bytecode = self._isolation.in_place

    def _package(self, root: Path) -> str:
        """The name that the suite's relative imports start from."""
        chain = [root]
        while (chain[0].parent / "__init__.py").exists():
            chain.insert(0, chain[0].parent)
        if chain[0].name in self._isolation.packages and root.is_relative_to(self._isolation.tree):
            return ".".join(folder.name for folder in chain)
        if root not in self._packages:
            spec = ModuleSpec(f"_suite{len(self._packages)}", None, is_package=True)
            spec.submodule_search_locations = [str(root)]
            sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            self._packages[root] = spec.name
        return self._packages[root]


def _execute(name: str, path: Path) -> ModuleType:
    """Import by path, since a file's name need not be one that `import` can spell."""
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


def _publish(api: ModuleType) -> None:
    """Make one of our authoring modules importable by its last name, ahead of any installed one."""
    prefix = api.__name__.rpartition(".")[0] + "."
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith(f"{api.__name__}."):
            sys.modules[name.removeprefix(prefix)] = module


def _entries(module: ModuleType, importers: tuple[ModuleType, ...] = ()) -> list[Entry]:
    """A file that defines no case stands for the files that it imports, which may be such lists themselves."""
    names = list(vars(module).values())
    if REGISTRY in vars(module) or (importers and not any(value is operator_benchmark for value in names)):
        return list(vars(module).get(REGISTRY, []))
    imported = [value for value in names if type(value) is ModuleType and value not in importers]
    return [entry for other in imported for entry in _entries(other, (*importers, module))]


def _keyed(entries: Sequence[Entry]) -> dict[str, Entry]:
    keyed, repeats = {}, Counter[str]()
    for entry in entries:
        key = f"{entry.label} {entry.parameters}"
        keyed[f"{key} {repeats[key]}"] = entry
        repeats[key] += 1
    return keyed
