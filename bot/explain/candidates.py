"""Groups the differences between two profiles into candidate causes, from which `causes` picks the ones to report."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from bot.explain.diff import Diff, time_gap
from bot.model.report import Reason
from bot.model.sides import Side, Sides
from bot.worker.protocol.probes import OperatorStats, TensorSpec

Operators = list[OperatorStats]

LOOP_CALLS = 8  # At least this many extra calls of one operator count as a loop.
# Each side may make calls that the other does not. If one side's take under this share of the time of the other side's,
# report calls as added or removed, not as replaced.
NEGLIGIBLE = 0.1
# The operators that convert a dtype or a layout. If a dtype or layout changed, their time counts toward that cause.
CONVERSIONS = {
    Reason.DTYPE: ("aten::to", "aten::_to_copy", "aten::type_as"),
    Reason.LAYOUT: ("aten::contiguous", "aten::to"),
}
# Nested operators that say nothing about which kernel the outer operator ran.
_BOOKKEEPING = ("aten::empty", "aten::as_strided", "aten::resize_", "aten::resolve_", "aten::detach", "aten::view")


@dataclass(frozen=True)
class Candidate:
    """A possible cause of a change. The first four fields mean the same as in `Cause`."""

    reason: Reason
    subject: str
    base: str
    head: str
    operators: Sides[Operators]  # The operator calls that belong to this candidate.


def candidates(diff: Diff) -> Iterator[Candidate]:
    """Yield the candidates. Each call in the diff belongs to exactly one candidate."""
    altered = defaultdict(list)
    for pair in diff.altered:
        altered[_alteration(*pair)[0]].append(pair)
    unmatched = diff.unmatched.map(list)
    for reason, pairs in altered.items():
        example, covered, conversions = max(pairs, key=time_gap), _unzip(pairs), CONVERSIONS.get(reason, ())
        if reason is Reason.LAYOUT and _copy_outweighs(covered, unmatched):
            conversions = ()  # The copy is reported as a separate cause.
        for side in Side:
            covered[side].extend(operator for operator in unmatched[side] if operator.name in conversions)
            unmatched[side][:] = [operator for operator in unmatched[side] if operator.name not in conversions]
        small, large = sorted(max(operator.largest_allocation for operator in side) for side in covered)
        resized = reason is Reason.SHAPE and large >= 2 * small > 0
        _, before, after = _alteration(*example)
        yield Candidate(Reason.INTERMEDIATE if resized else reason, example.head.name, before, after, covered)
    if any(unmatched):
        yield Candidate(*_describe_unmatched(unmatched.base, unmatched.head, diff), unmatched)
    yield from _kernels(diff.same)


def total_seconds(operators: Iterable[OperatorStats]) -> float:
    return sum(operator.seconds for operator in operators)


def _copy_outweighs(consumers: Sides[Operators], unmatched: Sides[Operators]) -> bool:
    """Whether converting to the new layout changes the time more than using the new layout does."""
    copies = unmatched.map(lambda side: [stats for stats in side if stats.name in CONVERSIONS[Reason.LAYOUT]])
    copying, consuming = (total_seconds(sides.head) - total_seconds(sides.base) for sides in (copies, consumers))
    return abs(copying) > math.copysign(1, copying) * consuming


def _unzip(pairs: list[Sides[OperatorStats]]) -> Sides[Operators]:
    return Sides.of(lambda side: [pair[side] for pair in pairs])


def _alteration(old: OperatorStats, new: OperatorStats) -> tuple[Reason, str, str]:
    """Return how an operator's inputs differ, and a description of base's and of head's inputs."""
    if [tensor.shape for tensor in old.tensors] != [tensor.shape for tensor in new.tensors]:
        return Reason.SHAPE, _shapes(old.tensors), _shapes(new.tensors)
    tensors = list(map(Sides, old.tensors, new.tensors, strict=False))
    for base, head in tensors:
        if base.dtype != head.dtype:
            return Reason.DTYPE, base.dtype, head.dtype
    for base, head in tensors:
        if base.layout != head.layout:
            return Reason.LAYOUT, base.layout, head.layout
    differing = [(str(base), str(head)) for base, head in zip(old.inputs, new.inputs, strict=False) if base != head]
    before, after = map(", ".join, zip(*differing, strict=True) if differing else (old.arguments, new.arguments))
    return Reason.ARGUMENT, before, after


def _describe_unmatched(old: Operators, new: Operators, diff: Diff) -> tuple[Reason, str, str, str]:
    """Summarize all the calls that only one side makes as one (reason, subject, base, head)."""
    before, after = total_seconds(old), total_seconds(new)
    cheaper, costlier = (old, new) if after >= before else (new, old)
    name = _names(costlier)[0]

    def named(operators: Iterable[OperatorStats]) -> Operators:
        return [operator for operator in operators if operator.name == name]

    old_calls, new_calls = (sum(operator.calls for operator in named(side)) for side in (old, new))
    if abs(new_calls - old_calls) >= LOOP_CALLS and old and new:
        return Reason.LOOP, name, _counted(old), _counted(new)
    both_allocate = all(any(operator.allocated for operator in side) for side in (old, new))
    if min(before, after) > NEGLIGIBLE * max(before, after) or (both_allocate and len(_names(cheaper)) == 1):
        return Reason.REPLACED, name, _listed(old), _listed(new)
    slowest = max(named(old + new), key=lambda operator: operator.seconds)
    if any(pair.base.key == slowest.key for pair in diff.same) or max(old_calls, new_calls) >= LOOP_CALLS:
        shared = sum(operator.calls for operator in named(pair.base for pair in diff.same + diff.altered))
        return Reason.CALLS, name, f"{shared + old_calls:.4g}", f"{shared + new_calls:.4g}"
    dominates = total_seconds(named(costlier)) >= max(before, after) / 2
    subject, shape = (name, _shapes(slowest.tensors[:1])) if dominates else (_listed(costlier), "")
    return (Reason.ADDED, subject, "", shape) if after >= before else (Reason.REMOVED, subject, shape, "")


def _kernels(same: list[Sides[OperatorStats]]) -> Iterator[Candidate]:
    """Yield a candidate per operator that both sides call alike. Its dispatch or its kernel's speed may differ."""
    by_name = defaultdict(list)
    for pair in same:
        by_name[pair.base.name].append(pair)
    for name, pairs in by_name.items():
        covered = _unzip(pairs)
        old, new = covered.map(_inner_names)
        removed = next((inner for inner in old if inner not in new), "")
        added = next((inner for inner in new if inner not in old), "")
        yield Candidate(Reason.DISPATCH if removed or added else Reason.KERNEL, name, removed, added, covered)


def _inner_names(operators: Operators) -> list[str]:
    ranked = sorted(operators, key=lambda operator: -operator.seconds)
    names = (name for operator in ranked for name in operator.inner if name != operator.name)
    return [name for name in names if not name.startswith(_BOOKKEEPING)]


def _names(operators: Operators) -> list[str]:
    """Return the operator names, slowest first. In a loop, `unbind` goes last, as the loop's body says more."""
    seconds: dict[str, float] = defaultdict(float)
    for operator in operators:
        seconds[operator.name] += operator.seconds
    looped = any(operator.calls >= LOOP_CALLS for operator in operators)
    return sorted(seconds, key=lambda name: (looped and name == "aten::unbind", -seconds[name]))


def _listed(operators: Operators) -> str:
    names = _names(operators)
    return ", ".join(names) if len(names) <= 3 else f"{names[0]}, {names[1]} and {len(names) - 2} more"


def _counted(operators: Operators) -> str:
    name = _names(operators)[0]
    calls = sum(math.ceil(operator.calls) for operator in operators if operator.name == name)
    return f"{calls} × {name}" if calls > 1 else _listed(operators)


def _shapes(tensors: list[TensorSpec]) -> str:
    return ", ".join(str(list(tensor.shape)) for tensor in tensors[:3])
