"""Traces each case, times it under every condition that its traces call for, and picks the result that decides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from bot.conditions import once, plan
from bot.conditions.decide import AS_USERS_RUN_IT, deciding
from bot.conditions.tracing import Tracer
from bot.measure.blocks import LONG_CALL, LONG_RUN_CALLS
from bot.measure.engine import Engine, Outcome
from bot.measure.task import Task
from bot.model.report import FLAGGED, Condition, Measurement, Verdict
from bot.model.sides import Side, Sides
from bot.stats.verdicts import Judgement, Rules
from bot.worker.protocol.trace import CheckRepeats, Trace

# The minimum threshold for a further condition, meaning any condition other than the steady one. Such timings are
# noisier, and the effects that they look for are large.
FURTHER_THRESHOLD = 0.10
FURTHER_PAIRS = 32  # An undecided further condition stops after this many pairs, or twice as many if head looks slower.
REFUTING_PAIRS = 20  # A condition gets this many pairs to refute a regression. If it cannot, the regression stands.
AGREEING_PAIRS = 12  # It gets only this many if it looks slower too.
# Cases that share a worker disturb each other's heap. So default-allocator tasks are split into this many groups, each
# with its own workers. More groups would spend more time on imports.
ALLOCATOR_GROUPS = 8
# If later calls are this many times faster than the traced call, the case may have run out of work, as when it empties
# a queue.
DRAINED_FACTOR = 10
# If a case fails only after many calls, it is retried with a horizon of that many calls divided by this number. Long
# runs go past the horizon, and must still stop short of the call that failed.
SHORTENED_HORIZON = 5


@dataclass(frozen=True)
class CaseResult:
    steady: Task
    task: Task  # `task`, `outcome` and `measurement` belong to the condition that decided the verdict.
    outcome: Outcome
    measurement: Measurement
    measurements: Sequence[Measurement] = ()  # One per condition that ran without an error, steady first.
    traces: Sides[Trace] | None = field(default=None, repr=False)


class ConditionComparison:
    def __init__(self, engine: Engine, tracer: Tracer, context: plan.Context, rules: Rules) -> None:
        self.engine, self.rules = engine, rules
        self._tracer, self._context = tracer, context

    def compare_import(self, task: Task) -> CaseResult:
        cold = plan.under(Condition.IMPORT, task, self._context.cores)
        seconds = once.quick_look(self._tracer, cold)
        rules = self._once_rules(seconds or Sides(1.0, 1.0), self.rules)
        if seconds and not once.may_have_changed(seconds):
            outcome = Outcome.of_one_look(seconds.map(lambda time: max(time, 1e-9)))
        else:
            # If the quick look was only near the limits, two more pairs below them settle it.
            screen = seconds is not None and not once.may_have_changed(seconds, share=1)
            outcome = self.engine.compare({cold: replace(rules, screen=screen)})[cold]
        measurement = once.within_limits(outcome.measurement(cold, rules))
        return CaseResult(task, cold, outcome, measurement, [measurement])

    def compare(self, tasks: Sequence[Task]) -> dict[Task, CaseResult]:
        traces = self._tracer.trace(tasks)
        steady = {
            task: plan.steady_task(task, traces[task], self._context) if task in traces else task for task in tasks
        }
        # If further conditions are possible, they split one half of the case's share of the false alarm budget, and the
        # steady condition gets the other. They take new pairs, so the steady result may decide which of them run.
        rules = {task: self._share(2 if self._may_go_further(steady[task], traces.get(task)) else 1) for task in tasks}
        outcomes = self._compare_steady(steady, rules)
        found = {task: outcomes[task].measurement(steady[task], rules[task]) for task in tasks}
        further, first_calls = self._further_conditions(traces, steady, found)
        for task in self._used_up(traces, steady, outcomes):
            further[task] = list(dict.fromkeys([*further[task], Condition.FRESH_OBJECT]))

        extras: dict[Task, dict[Task, Rules]] = {task: {} for task in tasks}
        for index, (task, conditions) in enumerate(further.items()):
            for condition in conditions if not outcomes[task].errors else {Condition.FRESH_OBJECT} & {*conditions}:
                extra = self._further_task(condition, steady[task], outcomes[task], index)
                share = self._further_rules(self._share(2 * len(conditions)))
                if condition in AS_USERS_RUN_IT:
                    share = _after_steady(share, condition, outcomes[task].judgement, traces[task])
                extras[task][extra] = self._once_rules(first_calls[task], share) if extra.runtime.cold else share
        measured = self.engine.compare({extra: share for shares in extras.values() for extra, share in shares.items()})
        return {
            task: _result(
                [(steady[task], outcomes[task], rules[task]), *((t, measured[t], r) for t, r in extras[task].items())],
                traces.get(task),
            )
            for task in tasks
        }

    def _may_go_further(self, steady: Task, traces: Sides[Trace] | None) -> bool:
        """Whether `_further_conditions` or `_used_up` could give the case a condition, whatever its steady result."""
        return traces is not None and bool(
            steady.horizon
            or any(plan.further_conditions(traces, self._context))
            or not plan.same_work(traces)
            or once.first_call_may_be_slower(traces)
        )

    def _further_conditions(
        self, traces: Mapping[Task, Sides[Trace]], steady: Mapping[Task, Task], found: Mapping[Task, Measurement]
    ) -> tuple[dict[Task, list[Condition]], dict[Task, Sides[float]]]:
        """Return each case's further conditions, and the quick look's seconds for cases that get `FIRST_CALL`."""
        further = {
            task: [
                condition
                for condition in plan.further_conditions(sides, self._context)
                if plan.could_matter(condition, sides, found[task], self._context.cores)
            ]
            for task, sides in traces.items()
        }
        # The seconds that each call loses, for the regressions which no further condition can refute.
        lost = {
            task: _seconds_lost(found[task]) if {*further[task]}.isdisjoint(AS_USERS_RUN_IT) else 0 for task in traces
        }
        # Probe even if the budget has ended. A condition that then gets no pairs keeps the run from passing.
        tracer, first_calls = self._tracer.unhurried(), {}
        # New inputs never refute a regression. They may add a remark to it, which is not worth many long calls.
        differing = [
            task
            for task, sides in traces.items()
            if not (plan.same_work(sides) or (lost[task] and 1e9 * sides.base.seconds >= LONG_CALL))
        ]
        for task, skips_work in tracer.probe(differing, CheckRepeats()).items():
            further[task] += [Condition.NEW_INPUTS] * any(skips_work)
        for task, sides in traces.items():
            if once.first_call_may_be_slower(sides, lost[task]):
                seconds = once.quick_look(tracer, plan.under(Condition.FIRST_CALL, steady[task], 1))
                if seconds and seconds.head > seconds.base and once.may_have_changed(seconds):
                    first_calls[task] = seconds
                    further[task].append(Condition.FIRST_CALL)
        return further, first_calls

    def _compare_steady(self, steady: dict[Task, Task], rules: Mapping[Task, Rules]) -> dict[Task, Outcome]:
        """Time the steady tasks, and retry with fewer calls any case that raises late.

        A case may have a capacity, such as a cache's length. The shortened tasks replace the originals in `steady`.
        """
        measured = self.engine.compare({timed: rules[task] for task, timed in steady.items()})
        shorter = {}
        for task, timed in steady.items():
            calls, crashed = (
                measured[timed].calls_before_failure,
                any(error.fatal for error in measured[timed].errors.values()),
            )
            if timed.horizon and calls > LONG_RUN_CALLS and not (crashed and Side.BASE not in measured[timed].errors):
                shorter[task] = replace(timed, horizon=timed.horizon._replace(calls=calls // SHORTENED_HORIZON))
        measured |= self.engine.compare({timed: rules[task] for task, timed in shorter.items()})
        outcomes = {task: measured[timed] for task, timed in (steady | shorter).items()}
        for task in shorter:
            if set(errors := measured[steady[task]].errors) == {Side.HEAD}:
                outcomes[task] = replace(outcomes[task], late_error=errors[Side.HEAD])
        steady |= shorter
        return outcomes

    def _used_up(
        self, traces: Mapping[Task, Sides[Trace]], steady: Mapping[Task, Task], outcomes: Mapping[Task, Outcome]
    ) -> list[Task]:
        """Return the cases with state whose later calls on base either raised or had no work left to do."""
        stateful = [task for task in traces if steady[task].horizon]
        exhausted = [task for task in stateful if (error := outcomes[task].errors.get(Side.BASE)) and not error.fatal]
        warmed_up = {
            replace(task, skipped_calls=calibration.warm_up[Side.BASE] + LONG_RUN_CALLS): task
            for task in stateful
            if (calibration := outcomes[task].calibration) and plan.has_operators(traces[task].base)
            if traces[task].base.seconds * 1e9 >= DRAINED_FACTOR * calibration.costs[Side.BASE]
        }
        late = self._tracer.unhurried().trace(warmed_up)
        return exhausted + [warmed_up[task] for task, sides in late.items() if not plan.has_operators(sides.base)]

    def _further_task(self, condition: Condition, steady: Task, outcome: Outcome, index: int) -> Task:
        """Return the task for a further condition.

        The task skips the steady run's warm-up calls. It keeps the horizon only if the case may have rare costs.
        """
        skipped = max(outcome.calibration.warm_up.values()) if outcome.calibration else 0
        horizon = steady.horizon if outcome.judgement.statistic == "mean" else None
        groups = {Condition.DEFAULT_ALLOCATOR: index % ALLOCATOR_GROUPS, Condition.FIRST_CALL: index}
        task = plan.under(condition, steady, self._context.cores)
        return replace(task, skipped_calls=skipped, horizon=horizon, group=groups.get(condition, 0))

    def _share(self, parts: int) -> Rules:
        return replace(self.rules, suite_size=self.rules.suite_size * parts)

    def _further_rules(self, rules: Rules) -> Rules:
        method = structs.replace(rules.method, threshold=max(rules.method.threshold, FURTHER_THRESHOLD))
        return Rules(method, rules.suite_size, usual_pairs=FURTHER_PAIRS, pairs_if_slower=2 * FURTHER_PAIRS)

    def _once_rules(self, seconds: Sides[float], rules: Rules) -> Rules:
        method = structs.replace(rules.method, threshold=once.threshold(seconds, self.rules.method.threshold))
        return replace(self._further_rules(rules), method=method)


def _seconds_lost(steady: Measurement) -> float:
    return (steady.head_seconds or 0) - (steady.base_seconds or 0) if steady.verdict is Verdict.REGRESSION else 0


def _after_steady(rules: Rules, condition: Condition, steady: Judgement, traces: Sides[Trace]) -> Rules:
    """Spare a condition the work of showing again what the steady condition has shown."""
    flagged = steady.verdict if steady.verdict in FLAGGED else None
    screen = condition is Condition.ALL_CORES and not flagged and plan.only_helpers_in_doubt(traces)
    # Waiting for a helper takes no processor time, so the steady condition cannot see a wait in only some calls.
    rare_costs = steady.statistic == "mean" or plan.uses_helpers(traces)
    if flagged is Verdict.REGRESSION:
        rules = replace(rules, usual_pairs=REFUTING_PAIRS, pairs_if_slower=AGREEING_PAIRS)
    return replace(rules, screen=screen, rare_costs=rare_costs, flagged=flagged)


def _result(timed: Sequence[tuple[Task, Outcome, Rules]], traces: Sides[Trace] | None) -> CaseResult:
    """Return the result of the deciding condition. The first item of `timed` must be the steady condition."""
    results = [
        CaseResult(timed[0][0], task, outcome, _measurement(task, outcome, rules), (), traces)
        for task, outcome, rules in timed
    ]
    for result in results:
        # If only head fails, report that failure. The exception is the new-inputs condition: we generate those inputs,
        # so they may be invalid.
        if set(result.outcome.errors) == {Side.HEAD} and result.task.condition is not Condition.NEW_INPUTS:
            return result
    if not (ran := [result for result in results if not result.outcome.errors]):
        return results[0]
    steady, *further = measurements = [result.measurement for result in ran]
    chosen = deciding(steady, further, uses_helpers=traces is not None and plan.uses_helpers(traces))
    if traces and plan.parallelism_differs(traces):
        # The sides use threads or processes differently, so a one-core result could mislead. If an obstacle stopped a
        # further condition, such as all cores, report that unfinished measurement instead.
        chosen = next((other for other in further if other.obstacle), chosen)
    return replace(next(result for result in ran if result.measurement is chosen), measurements=measurements)


def _measurement(task: Task, outcome: Outcome, rules: Rules) -> Measurement:
    measurement = outcome.measurement(task, rules)
    return once.within_limits(measurement) if task.condition is Condition.FIRST_CALL else measurement
