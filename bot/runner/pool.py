"""Starts fresh workers on lanes of cores, enforces their limits, and kills them all on exit."""

import contextlib
import functools
import itertools
import os
import platform
import queue
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Self

from bot.errors import UserError
from bot.model.report import Environment
from bot.model.settings import Settings
from bot.project.tree import Tree
from bot.runner import launchers
from bot.runner.cleanup import Scratch, kill_group
from bot.runner.client import Client, WorkerError
from bot.runner.clock import RunningClock
from bot.runner.launchers import QUIET, Cores, Runtime, StartProcesses
from bot.runner.parents import CommonParent
from bot.runner.shared_modules import SharedModules
from bot.runner.side_parents import SharedImport, SideParents
from bot.worker.clocks import descendants
from bot.worker.protocol.messages import Imports, ListImports, Start, Versions

MAX_LANES = 4  # More lanes would mostly compete for memory bandwidth and for the controller's time.
CHECK_INTERVAL = 0.1  # Seconds between checks of the workers' limits. Much shorter than any timeout.


class WorkerPool:
    def __init__(self, scratch: Scratch, pythons: set[str], settings: Settings, revisions: int = 1) -> None:
        """`revisions` is how many revisions of the project the workers will run."""
        self._cores = sorted(os.sched_getaffinity(0)) if launchers.can_fork() else list(range(os.cpu_count() or 1))
        if max(settings.threads) > len(self._cores):
            raise UserError(f"--threads {max(settings.threads)} is more than this machine's {len(self._cores)} cores.")
        self.scratch, self._timeout = scratch, settings.timeout
        self.clock = RunningClock()
        self.steady_heap = settings.allocator == "steady" and launchers.has_glibc()
        forks = len(pythons) == 1 and settings.launcher == "auto" and launchers.can_fork()
        self._parent_python = min(pythons) if forks else None
        self._launchers: dict[Runtime, launchers.Launcher] = {}
        self._shared, self._revisions = SharedModules(), revisions
        self.side_parents = SideParents(self._launch)
        self.launcher = self.prepare(QUIET)
        self.imported: set[str] = set()  # The project's files that any worker imported.
        # For each installed package that a worker imported, the path of one of its files, keyed by the package's name.
        self.installed: dict[str, str] = {}
        self._versions: dict[str, Versions] = {}  # Keyed by the interpreter's path.
        self._serial = itertools.count()
        self._live: set[Client] = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._enforce_limits, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._abort()
        self.side_parents.close()
        for launcher in self._launchers.values():
            launcher.close()

    @property
    def cores(self) -> int:
        return len(self._cores)

    @property
    def lanes(self) -> int:
        """How many one-thread jobs run at a time."""
        return min(self.cores, MAX_LANES)

    def prepare(self, runtime: Runtime) -> launchers.Launcher:
        """Return this runtime's launcher, creating it if needed.

        Make the first call outside a lane, or the new parent process inherits that lane's cores.
        """
        if (key := replace(runtime, pause=False, cold=False)) not in self._launchers:
            steady_heap = self.steady_heap and not runtime.default_heap
            environment = launchers.worker_environment(self.scratch.folder, steady_heap, runtime.free_threads)
            if self._parent_python:
                self._launchers[key] = CommonParent(self._parent_python, environment, self.scratch, self._shared)
            else:
                self._launchers[key] = launchers.Spawner(environment)
        return self._launchers[key]

    def environment(self, python: str) -> Environment:
        versions = self._versions.get(python, Versions("", ""))
        allocator = "glibc, steady" if self.steady_heap else "system default"
        return Environment(_processor(), platform.platform(), versions.python, versions.torch, allocator)

    def map[Item, Result](
        self, work: Callable[[Item, Cores], Result], items: Iterable[Item], threads: int = 1, one_lane: bool = False
    ) -> list[Result]:
        """Call `work` on each item in order, one item per lane at a time. Each lane has `threads` cores of its own."""
        lanes = min(len(self._cores) // threads, 1 if one_lane else MAX_LANES)
        free: queue.SimpleQueue[Cores] = queue.SimpleQueue()
        for lane in range(lanes):
            free.put(self._cores[::-1][lane * threads : (lane + 1) * threads] if launchers.can_fork() else [])

        def on_a_lane(item: Item) -> Result:
            cores = free.get()
            try:
                if cores:
                    # Pin only this thread to the lane's cores. It can share them with its workers, because it runs
                    # while they are idle.
                    os.sched_setaffinity(0, cores)
                return work(item, cores)
            finally:
                free.put(cores)

        with ThreadPoolExecutor(lanes) as executor:
            try:
                return list(executor.map(on_a_lane, items))
            except BaseException:
                self._abort()
                raise

    def launch(
        self,
        trees: Sequence[Tree],
        cores: Cores,
        threads: int,
        seed: int,
        runtime: Runtime,
        shared: SharedImport | None,
    ) -> contextlib.AbstractContextManager[list[Client]]:
        """Start a fresh worker in each tree, all pinned to `cores`. Use `WorkerGroup` to have dead ones replaced."""
        launcher, start = self.prepare(runtime), None
        if shared and isinstance(launcher, CommonParent):
            start = self.side_parents.starter(launcher, trees, cores, threads, runtime, shared)
        start = start or functools.partial(launcher.launch, cold=runtime.cold)
        return self._launch(trees, cores, threads, seed, runtime, start)

    @contextlib.contextmanager
    def _launch(
        self, trees: Sequence[Tree], cores: Cores, threads: int, seed: int, runtime: Runtime, start_all: StartProcesses
    ) -> Iterator[list[Client]]:
        folders = [self.scratch.folder / f"w{next(self._serial):06}" for _ in trees]
        for folder in folders:
            (folder / "tmp").mkdir(parents=True)
        configs = [tree.config(folder) for tree, folder in zip(trees, folders, strict=True)]
        logs = [(tree.snapshot.python, folder / "log") for tree, folder in zip(trees, folders, strict=True)]
        pause = (threads > 1 or runtime.pause) and len(trees) > 1
        clients = [
            Client(process, config.path, self._timeout, self.clock, pause)
            for process, config in zip(start_all(logs, cores), configs, strict=True)
        ]
        try:
            with self._lock:
                for client in clients:
                    self.scratch.watch(client.process.pid)
                    self._live.add(client)
                if self._closed.is_set():
                    raise UserError("The run was stopped.")
            for client, config, (python, log) in zip(clients, configs, logs, strict=True):
                temporary, count = str(log.with_name("tmp")), None if runtime.free_threads else threads
                start = Start(config, temporary, str(client.compiling_flag), count, seed, runtime.cold)
                try:
                    self._versions[python] = client.ask(start)
                except WorkerError as error:
                    raise launchers.cannot_start(python, error.output or error.cause) from None
            yield clients
        finally:
            for client in clients:
                self._end(client)

    def audit(self, clients: Sequence[Client]) -> list[Imports]:
        """Check that each worker imported only its own side's copy of the project, and return their imports."""
        for client in clients:
            client.reset_limits()
        imports = [client.ask(ListImports()) for client in clients]
        for imported in imports:
            if imported.foreign:
                raise UserError(f"Cannot keep the sides apart: a benchmark imported {imported.foreign[0]}.")
            self.imported.update(imported.own)
            self.installed.update(imported.installed)
        return imports

    def share(self, imports: Sequence[Imports]) -> None:
        """Let the parents preload what these workers needed, if the workers speak for every revision."""
        if len({imported.snapshot for imported in imports}) == self._revisions:
            self._shared.add(imports)

    def _end(self, client: Client) -> None:
        with self._lock:
            self._live.discard(client)
        for pid in (client.process.pid, *descendants(client.process.pid)):  # A child may have a session of its own.
            kill_group(pid)
        self.scratch.forget(client.process.pid)
        client.process.reap()
        with contextlib.suppress(OSError):
            client.process.channel.close()
        shutil.rmtree(client.process.log.parent, ignore_errors=True)

    def _abort(self) -> None:
        with self._lock:
            self._closed.set()
            for client in self._live:
                kill_group(client.process.pid)

    def _enforce_limits(self) -> None:
        while not self._closed.wait(CHECK_INTERVAL):
            self.clock()
            with self._lock:
                for client in self._live:
                    with contextlib.suppress(OSError):
                        client.enforce_limits()


def _processor() -> str:
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
