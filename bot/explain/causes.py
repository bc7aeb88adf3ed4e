"""Picks the candidate causes that account for a change in time or memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from bot.conditions.plan import LARGE_ALLOCATION
from bot.explain.candidates import CONVERSIONS, LOOP_CALLS, Candidate, Operators, candidates, total_seconds
from bot.explain.diff import Diff, line_up
from bot.explain.lines import LinePicker
from bot.model.report import Cause, Reason
from bot.model.sides import Side, Sides
from bot.worker.protocol.probes import CompilerEvent, FunctionStats, OperatorStats, Profile, Stack

MIN_SHARE = 0.35  # A cause must account for at least this share of the measured change.
# If the profiles show a kernel's time changing by more than this multiple of the case's measured change, treat that as
# profiler noise.
MAX_KERNEL_FACTOR = 3
# The time of work that both sides do varies between processes by chance. Such work counts as a cause only if it reaches
# one of these two limits.
MIN_RATIO = 1.15  # The work's time on the slower side, divided by its time on the faster side.
NEARLY_ALL = 0.7  # The work's share of the total time.
CALL_SECONDS = 4e-6  # The overhead of Python and the profiler per operator call.
# The cap on the overhead per operator call in a loop. That overhead includes the loop body's Python code.
LOOP_CALL_SECONDS = 100e-6
# If the top cause is Python's own time, also list a loop or a call count that explains this share of the change. The
# share is low because a count tells the user more than "Python is slower" does.
MIN_COUNTS_SHARE = 0.05
MAX_CAUSES = 3  # More would not fit a row of the report.
# These causes are changes in an operator's inputs. The edit to blame may be on an earlier line that made the inputs.
_INHERITED = (Reason.DTYPE, Reason.SHAPE, Reason.INTERMEDIATE, Reason.LAYOUT)
_SAME_CALL = (Reason.KERNEL, Reason.DISPATCH)


class _Attributed(NamedTuple):
    seconds: float  # The part of the change that the cause accounts for.
    cause: Cause


def of_time(profiles: Sides[Profile], change: float, lines: LinePicker) -> tuple[Cause, ...]:
    """Return the causes of a change in time. `change` is head's measured seconds minus base's."""
    slow, change = Side.HEAD if change > 0 else Side.BASE, abs(change)
    attributed = list(_Attribution(profiles, slow, change, lines).causes())
    ranked = sorted(_discounted(attributed, change), key=lambda entry: -entry.seconds)
    causes = [cause for seconds, cause in ranked if seconds >= max(MIN_SHARE * change, ranked[0].seconds / 2)]
    if causes and causes[0].reason is Reason.PYTHON:
        counts = (entry for entry in ranked if entry.cause.reason in (Reason.LOOP, Reason.CALLS))
        causes += [cause for seconds, cause in counts if seconds >= MIN_COUNTS_SHARE * change and cause not in causes]
    return (*_counted_causes(profiles, slow, lines), *causes[:MAX_CAUSES])


def scaled_to_call(causes: Iterable[Cause], observed: Sides[float], call: Sides[float]) -> tuple[Cause, ...]:
    """Scale each cause's times down to the timed call's, because profiling makes a call slower."""

    def scaled(seconds: float, side: Side) -> float:
        return min(call[side], seconds * min(1, call[side] / (observed[side] or 1)))

    return tuple(
        replace(cause, seconds=(scaled(cause.seconds[0], Side.BASE), scaled(cause.seconds[1], Side.HEAD)))
        if cause.seconds
        else cause
        for cause in causes
    )


def _discounted(attributed: list[_Attributed], change: float) -> Iterator[_Attributed]:
    """Give a kernel only the time that other causes leave unexplained, and Python too if its time is implausible.

    The profiler changes the memory layout, which can slow any kernel. A busy machine can slow Python.
    """

    def is_doubtful(entry: _Attributed) -> bool:
        too_large = entry.cause.reason is Reason.PYTHON and entry.seconds > 2 * change
        return too_large or entry.cause.reason is Reason.KERNEL

    left = change - sum(max(0, entry.seconds) for entry in attributed if not is_doubtful(entry))
    for entry in attributed:
        seconds, cause = entry
        before, after = cause.seconds or (0, 0)
        if not is_doubtful(entry):
            yield entry
        elif cause.reason is Reason.PYTHON or abs(after - before) <= MAX_KERNEL_FACTOR * change:
            yield _Attributed(min(seconds, left), cause)


def of_memory(profiles: Sides[Profile], growth: int, lines: LinePicker) -> tuple[Cause, ...]:
    if profiles.head.autograd_nodes and not profiles.base.autograd_nodes:
        return (_autograd_cause(profiles, lines),)
    diff = line_up(profiles)
    largest = max(_exchanged(diff), key=_extra_bytes, default=None)
    return (_cause(largest, diff, lines),) if largest and _extra_bytes(largest) >= MIN_SHARE * growth else ()


def of_allocation(profiles: Sides[Profile], slow: Side, lines: LinePicker) -> tuple[Cause, ...]:
    """Return a cause for each operator that allocates much more on the slower side."""

    def named(name: str) -> Sides[Operators]:
        return profiles.map(lambda profile: [operator for operator in profile.operators if operator.name == name])

    names = dict.fromkeys(operator.name for operator in profiles[slow].operators)
    allocated = {name: named(name).map(_allocated) for name in names}
    extra = Counter({name: sizes[slow] - sizes[slow.other] for name, sizes in allocated.items()})

    def cause(name: str) -> Cause:
        before, after = allocated[name].map(str)
        return Cause(Reason.ALLOCATION, name, before, after, source=lines.best(_stacks(named(name).head)))

    return tuple(
        cause(name)
        for name, size in extra.most_common(MAX_CAUSES)
        if size >= max(LARGE_ALLOCATION, max(extra.values()) / 2)
    )


def of_exchange(profiles: Sides[Profile], lines: LinePicker) -> tuple[Cause, ...]:
    """Return the slowest group of operators that differs. Used when the profiles' times do not show the change."""
    diff = line_up(profiles)
    largest = max(_exchanged(diff), key=lambda found: max(found.operators.map(total_seconds)), default=None)
    return (_cause(largest, diff, lines),) if largest else ()


def _exchanged(diff: Diff) -> Iterator[Candidate]:
    return (candidate for candidate in candidates(diff) if candidate.reason is not Reason.KERNEL)


def _allocated(operators: Operators) -> int:
    return sum(operator.allocated for operator in operators)


def _extra_bytes(candidate: Candidate) -> int:
    return _allocated(candidate.operators.head) - _allocated(candidate.operators.base)


class _Attribution:
    """Divides a change in time among the operators, autograd and Python. Times are passed slower side first."""

    def __init__(self, profiles: Sides[Profile], slow: Side, change: float, lines: LinePicker) -> None:
        self._profiles, self._slow, self._change, self._lines = profiles, slow, change, lines
        # The profiles were taken at different moments, so the machine's speed may have drifted between them.
        # This factor shrinks the slower profile until the two are no further apart than the paired timings were.
        self._scale = min(1, (profiles[slow.other].seconds + change) / (profiles[slow].seconds or 1))

    def _excess(self, slow: float, fast: float) -> float:
        return slow * self._scale - fast

    def _stands_out(self, slow: float, fast: float, whole: float) -> bool:
        return slow * self._scale >= MIN_RATIO * fast or slow >= NEARLY_ALL * whole

    def causes(self) -> Iterator[_Attributed]:
        sides, diff = (self._slow, self._slow.other), line_up(self._profiles)
        slow, fast = (self._profiles[side] for side in sides)
        python_seconds = slow.outside

        def take_from_python(overhead: float) -> float:
            """Move the overhead of extra calls from Python's time to the cause that added the calls."""
            nonlocal python_seconds
            taken = max(0, min(python_seconds - fast.outside, overhead))
            python_seconds -= taken
            return taken

        # If only the slower side records an autograd graph, blame autograd for identical calls that take longer there.
        new_autograd, autograd_excess = slow.autograd_nodes > 0 == fast.autograd_nodes, 0.0
        for candidate in candidates(diff):
            slow_seconds, fast_seconds = (total_seconds(candidate.operators[side]) for side in sides)
            slow_calls, fast_calls = (sum(stats.calls for stats in candidate.operators[side]) for side in sides)
            slow_seconds += take_from_python(_overhead(slow, slow_calls - fast_calls, slow_seconds))
            excess = self._excess(slow_seconds, fast_seconds)
            if new_autograd and candidate.reason in _SAME_CALL:
                autograd_excess += excess
            elif slow_calls != fast_calls or self._stands_out(slow_seconds, fast_seconds, slow.seconds - slow.outside):
                yield _Attributed(excess, _cause(candidate, diff, self._lines))
        if new_autograd:
            autograd_excess += self._excess(take_from_python(slow.autograd_nodes * CALL_SECONDS), 0)
            yield _Attributed(autograd_excess, _autograd_cause(self._profiles, self._lines))
        if self._stands_out(python_seconds, fast.outside, slow.seconds) and (cause := self._python_cause()):
            yield _Attributed(self._excess(python_seconds, fast.outside), cause)

    def _python_cause(self) -> Cause | None:
        """Return a Python cause. It names the function and the library call with most of the extra time, if any."""
        base, head = self._profiles
        growth: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for side, sign in ((self._slow, 1), (self._slow.other, -1)):
            for function in self._profiles[side].functions:
                for callee, spent in function.seconds.items():
                    growth[function.file, function.name][callee] += sign * spent
        totals = {key: sum(callees.values()) for key, callees in growth.items()}
        total_growth = sum(max(0, seconds) for seconds in totals.values())
        if totals and total_growth < MIN_SHARE * self._change:
            return None  # The per-function times do not confirm that Python is slower.
        top = max(totals, key=lambda key: totals[key], default=None)
        if top is None or totals[top] < total_growth / 2:
            return Cause(Reason.PYTHON, seconds=(base.outside, head.outside))
        callee = max(growth[top], key=lambda name: growth[top][name])
        dominates = growth[top][callee] >= NEARLY_ALL * totals[top]
        before, after = (callee if dominates and side is self._slow else "" for side in Side)
        functions = (function for function in head.functions if (function.file, function.name) == top)
        source = self._lines.best(_lines_run(functions))
        return Cause(Reason.PYTHON, top[1], before, after, (base.outside, head.outside), source)


def _overhead(profile: Profile, extra_calls: float, own_seconds: float) -> float:
    """Estimate the time outside operators that the extra calls add. `own_seconds` is their time inside operators."""
    if extra_calls < LOOP_CALLS:
        # Not a loop. Cap the overhead at the operators' own time, or a cheap operator such as a view would be blamed
        # for slow Python code.
        return min(extra_calls * CALL_SECONDS, own_seconds)
    per_call = profile.outside / sum(operator.calls for operator in profile.operators)
    return extra_calls * min(max(per_call, CALL_SECONDS), LOOP_CALL_SECONDS)


def _lines_run(functions: Iterable[FunctionStats]) -> list[Stack]:
    return [tuple((function.file, line) for line in function.lines) for function in functions]


def _stacks(operators: Iterable[OperatorStats]) -> list[Stack]:
    return [stack for operator in operators for stack in operator.stacks]


def _autograd_cause(profiles: Sides[Profile], lines: LinePicker) -> Cause:
    base, head = profiles
    # A deleted `no_grad` leaves no changed line to point at, so fall back to the first operator's line.
    source = lines.changed(_lines_run(head.functions)) or lines.best(_stacks(head.operators))
    return Cause(Reason.AUTOGRAD, "", str(base.autograd_nodes), str(head.autograd_nodes), source=source)


def _cause(candidate: Candidate, diff: Diff, lines: LinePicker) -> Cause:
    def ranked_stacks(operators: Operators) -> list[Stack]:
        return _stacks(sorted(operators, key=lambda operator: (operator.name != candidate.subject, -operator.seconds)))

    old, new = candidate.operators
    conversions = [operator for operator in new if operator.name in CONVERSIONS.get(candidate.reason, ())]
    upstream = [*diff.unmatched.head, *(pair.head for pair in diff.altered)] if candidate.reason in _INHERITED else []
    stacks = ranked_stacks(new)
    source = lines.changed([*_stacks(conversions), *stacks, *ranked_stacks(upstream)]) or lines.best(stacks)
    seconds = total_seconds(old), total_seconds(new)
    return Cause(candidate.reason, candidate.subject, candidate.base, candidate.head, seconds, source)


def _counted_causes(profiles: Sides[Profile], slow: Side, lines: LinePicker) -> Iterator[Cause]:
    """Yield causes for graph breaks, recompiles, waits and transfers.

    These are found by their counts, because their cost shows up in other operators.
    """

    def from_compiler(reason: Reason, events: Sides[tuple[CompilerEvent, ...]]) -> Iterator[Cause]:
        counts = events.map(lambda side: Counter(event.reason for event in side))
        if counts[slow].total() > counts[slow.other].total():
            why = next(iter(counts[slow] - counts[slow.other]))
            source = lines.best(event.stack for event in events.head if event.reason == why)
            yield Cause(reason, why, str(len(events.base)), str(len(events.head)), source=source)

    def from_device(reason: Reason, count: Callable[[OperatorStats], float]) -> Iterator[Cause]:
        counts: Sides[dict[str, float]] = Sides(defaultdict(float), defaultdict(float))
        for side in Side:
            for operator in profiles[side].operators:
                counts[side][operator.name] += count(operator)
        totals = counts.map(lambda side: sum(side.values()))
        if totals[slow] > totals[slow.other]:
            name = max(counts[slow], key=lambda name: counts[slow][name] - counts[slow.other][name])
            operators = (operator for operator in profiles.head.operators if operator.name == name and count(operator))
            yield Cause(reason, name, f"{totals.base:.4g}", f"{totals.head:.4g}", source=lines.best(_stacks(operators)))

    yield from from_compiler(Reason.GRAPH_BREAK, profiles.map(lambda profile: profile.graph_breaks))
    yield from from_compiler(Reason.RECOMPILE, profiles.map(lambda profile: profile.recompiles))
    yield from from_device(Reason.SYNCHRONISATION, lambda operator: operator.waits)
    yield from from_device(Reason.TRANSFER, lambda operator: operator.transfers)
