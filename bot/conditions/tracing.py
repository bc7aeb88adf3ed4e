"""Traces each case on both sides, and runs the follow-up probes that some traces call for."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from bot.measure.prober import ProbeError, Prober
from bot.measure.task import Task
from bot.model.sides import Side, Sides
from bot.runner.launchers import Cores
from bot.runner.pool import WorkerPool
from bot.worker.protocol.messages import Imports, Probe, Reply
from bot.worker.protocol.trace import TakeTrace, Trace


class Tracer:
    def __init__(self, pool: WorkerPool, changed_files: Iterable[str], over: Callable[[], bool]) -> None:
        self._pool, self._over = pool, over
        self._files = frozenset(file for file in changed_files if file.endswith(".py"))

    def unhurried(self) -> Tracer:
        """A tracer that goes on after the time budget has ended."""
        return Tracer(self._pool, self._files, over=lambda: False)

    def trace(self, tasks: Iterable[Task]) -> dict[Task, Sides[Trace]]:
        """Return each task's traces. A task that fails on either side is left out; timing it will report the error."""

        def take(prober: Prober, task: Task, side: Side) -> Trace:
            probe = TakeTrace(self._files, skipped_calls=task.skipped_calls)
            try:
                return prober.run(probe, task, side)
            except ProbeError as error:
                if error.skipped:
                    raise
                # The profiler may have caused the failure, so retry without it.
                return prober.run(replace(probe, profiler=False), task, side)

        return _where_both_ran(self.on_each_side(tasks, take, audit=True))

    def probe(self, tasks: Iterable[Task], probe: Probe[Reply]) -> dict[Task, Sides[Reply]]:
        return _where_both_ran(self.on_each_side(tasks, lambda prober, task, side: prober.run(probe, task, side)))

    def on_each_side[Result](
        self, tasks: Iterable[Task], look: Callable[[Prober, Task, Side], Result], audit: bool = False
    ) -> dict[Task, dict[Side, Result]]:
        """Look at the tasks in order, in fresh workers. A side is missing from a task's results if it failed."""
        found: dict[Task, dict[Side, Result]] = {}
        batches = defaultdict(list)
        for task in tasks:
            found[task] = {}
            batches[task.threads, task.device, task.runtime].append(task)

        def look_at(item: tuple[list[Task], Side], cores: Cores) -> list[Imports]:
            batch, side = item
            with Prober(self._pool, cores, batch[0].threads, self._over, batch[0].runtime) as prober:
                for task in (task for task in batch if side in task.targets):
                    with contextlib.suppress(ProbeError):
                        found[task][side] = look(prober, task, side)
                return prober.audit() if audit else []

        for (threads, device, runtime), batch in batches.items():
            self._pool.prepare(runtime)
            base, head = self._pool.map(look_at, [(batch, side) for side in Side], threads, one_lane=device != "cpu")
            self._pool.share(base + head)
        return found


def _where_both_ran[Result](found: Mapping[Task, Mapping[Side, Result]]) -> dict[Task, Sides[Result]]:
    return {task: Sides.of(sides.__getitem__) for task, sides in found.items() if len(sides) == len(Side)}
