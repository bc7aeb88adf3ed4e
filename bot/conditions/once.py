"""Costs that a program pays once: the import, and the first call.

Each observation needs a fresh process, so a quick look first decides whether the full test is worth running.
"""

import math

from msgspec.structs import replace

from bot.conditions.tracing import Tracer
from bot.measure.task import Task
from bot.model.report import FLAGGED, Measurement, Verdict
from bot.model.sides import Sides
from bot.worker.protocol.trace import TimeFirstCall, Trace

# A change in an import or a first call counts only if it reaches both limits. Users do not notice smaller changes.
MIN_SHARE = 0.25
MIN_SECONDS = 0.1
# The full test runs if the sides differ in the quick look by this fraction of both limits. It is below 1 because the
# quick look is noisy.
SCREEN = 0.5
MAX_TRIES = 3  # The maximum timings per side in a quick look. The shortest is used, since noise only adds time.
IMPORT_NOISE = 0.1  # Two timings of the same import commonly differ by this fraction.


def may_have_changed(seconds: Sides[float], share: float = SCREEN) -> bool:
    return max(seconds) - min(seconds) >= share * max(MIN_SECONDS, MIN_SHARE * min(seconds))


def saved_before_first_call(traces: Sides[Trace]) -> float:
    """The seconds that head saves in its imports and set-up. That work may have moved into the first call."""
    base, head = traces
    saved_in_imports = base.load_seconds - head.load_seconds
    clearly_saved = saved_in_imports if saved_in_imports > IMPORT_NOISE * base.load_seconds else 0
    return clearly_saved + max(0, base.set_up_seconds - head.set_up_seconds)


def first_call_may_be_slower(traces: Sides[Trace], regression: float = 0) -> bool:
    """`regression` is the seconds by which every call is known to be slower."""
    base, head = traces
    if base.graphs or head.graphs:
        # With torch.compile, one side may reuse kernels that the other compiled, so the traced times mislead. Compare
        # the captured graphs instead.
        return base.graphs != head.graphs
    # A long call's time varies by more than the limits, so allow twice the known regression.
    in_every_call = max(2 * regression, head.seconds - base.seconds)
    first = Sides(base.first_seconds, head.first_seconds - saved_before_first_call(traces) - in_every_call)
    return first.head > first.base and may_have_changed(first)


def quick_look(tracer: Tracer, task: Task) -> Sides[float] | None:
    """Return each side's first-call seconds in fresh workers, or None if either side fails."""
    shortest = Sides(math.inf, math.inf)
    for _ in range(MAX_TRIES):
        if not (seconds := tracer.probe([task], TimeFirstCall()).get(task)):
            return None
        shortest = Sides(min(shortest.base, seconds.base), min(shortest.head, seconds.head))
        if not may_have_changed(shortest):
            break
    return shortest


def threshold(seconds: Sides[float], setting: float) -> float:
    """Return the relative threshold for a once-only cost.

    MIN_SECONDS is converted to a fraction of the quick look's time, and reduced because that time is noisy.
    `within_limits` enforces the exact MIN_SECONDS afterwards.
    """
    return max(setting, MIN_SHARE, SCREEN * MIN_SECONDS / max(min(seconds), 1e-6))


def within_limits(measurement: Measurement) -> Measurement:
    change = abs((measurement.head_seconds or 0) - (measurement.base_seconds or 0))
    too_small = measurement.verdict in FLAGGED and change < MIN_SECONDS
    return replace(measurement, verdict=Verdict.UNCHANGED) if too_small else measurement
