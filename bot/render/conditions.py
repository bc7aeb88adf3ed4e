"""The conditions under which a case was timed, in words."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import median

from bot.model.report import FLAGGED, Case, Condition, Measurement, Obstacle, Verdict
from bot.render import wording

_OTHER_SIZE = 2  # A second condition with the same verdict is mentioned if the changes differ by this factor.
_LARGE_CHANGE = 0.1  # A log ratio. If the median call changed by this much, most calls did.
_LABELS = {
    Condition.DEFAULT_ALLOCATOR: "with the default allocator",
    Condition.NEW_INPUTS: "with new inputs",
    Condition.FRESH_OBJECT: "on a fresh object",
    Condition.FIRST_CALL: "first call",
}


def label(measurement: Measurement) -> str:
    """The condition in words. Empty for the steady and import conditions, which need no label."""
    if measurement.condition is Condition.ALL_CORES:
        return f"on all {measurement.cores} cores"
    if measurement.condition is Condition.AFTER_CALLS:
        return f"after {wording.count(round(float(f'{measurement.after_calls:.2g}')), 'call')}"
    return _LABELS.get(measurement.condition, "")


def marks(case: Case) -> Iterator[str]:
    """Remarks for a case's row: the deciding condition, then any notable results under other conditions."""
    if case.measurement and (decided := label(case.measurement)):
        yield decided
    for measurement in case.conditions:
        if measurement.condition is not case.condition and _adds_something(measurement, case):
            describe = wording.change if measurement.verdict in FLAGGED else wording.signed_change
            change = " ".join(describe(measurement.ratio, measurement.interval)).rstrip()
            yield f"{label(measurement) or _steady_label(case.condition)}: {change}"
    if case.verdict in FLAGGED and case.statistic == "mean" and _only_some_calls_changed(case):
        yield "by the mean, as only some calls changed"


def not_timed(cases: Iterable[Case]) -> Iterator[str]:
    """One sentence for all the cases that a busy machine kept from being timed under a condition."""
    names = defaultdict(list)
    for case in cases:
        for measurement in case.conditions:
            if measurement.obstacle is Obstacle.BUSY_MACHINE:
                names[label(measurement)].append(case.name)
    for condition, (first, *others) in names.items():
        subject = f"{first} and {len(others):,} more were" if others else f"{first} was"
        yield f"{subject} not timed {condition}, as the machine was busy."


def _adds_something(measurement: Measurement, case: Case) -> bool:
    """Whether the measurement has another verdict than the case, or a change of clearly another size."""
    if not measurement.ratio:
        return False
    smaller, larger = sorted(abs(math.log(ratio or 1)) for ratio in (measurement.ratio, case.ratio))
    other_size = larger > max(_OTHER_SIZE * smaller, math.log1p(measurement.threshold))
    if measurement.verdict is Verdict.INCONCLUSIVE:
        # Most programs use the default allocator, but its timings vary so much that they may never reach a verdict.
        return other_size and measurement.condition is Condition.DEFAULT_ALLOCATOR
    if measurement.verdict is not case.verdict:
        return True
    own, other = case.interval, measurement.interval
    return other_size and bool(own and other and (other[0] > own[1] or other[1] < own[0]))


def _steady_label(decided: Condition) -> str:
    return {
        Condition.ALL_CORES: "on one core",
        Condition.DEFAULT_ALLOCATOR: "with a steady heap",
        Condition.NEW_INPUTS: "with one repeated input",
    }.get(decided, "later calls")


def _only_some_calls_changed(case: Case) -> bool:
    """Whether the median call hardly changed. On a busy machine it often differs from the mean for other reasons."""
    typical = [
        median(head / base for base, head in zip(pair.base.blocks, pair.head.blocks, strict=False))
        for pair in case.samples
        if pair.base.blocks and pair.head.blocks and all(pair.base.blocks)
    ]
    change = math.log(case.ratio or 1)
    along = math.log(median(typical) or 1) * math.copysign(1, change) if typical else 0
    return along < min(abs(change) / 4, _LARGE_CHANGE)
