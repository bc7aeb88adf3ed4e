"""Spends pairs of workers on the cases whose answer is open, until all are settled or the budget ends."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from bot.measure import blocks
from bot.measure.imports import ImportPlan
from bot.measure.open_case import Failure
from bot.measure.scheduler import Job, Scheduler, Turn, sharing_workers
from bot.measure.task import Task
from bot.model.report import Condition, Measurement, Obstacle, Pair, Timings, Verdict
from bot.model.sides import Side, Sides
from bot.runner.client import WorkerError
from bot.stats.verdicts import Judgement, Rules, is_plain, judge, tolerable_noise, wants_long_run

# For this many of a case's first pairs, check that each worker imported only its own side's code. The check is too slow
# to make for every pair.
AUDITED_PAIRS = 2
# The number of workers that time a case which runs only on head. Three is the fewest whose median ignores an outlier.
SOLO_PROCESSES = 3
SHORT_CALIBRATION = 8  # The calls that show a steady cost and its warm-up, when rare costs are not looked for.
FRESH_SET_UPS = 4  # Set-ups per pair under the fresh-object condition: one to warm up, and three to take a median from.

_ORDERS = [(Side.BASE, Side.HEAD), (Side.HEAD, Side.BASE)]
_UNJUDGED = Judgement()


@dataclass(frozen=True)
class Outcome:
    pairs: Sequence[Pair]
    judgement: Judgement
    errors: Mapping[Side, WorkerError]
    calibration: blocks.Calibration | None = None
    calls_before_failure: int = 0
    obstacle: Obstacle | None = None
    # Set if head failed only after many calls. The verdict then comes from a retry with fewer calls.
    late_error: WorkerError | None = None

    @staticmethod
    def of_one_look(seconds: Sides[float]) -> Outcome:
        """The outcome for a once-only cost whose two sides were too close to need a test."""
        base, head = seconds.map(lambda time: Timings((time * 1e9,), time * 1e9, 0))
        judgement = Judgement(Verdict.UNCHANGED, pairs=1, ratio=seconds.head / seconds.base)
        return Outcome([Pair(False, 1, base, head)], judgement, {})

    def measurement(self, task: Task, rules: Rules) -> Measurement:
        judgement, calibration = self.judgement, self.calibration
        shifted = calibration is not None and calibration.shifted and task.condition is Condition.STEADY
        base = head = None
        if judgement.ratio is not None:
            by_mean = judgement.statistic == "mean"
            base = median(pair.base.mean if by_mean else median(pair.base.blocks) for pair in self.pairs) / 1e9
            # Derive head's time from the ratio. Head's own median would include changes in the machine's speed, which
            # cancel out in the ratio.
            head = base * judgement.ratio
        return Measurement(
            Condition.AFTER_CALLS if shifted else task.condition,
            judgement.verdict,
            rules.method.threshold,
            judgement.ratio,
            judgement.interval,
            judgement.pairs,
            base,
            head,
            cores=task.threads,
            obstacle=self.obstacle,
            after_calls=calibration.warm_up[Side.HEAD] if calibration else 0,
        )


class Engine:
    def __init__(self, scheduler: Scheduler, seed: int | None = None) -> None:
        self._scheduler, self._rng = scheduler, random.Random(seed)
        self._calibrations: dict[Task, blocks.Calibration] = {}

    def compare(self, rules: Mapping[Task, Rules]) -> dict[Task, Outcome]:
        """Judge each task's head against its base, by the task's own rules."""
        tasks = list(rules)
        pairs: dict[Task, list[Pair]] = {task: [] for task in tasks}
        judgements = {task: judge([], rules[task]) for task in tasks}
        trees = {target.tree for task in tasks for target in task.targets.values()}
        for tree in trees:
            tree.remove_written_files()  # The traced runs may have left files behind.
        first, plan = True, ImportPlan(rules, self._scheduler.shares_imports)
        while not self._scheduler.over():
            due = {task: judgements[task] for task in tasks if judgements[task].wanted and self._can_run(task)}
            if not due:
                break
            self._look(due, pairs, rules, plan, first)
            if first and sum(tree.remove_written_files() for tree in trees):
                # The cases wrote files into the trees, where one worker could see another's. Discard the pairs and
                # start over, because they were not independent.
                pairs = {task: [] for task in tasks}
                self._scheduler.forget_failures(tasks)
                continue
            judgements |= {task: judge(pairs[task], rules[task]) for task in due}
            revised = [task for task in due if plan.review(task, pairs[task], judgements[task])]
            judgements |= {task: judge(pairs[task], rules[task]) for task in revised}
            first = False
        self._retry_out_of_memory_alone(tasks)
        # A pair stops as soon as one side fails. Run the other side alone, to learn whether it fails too.
        self.try_once({task: next(iter(self.errors(task))).other for task in tasks if len(self.errors(task)) == 1})
        return {
            task: Outcome(
                pairs[task],
                judgements[task],
                self.errors(task),
                self._calibrations.get(task),
                min((failure.calls for failure in self._scheduler.failures(task).values()), default=0),
                self._scheduler.abandoned.get(task),
            )
            for task in tasks
        }

    def time_alone(self, tasks: Sequence[Task]) -> dict[Task, float]:
        """The seconds of a call, for each task that has only a head and could be timed."""
        times: dict[Task, list[float]] = {}

        def record(turn: Turn, run: blocks.Run) -> None:
            self._keep_calibration(turn.task, run)
            times.setdefault(turn.task, []).append(median(run.blocks(Side.HEAD)))

        jobs = [
            Job(group, (Side.HEAD,), self._seed(), audit=not index)
            for group in sharing_workers(tasks)
            for index in range(SOLO_PROCESSES)
        ]
        self._scheduler.run("Timing", jobs, self._run, record)
        return {task: median(nanoseconds) / 1e9 for task, nanoseconds in times.items()}

    def try_once(self, sides: Mapping[Task, Side]) -> None:
        """Run this side of each task, with the seed and the number of calls at which its other side failed, if it did.

        This ignores the budget, since the report must say what is broken.
        """
        self._replay({task: (side, self._scheduler.failures(task).get(side.other)) for task, side in sides.items()})

    def _replay(self, attempts: Mapping[Task, tuple[Side, Failure | None]]) -> None:
        """Run one side of each task alone, with the seed and the number of calls of the given failure."""
        sides = {task: side for task, (side, _) in attempts.items()}
        seeds = {task: failure.seed if failure else 0 for task, (_, failure) in attempts.items()}
        calls = {task: failure.calls if failure else 0 for task, (_, failure) in attempts.items()}
        groups = sharing_workers(sides, lambda task: (sides[task], seeds[task]))
        jobs = [Job(group, (sides[group[0]],), seeds[group[0]]) for group in groups]
        self._scheduler.run(
            "Checking failures",
            jobs,
            lambda turn: turn.sides[sides[turn.task]].block(calls[turn.task], 0),
            budgeted=False,
        )

    def errors(self, task: Task) -> dict[Side, WorkerError]:
        return {side: failure.error for side, failure in self._scheduler.failures(task).items()}

    def _retry_out_of_memory_alone(self, tasks: Sequence[Task]) -> None:
        """A side that ran out of GPU memory is not to blame if it fits once the other side is gone."""
        for task in tasks:
            for side, failure in list(self._scheduler.failures(task).items()):
                if failure.error.fault.out_of_memory:
                    # Use a copy of the task, because the scheduler will not rerun a side that has failed.
                    alone = replace(task)
                    self._replay({alone: (side, failure)})
                    if not self.errors(alone):
                        self._scheduler.abandon(task, Obstacle.GPU_MEMORY)

    def _can_run(self, task: Task) -> bool:
        return not self.errors(task) and task not in self._scheduler.abandoned

    def _look(
        self,
        due: Mapping[Task, Judgement],
        pairs: Mapping[Task, list[Pair]],
        rules: Mapping[Task, Rules],
        plan: ImportPlan,
        first: bool,
    ) -> None:
        """Add the pairs that each task needs for its next judgement."""

        def measure(turn: Turn) -> blocks.Run:
            # Ask `wants_long_run` at the last moment, because a pair on another lane may have just made the long run
            # that was needed.
            own, so_far = rules[turn.task], pairs[turn.task].copy()
            noise = tolerable_noise(so_far, own)
            return self._run(turn, due[turn.task], wants_long_run(so_far, own), own.rare_costs, noise)

        def needs_warming(task: Task, side: Side) -> bool:
            # An untimed call would double the cost of a long call's pair, and could not alter a plain result.
            return not (side in task.steady_at_once and is_plain(pairs[task].copy()))

        def record(turn: Turn, run: blocks.Run) -> None:
            self._keep_calibration(turn.task, run)
            timings = Sides.of(
                lambda side: Timings(run.blocks(side), run.mean(side), turn.sides[side].client.process.parent)
            )
            if not (pairs[turn.task] or turn.sides[Side.HEAD].client.process.side_parent_log):
                plan.stop_sharing(turn.task)
            long = run.long or run.calls >= blocks.LONG_RUN_CALLS
            pairs[turn.task].append(Pair(turn.job.order[0] is Side.HEAD, run.calls, timings.base, timings.head, long))

        def next_pairs(task: Task) -> tuple[int | None, ...]:
            """The number of the import that each new pair shares."""
            done, imports = len(pairs[task]), plan.imports(task)
            return tuple(imports and (done + new) % imports for new in range(plan.wanted(task, done, due[task])))

        jobs = []
        for group in sharing_workers(due, next_pairs):
            count = len(numbers := next_pairs(group[0]))
            # Base goes first in half of the pairs and head in the other half, assigned at random. The statistical
            # test's p-values are exact only with such a random assignment.
            orders = self._rng.sample(_ORDERS, counts=[(count + 1) // 2] * 2, k=count)
            audit = first and not group[0].runtime.cold
            jobs += [
                Job(group, order, self._seed(), audit and index < AUDITED_PAIRS, numbers[index])
                for index, order in enumerate(orders)
            ]
        stage = "Measuring" if first else f"Confirming {len(due)}"
        self._scheduler.run(stage, jobs, measure, record, needs_warming=needs_warming)

    def _run(
        self,
        turn: Turn,
        so_far: Judgement = _UNJUDGED,
        recalibrate: bool = False,
        rare_costs: bool = True,
        noise: float = math.inf,
    ) -> blocks.Run:
        task, rng = turn.task, random.Random(self._seed())
        spec, calibration = blocks.BlockSpec(task.threads, task.block_time), self._calibrations.get(task)
        if task.calling.first_call:
            return blocks.first_calls(turn.sides, FRESH_SET_UPS if task.condition is Condition.FRESH_OBJECT else 1)
        for case in turn.sides.values() if task.skipped_calls else ():
            case.block(task.skipped_calls, 0)
        if recalibrate or calibration is None:
            # Vary the number of calls. A fixed number might always stop just before, or just after, a slow call that
            # recurs at regular intervals.
            calls = blocks.LONG_RUN_CALLS + rng.randint(0, 8) if rare_costs else SHORT_CALIBRATION
            run = blocks.calibrate(turn.sides, calls, spec, task.steady_at_once.issuperset(turn.sides))
            return blocks.scan(turn.sides, run, task.horizon, spec) if task.horizon else run
        if so_far.statistic == "mean":
            return blocks.long_run(turn.sides, calibration, spec, rng)
        effort = blocks.Effort(noise, 1e9 * turn.overhead)
        if so_far.noisy and not task.calling.heap_history:
            return blocks.moving_run(turn.sides, calibration, spec, effort)
        return blocks.short_run(turn.sides, calibration, spec, effort)

    def _keep_calibration(self, task: Task, run: blocks.Run) -> None:
        """Keep the calibration with the shortest warm-up, since noise can only make a start look slower."""
        candidates = run.calibration, self._calibrations.get(task, run.calibration)
        self._calibrations[task] = min(candidates, key=lambda calibration: sum(calibration.warm_up.values()))

    def _seed(self) -> int:
        return self._rng.getrandbits(32)
