"""Loads a suite's files, each once, and finds a case in them."""

import contextlib
import gc
import importlib
import importlib.util
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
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
    leave: Callable[[], None] | None = None  # Takes down what its cases share, before another file's turn.

    def addressed(self) -> Iterator[tuple[Address, Entry]]:
        for key, entry in self.entries.items():
            yield Address(suite=self.suite, file=self.file, key=key, variant=0), entry


class Loader:
    def __init__(self, isolation: Isolation) -> None:
        self._isolation = isolation
        self._files: dict[tuple[str, str], SuiteFile] = {}
        self._packages: dict[Path, str] = {}
        self._current: SuiteFile | None = None
        for api in (opbench, operator_benchmark):
            _publish(api)

    def load(self, suite: str, file: str) -> SuiteFile:
        if (suite, file) not in self._files:
            self._turn_to(None)
            state.seed_all(0)  # Names may come from random draws, and must be the same in every process.
            # A suite outside the tree is the user's own folder, where we leave nothing.
            sys.dont_write_bytecode |= Path(suite).is_absolute()
            try:
                entries, leave = self._read(suite, file)
                switches = state.changes(self._isolation.project_state)
            finally:
                sys.dont_write_bytecode = self._isolation.in_place
                state.restore(self._isolation.project_state)
            self._files[suite, file] = SuiteFile(suite, file, _keyed(entries), switches, leave)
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
        self._turn_to(loaded)
        state.restore(loaded.switches)
        state.seed_all(seed)
        try:
            yield entry
        finally:
            state.restore(self._isolation.project_state)
            gc.collect()

    def _turn_to(self, file: SuiteFile | None) -> None:
        previous, self._current = self._current, file
        if previous and previous is not file and previous.leave:
            previous.leave()

    def _read(self, suite: str, file: str) -> tuple[list[Entry], Callable[[], None] | None]:
        if not suite:
            return [Statement(*json.loads(file))], None
        if (arguments := self._isolation.pytest_files.get(str(Path(suite, file)))) is None:
            return self._import(suite, file), None
        from .pytest_session import Session

        # Node ids start from pytest's root, which for a suite outside the tree would follow the scratch folder.
        root = [f"--rootdir={suite}"] if not (self._isolation.tree / suite).is_relative_to(self._isolation.tree) else []
        session = Session(self._isolation.tree / suite / file, [*root, *arguments])
        return session.entries, session.leave

    def _import(self, suite: str, file: str) -> list[Entry]:
        root = self._isolation.tree / suite
        path = root / file
        # Last on the path, so that a file named after what it measures does not shadow that.
        folders = [path.parent, root, *([root.parent] if (root / "__init__.py").exists() else [])]
        sys.path.extend(str(folder) for folder in folders if str(folder) not in sys.path)
        package = importlib.import_module(".".join([self._package(root), *Path(file).parts[:-1]]))
        return _entries(_execute(f"{package.__name__}.{path.stem}", path))

    def _package(self, root: Path) -> str:
        """The name that the suite's relative imports start from."""
        chain = [root]
        while (chain[0].parent / "__init__.py").exists():
            chain.insert(0, chain[0].parent)
        if len(chain) > 1 and str(chain[0].parent) in self._isolation.roots:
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
