"""Runs probes in separate workers, so that a crash loses only the probe that caused it."""

import contextlib
from collections import defaultdict
from collections.abc import Callable

from bot.errors import UserError
from bot.measure.task import Task
from bot.model.sides import Side
from bot.project.tree import Tree
from bot.runner.client import WorkerError
from bot.runner.group import WorkerGroup
from bot.runner.launchers import QUIET, Cores, Runtime
from bot.runner.pool import WorkerPool
from bot.runner.side_parents import SharedImport
from bot.worker.protocol.messages import Imports, Probe, Reply, RunProbe

SEED = 0  # The same in every worker, so that both sides get the same random inputs.
# Stop trying a kind of probe after it crashes this many workers in a row. By then the profiler is probably broken, and
# each further attempt would need a new process.
MAX_CRASHES = 3


class ProbeError(Exception):
    """A probe gave no reply. The message is a one-line reason for the report."""

    def __init__(self, cause: str, skipped: bool = False) -> None:
        super().__init__(cause)
        self.skipped = skipped


class Prober(contextlib.ExitStack):
    """Runs probes on one lane, keeping one worker for each tree that it has probed."""

    def __init__(
        self, pool: WorkerPool, cores: Cores, threads: int, over: Callable[[], bool], runtime: Runtime = QUIET
    ) -> None:
        super().__init__()
        self._pool, self._cores, self._threads, self._over = pool, cores, threads, over
        self._runtime = runtime
        self._groups: dict[Tree, WorkerGroup] = {}
        self._crashes: dict[object, list[str]] = defaultdict(list)

    def run(self, probe: Probe[Reply], task: Task, side: Side) -> Reply:
        target, crashes = task.targets[side], self._crashes[type(probe), getattr(probe, "profiler", True)]
        if self._over():
            raise ProbeError("the budget ended")
        if len(crashes) >= MAX_CRASHES:
            raise ProbeError(crashes[-1])
        if target.tree not in self._groups:
            shared = None if probe.watches_import else SharedImport(0, [target.address.origin])
            group = WorkerGroup(self._pool, [target.tree], self._cores, self._threads, SEED, self._runtime, shared)
            self._groups[target.tree] = self.enter_context(group)
        try:
            reply = self._groups[target.tree].ask(RunProbe(target.address, SEED, probe))
        except (WorkerError, UserError) as error:
            if isinstance(error, WorkerError) and error.skipped:
                raise ProbeError(error.cause, skipped=True) from error
            if not probe.expects_errors:
                self.end_worker(task, side)  # A worker that survived the failed probe may still be in a bad state.
            if not isinstance(error, WorkerError) or error.fatal:
                crashes.append(str(error))
            raise ProbeError(error.cause if isinstance(error, WorkerError) else str(error)) from error
        crashes.clear()
        return reply

    def audit(self) -> list[Imports]:
        return [imports for group in self._groups.values() for imports in group.audit()]

    def end_worker(self, task: Task, side: Side) -> None:
        """End this side's worker, so that the next probe starts a fresh one."""
        self._groups[task.targets[side].tree].close()
