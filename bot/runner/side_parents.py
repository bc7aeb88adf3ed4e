"""Spares workers a slow import. A side parent imports one side's suite once, and its forks inherit that."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from bot.project.tree import Tree
from bot.runner import launchers
from bot.runner.client import Client, WorkerError
from bot.runner.launchers import Cores, Launch, Process, Runtime, StartProcesses
from bot.runner.parents import Forker, Parent, control_sockets
from bot.worker.protocol.messages import BecomeParent, Load, Origin

# Share an import only if it takes at least this many seconds. A shorter one costs no more than the rest of a pair.
# Sharing it would save little, and would risk bias from workers that all have the same memory layout.
SLOW_IMPORT = 0.2
MAX_MEMORY = launchers.MEMORY // 4  # Bytes for the imports of all side parents together. They last for the whole run.

LaunchWorkers = Callable[
    [Sequence[Tree], Cores, int, int, Runtime, StartProcesses], contextlib.AbstractContextManager[list[Client]]
]


@dataclass(frozen=True)
class SharedImport:
    """Asks for workers that inherit an earlier import."""

    number: int  # Workers with the same number inherit the same import, and so the same memory layout.
    origins: Sequence[Origin]  # What to import, if this is the first request with that number.


class _Kind(NamedTuple):
    """Everything but the tree that distinguishes one side parent from another."""

    threads: int
    runtime: Runtime
    number: int


class SideParents(contextlib.ExitStack):
    def __init__(self, launch: LaunchWorkers) -> None:
        super().__init__()
        self.enabled, self._launch, self._memory = False, launch, 0
        self._parents: dict[tuple[Tree, _Kind], Forker] = {}
        self._locks: dict[tuple[Tree, _Kind], threading.Lock] = defaultdict(threading.Lock)
        self._origins: dict[_Kind, Sequence[Origin]] = {}  # Both sides must import the same files.
        self._refused = False

    def starter(
        self, common: Forker, trees: Sequence[Tree], cores: Cores, threads: int, runtime: Runtime, shared: SharedImport
    ) -> StartProcesses | None:
        """Return a function that forks a worker from each tree's side parent, or None if that would be unsafe."""
        if not self.enabled or runtime.cold or any(tree.copied_for_each_worker for tree in trees):
            return None
        kind = _Kind(threads, replace(runtime, pause=False), shared.number)
        self._origins.setdefault(kind, shared.origins)
        for tree in trees:
            with self._locks[tree, kind]:
                if (tree, kind) not in self._parents and (self._refused or not self._start(common, tree, kind, cores)):
                    self._refused = True  # Another attempt would only waste another import.
                    return None
        common.newest()  # Only the common parent can tell whether a module imports the project, so it goes first.
        parents = [self._parents[tree, kind].newest() for tree in trees]
        return lambda launches, cores: [
            parent.fork(log, cores) for parent, (_, log) in zip(parents, launches, strict=True)
        ]

    def _start(self, common: Forker, tree: Tree, kind: _Kind, cores: Cores) -> bool:
        (control, theirs), parent = control_sockets(), common.newest()

        def start(launches: Sequence[Launch], cores: Cores) -> list[Process]:
            return [parent.fork(log, cores, theirs) for _, log in launches]

        # If the import fails, an ordinary worker will fail in the same way and report the error.
        with contextlib.ExitStack() as stack, theirs, contextlib.suppress(WorkerError):
            stack.enter_context(control)
            (client,) = stack.enter_context(self._launch([tree], cores, kind.threads, kind.number, kind.runtime, start))
            for origin in dict.fromkeys(self._origins[kind]):
                client.reset_limits()
                client.ask(Load(origin))
            if (growth := client.ask(BecomeParent(MAX_MEMORY - self._memory))) is not None:
                self._memory += growth
                self.enter_context(stack.pop_all())
                process = client.process
                own = Parent(control, process.pid, tree.snapshot.python, process.log, process.log, parent.modules)
                self._parents[tree, kind] = self.enter_context(contextlib.closing(Forker(own, common.shared)))
        return (tree, kind) in self._parents
