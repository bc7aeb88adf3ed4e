"""A sitting: fresh workers, one for each slot, that go through a list of cases together."""

import contextlib
import os
import random
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from bot.measure.handle import Handle, WorkerError
from bot.measure.lab import Cores, Lab
from bot.measure.turns import Pace, Player, Run, Turns, take_turns
from bot.records import Timings
from bot.sides.side import Tree
from bot.worker.protocol import Address

_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 8 << 30
# A worker holds its inputs, a copy and the results, and there are two workers to a lane. Past this, lanes queue.
HEAVY = _MEMORY // 64
_heavy_case = threading.Lock()


@dataclass(frozen=True)
class Target:
    tree: Tree
    address: Address


@dataclass(eq=False)
class Task:
    """A case to time in one tree, or in two: base and then head. It keeps what the sittings learn about it."""

    targets: tuple[Target, ...]
    threads: int = 1
    device: str = "cpu"
    pace: Pace | None = None
    heavy: bool = False
    errors: dict[int, WorkerError] = field(default_factory=dict)  # By index in `targets`.
    failing_seed: int = 0


@dataclass(frozen=True)
class Sitting:
    tasks: Sequence[tuple[Task, Run]]
    slots: tuple[int, ...]  # The index of the target that takes each slot.
    seed: int
    audit: bool = False


Record = Callable[[Sitting, Task, Turns, list[Timings]], None]  # The timings are in the order of the targets.


def sit(lab: Lab, sitting: Sitting, cores: Cores, record: Record, over: Callable[[], bool]) -> None:
    """Time each task once, unless the run is `over`. After any failure, the rest get fresh workers."""
    rng = random.Random(sitting.seed)
    queue = deque(rng.sample(sitting.tasks, len(sitting.tasks)))
    model = queue[0][0]
    trees = [model.targets[index].tree for index in sitting.slots]
    while any(not task.errors for task, _ in queue) and not over():
        with lab.workers(trees, cores, model.threads, sitting.seed) as workers, contextlib.suppress(WorkerError):
            while queue and not over():
                task, run = queue.popleft()
                if not task.errors and (turns := _time(task, run, sitting, workers, rng)):
                    parents = sorted(zip(sitting.slots, (worker.process.parent for worker in workers), strict=True))
                    record(
                        sitting,
                        task,
                        turns,
                        [Timings(turns.blocks(side), turns.mean(side), pid) for side, pid in parents],
                    )
            if sitting.audit:
                lab.audit(workers)


def _time(task: Task, run: Run, sitting: Sitting, workers: list[Handle], rng: random.Random) -> Turns | None:
    seats = list(zip(sitting.slots, workers, strict=True))
    opened: list[tuple[int, Handle]] = []

    @contextlib.contextmanager
    def blame(index: int) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            task.errors.setdefault(index, error)
            task.failing_seed = sitting.seed
            opened[:] = [seat for seat in opened if seat[0] != index]
            raise

    def player(index: int, worker: Handle, singly: bool) -> Player:
        def block(warm: int, count: int) -> Sequence[int]:
            with blame(index):
                times: Sequence[int] = worker.ask("block", warm=warm, count=count, singly=singly)
                return times

        return block

    with contextlib.ExitStack() as stack:
        queued = task.heavy and stack.enter_context(_heavy_case)
        try:
            stateful = False
            for index, worker in seats:
                with blame(index):
                    opening = _open(worker, task.targets[index].address, sitting.seed)
                opened.append((index, worker))
                stateful |= bool(opening["stateful"])  # Then both are timed call by call, at the same overhead.
                task.heavy |= opening["size"] > HEAVY
                queued = queued or (task.heavy and stack.enter_context(_heavy_case))
            players = {index: player(index, worker, stateful) for index, worker in seats}
            turns = take_turns(players, run, task.pace, task.threads, rng)
        except WorkerError as error:
            if error.fatal:
                raise
            turns = None
        for index, worker in list(opened):
            with blame(index):
                worker.ask("finish")
        return turns


def _open(worker: Handle, address: Address, seed: int) -> dict[str, int]:
    worker.renew()
    opening: dict[str, int] = worker.ask("open", address=address, seed=seed)
    return opening
