"""Runs jobs on the pool's lanes. In a job, a fresh worker for each side goes through a list of tasks."""

import contextlib
import itertools
import math
import random
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from bot.measure.load import LoadWatch, MachineBusyError
from bot.measure.open_case import Failure, OpenCase
from bot.measure.task import Task
from bot.model.report import Obstacle
from bot.model.sides import Side
from bot.progress import Progress, silent
from bot.runner.client import Client, WorkerError
from bot.runner.group import WorkerGroup
from bot.runner.launchers import MEMORY, Cores
from bot.runner.pool import WorkerPool
from bot.runner.side_parents import SharedImport
from bot.worker.protocol.messages import Close, Footprint, Load, Open, Origin

NeedsWarming = Callable[[Task, Side], bool]  # Whether a side has to make an untimed first call.

# To avoid running out of memory, a case with more bytes of input than this waits until no other lane has such a case
# open. There are up to eight workers, and each holds the inputs, a copy of them and the results.
LARGE_INPUTS = MEMORY // 64


@dataclass(frozen=True)
class Job:
    tasks: Sequence[Task]  # All have the same trees, threads, device and runtime.
    order: tuple[Side, ...]  # The order in which the sides take turns.
    seed: int
    audit: bool = False  # Check afterwards what the workers imported.
    import_number: int | None = None  # Jobs with the same number may share the import of their suite.


@dataclass(frozen=True)
class Turn:
    """A task that is open on all of a job's sides."""

    job: Job
    task: Task
    sides: Mapping[Side, OpenCase]
    overhead: float  # Seconds spent on setting the task up, plus its share of those spent on starting the workers.


class Scheduler:
    def __init__(
        self,
        pool: WorkerPool,
        deadline: float = math.inf,
        progress: Progress = silent,
        clock: Callable[[], float] = time.monotonic,
        planted_delay: float = 0,
    ) -> None:
        """`planted_delay` slows each of head's calls by that fraction, when both sides are timed."""
        self._pool, self._progress, self._planted_delay = pool, progress, planted_delay
        self._clock, self._deadline = clock, deadline
        self._failures: dict[Task, dict[Side, Failure]] = defaultdict(dict)
        self._load = LoadWatch(clock)
        self.abandoned: dict[Task, Obstacle] = {}
        self._footprints: dict[Task, Footprint] = {}
        self._lock, self._large_case = threading.Lock(), threading.Lock()

    @property
    def shares_imports(self) -> bool:
        return self._pool.side_parents.enabled

    def over(self) -> bool:
        return self._clock() >= self._deadline

    def failures(self, task: Task) -> Mapping[Side, Failure]:
        """Return the task's failure on each side that failed. A failed side is not run again."""
        return self._failures[task]

    def abandon(self, task: Task, obstacle: Obstacle) -> None:
        """Stop timing a task for a reason that is neither side's fault."""
        self.abandoned[task] = obstacle
        self._failures[task].clear()

    def forget_failures(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            self._failures[task].clear()

    def run[Result](
        self,
        stage: str,
        jobs: Iterable[Job],
        measure: Callable[[Turn], Result],
        record: Callable[[Turn, Result], object] = lambda *_: None,
        *,
        budgeted: bool = True,
        one_lane: bool = False,
        needs_warming: NeedsWarming = lambda *_: True,
    ) -> None:
        """Run the jobs, calling `measure` on each task.

        `record` receives each result after its task has closed without an error. Only one thread calls it at a time.
        """
        batches = defaultdict(list)
        for job in jobs:
            self._pool.prepare(job.tasks[0].runtime)
            batches[job.tasks[0].threads, job.tasks[0].device].append(job)
        total, done = sum(len(job.tasks) for batch in batches.values() for job in batch), itertools.count(1)

        def recorded(turn: Turn, result: Result) -> None:
            with self._lock:
                record(turn, result)
                self._progress(stage, next(done), total)

        def run_job(job: Job, cores: Cores) -> None:
            self._run_job(job, cores, measure, recorded, budgeted, needs_warming)

        for (threads, device), batch in batches.items():
            self._pool.map(run_job, batch, threads, one_lane or device != "cpu")

    def _run_job[Result](
        self,
        job: Job,
        cores: Cores,
        measure: Callable[[Turn], Result],
        record: Callable[[Turn, Result], None],
        budgeted: bool,
        needs_warming: NeedsWarming,
    ) -> None:
        trees = [job.tasks[0].targets[side].tree for side in job.order]
        launched, start_up = self._clock(), None
        first = job.tasks[0]
        loaded: set[tuple[Client, Origin]] = set()

        def attempt(task: Task, clients: Sequence[Client]) -> dict[Side, Failure]:
            nonlocal start_up
            sides = {
                side: OpenCase(side, client, task, self._load) for side, client in zip(job.order, clients, strict=True)
            }
            try:
                _load(task, sides, loaded)
                ready = self._clock()
                start_up = start_up or (ready - launched) / len(job.tasks)
                with contextlib.ExitStack() as opened:
                    self._open(task, job.seed, sides, opened, needs_warming)
                    result = measure(turn := Turn(job, task, sides, start_up + self._clock() - ready))
                record(turn, result)
            except MachineBusyError:
                self.abandon(task, Obstacle.BUSY_MACHINE)
            except WorkerError:
                pass  # The failing side has stored the error in `case.error`.
            return {side: Failure(case.error, job.seed, case.calls) for side, case in sides.items() if case.error}

        with WorkerGroup(
            self._pool, trees, cores, first.threads, job.seed, first.runtime, _shared_import(job)
        ) as workers:
            for task in random.Random(job.seed).sample(job.tasks, len(job.tasks)):
                failed = not self._failures[task].keys().isdisjoint(job.order)
                if (budgeted and self.over()) or failed or task in self.abandoned:
                    continue
                used = workers.alive
                failures = attempt(task, workers.clients())
                if used and any(not failure.error.skipped for failure in failures.values()):
                    # An earlier case in these workers may have caused the failure, so try again in fresh ones.
                    workers.close()
                    failures = attempt(task, workers.clients())
                for side, failure in failures.items():
                    self._failures[task].setdefault(side, failure)
            if job.audit:
                self._pool.share(workers.audit())

    def _open(
        self,
        task: Task,
        seed: int,
        sides: Mapping[Side, OpenCase],
        opened: contextlib.ExitStack,
        needs_warming: NeedsWarming,
    ) -> None:
        known = self._footprints.get(task)
        footprint, pure, queued = known or Footprint(), bool(known and not known.resets), False
        for side, case in sides.items():
            if footprint.input_size > LARGE_INPUTS and not queued:
                queued = opened.enter_context(self._large_case)
            delay = self._planted_delay if side is Side.HEAD and len(sides) > 1 else 0
            warm = not pure or bool(footprint.deferral) or needs_warming(task, side)
            found = case.open(Open(task.targets[side].address, seed, pure, delay, task.calling, warm))
            opened.callback(_close, case)
            footprint = _larger(footprint, found)
        for case in sides.values():
            case.footprint = self._footprints[task] = footprint


def _shared_import(job: Job) -> SharedImport | None:
    origins = [target.address.origin for task in job.tasks for target in task.targets.values()]
    return None if job.import_number is None else SharedImport(job.import_number, origins)


def _load(task: Task, sides: Mapping[Side, OpenCase], loaded: set[tuple[Client, Origin]]) -> None:
    """Have both sides import before either sets up, since an import changes which pages the system hands out next."""
    for side, case in sides.items():
        if (case.client, origin := task.targets[side].address.origin) not in loaded:
            case.client.reset_limits()
            case.ask(Load(origin))
            loaded.add((case.client, origin))


def _close(case: OpenCase) -> None:
    if not case.error:
        case.ask(Close())


def _larger(first: Footprint, second: Footprint) -> Footprint:
    return Footprint(
        max(first.input_size, second.input_size),
        first.resets or second.resets,
        max(first.reset_size, second.reset_size),
        max(first.deferral, second.deferral),
        first.on_gpu or second.on_gpu,
        first.eager or second.eager,
    )


def sharing_workers(tasks: Iterable[Task], also: Callable[[Task], object] = lambda task: None) -> list[list[Task]]:
    """Group the tasks that can be in one job, and that have the same value of `also`."""
    groups = defaultdict(list)
    for task in tasks:
        trees = tuple(target.tree for target in task.targets.values())
        groups[trees, task.threads, task.device, task.runtime, task.group, also(task)].append(task)
    return list(groups.values())
