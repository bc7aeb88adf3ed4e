"""Loads each suite file once, finds cases in it, and runs each case in isolation from the others."""

import contextlib
import itertools
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from .. import real_time
from ..isolation import collector, compiler, heap, state, threads, variables
from ..isolation.imports import Isolation
from ..protocol.messages import Address, Description, HasMoreCases, Origin, SuiteFile
from . import asv_file, pytest_file, python_file, recorded_call, statement
from .entry import Adapter, Collection, Entry, Subject, Use, is_plain

# The adapters are tried in this order until one accepts the origin. The last one accepts any file.
ADAPTERS: list[Adapter] = [
    statement.collect,
    recorded_call.collect,
    pytest_file.collect,
    asv_file.collect,
    python_file.collect,
]


class _Loaded:
    """The entries of one origin, by address."""

    def __init__(self, origin: Origin, collection: Collection, switches: state.State) -> None:
        self.collection = collection
        # The global settings that were changed by importing this origin. They apply only to its own cases.
        self.switches = switches
        entries = collection.entries
        keys = _numbered([f"{entry.label} {entry.parameters}" for entry in entries])
        self.entries = {
            Address(origin, key, position): entry
            for key, position, entry in zip(keys, _positions(entries), entries, strict=True)
        }
        self._by_key = {address.key: entry for address, entry in self.entries.items()}
        self._by_position = {address.position: entry for address, entry in self.entries.items() if address.position}

    def find(self, address: Address) -> Entry:
        if not address.key:
            return self.collection.entries[0]
        if entry := self._by_key.get(address.key) or self._by_position.get(address.position):
            return entry
        raise LookupError("the suite does not define this case when it imports this side's code")


class Loader:
    def __init__(self, isolation: Isolation) -> None:
        self._isolation = isolation
        self._imported: dict[Origin, tuple[Collection, state.State]] = {}
        self._loaded: dict[Origin, _Loaded] = {}
        self._current: Collection | None = None
        self._load_seconds = 0.0
        python_file.publish_apis()

    def load(self, origin: Origin) -> _Loaded:
        if origin not in self._loaded:
            self._loaded[origin] = _Loaded(origin, *self._import(origin))
            collector.freeze()
            heap.trim()
        return self._loaded[origin]

    def has_more_cases(self, request: HasMoreCases) -> bool:
        collection, _ = self._import(request.origin)
        wanted = (entry for entry in collection.entries if request.wanted.accepts(entry.tags, entry.device))
        return next(itertools.islice(wanted, request.limit, None), None) is not None

    def _import(self, origin: Origin) -> tuple[Collection, state.State]:
        """Return the origin's entries, and the global settings that importing it changed."""
        if origin not in self._imported:
            self._switch_to(None)
            start = time.process_time_ns()
            # A suite may put random values in its cases' names. A fixed seed gives every process the same names.
            state.seed_all(0)
            # An absolute path means that the suite is in the user's own folder, so do not write .pyc files there.
            sys.dont_write_bytecode |= Path(getattr(origin, "suite", "")).is_absolute()
            if isinstance(origin, SuiteFile):
                variables.confine_to_cases(str(self._isolation.tree / origin.suite / origin.path))
            try:
                collection = next(filter(None, (collect(origin, self._isolation) for collect in ADAPTERS)))
                switches = state.changes(self._isolation.project_state)
            finally:
                sys.dont_write_bytecode = self._isolation.config.in_place
                state.restore(self._isolation.project_state)
            self._imported[origin] = collection, switches
            self._load_seconds += (time.process_time_ns() - start) / 1e9
        return self._imported[origin]

    def describe(self, origin: Origin) -> list[Description]:
        return [entry.describe(address) for address, entry in self.load(origin).entries.items()]

    def resolve(self, address: Address) -> list[Description]:
        with self._entered(address, seed=0) as entry:
            return entry.resolve(address)

    def run(self, address: Address, seed: int, use: Use) -> None:
        """Set the case up, hand it to `use`, and tear it down."""
        with self._entered(address, seed) as entry:
            start = real_time.perf_counter_ns()

            def timed_use(subject: Subject) -> None:
                seconds = (real_time.perf_counter_ns() - start) / 1e9
                use(replace(subject, set_up_seconds=seconds, load_seconds=self._load_seconds))

            entry.run(address, timed_use)

    @contextlib.contextmanager
    def _entered(self, address: Address, seed: int) -> Iterator[Entry]:
        """Yield the entry with the process's state as its file left it, and undo the case's effects afterwards."""
        loaded = self.load(address.origin)
        entry = loaded.find(address)
        entry.require_device()
        self._switch_to(loaded.collection)
        loaded.collection.enter()
        state.restore(loaded.switches)
        state.seed_all(seed)
        settings_at_import = len(threads.settings)
        try:
            yield entry
        finally:
            state.restore(self._isolation.project_state)
            del threads.settings[settings_at_import:]
            compiler.forget_graphs()
            collector.clean_up()

    def _switch_to(self, collection: Collection | None) -> None:
        previous, self._current = self._current, collection
        if previous and previous is not collection:
            previous.leave()


def _positions(entries: Sequence[Entry]) -> Iterator[str]:
    """Yield each entry's position among the entries with the same label and plain parameters.

    A position includes the size of the group. Otherwise a case that one side added could be mistaken for the next case.
    """
    outlines = [_outline(entry) for entry in entries]
    totals = Counter(outlines)
    for outline, numbered in zip(outlines, _numbered(outlines), strict=True):
        yield outline and f"{numbered} of {totals[outline]}"


def _outline(entry: Entry) -> str:
    """Return the entry's label and plain parameters, or "" if all are plain and the key alone identifies the entry."""
    plain = {name: text for name, text in entry.parameters.items() if is_plain(entry.arguments[name])}
    return f"{entry.label} {plain}" if len(plain) < len(entry.arguments) else ""


def _numbered(texts: Sequence[str]) -> Iterator[str]:
    repeats = Counter[str]()
    for text in texts:
        yield f"{text} {repeats[text]}"
        repeats[text] += 1
