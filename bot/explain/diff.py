"""Matches the operators of base's profile with those of head's."""

from collections import defaultdict
from dataclasses import dataclass, replace

from bot.explain.lines import LinePicker
from bot.model.report import Operator, Usage
from bot.model.sides import Side, Sides
from bot.worker.protocol.probes import OperatorStats, Profile

MAX_ROWS = 30  # The maximum rows in a case's operator table, which keeps the report small.


@dataclass(frozen=True)
class Diff:
    same: list[Sides[OperatorStats]]  # The calls that both sides make.
    altered: list[Sides[OperatorStats]]  # Operators that both sides call equally often, but with different inputs.
    unmatched: Sides[list[OperatorStats]]  # The calls that only one side makes.


def line_up(profiles: Sides[Profile]) -> Diff:
    diff = Diff([], [], Sides([], []))
    surplus: Sides[dict[str, list[OperatorStats]]] = Sides(defaultdict(list), defaultdict(list))
    for pair in _by_key(profiles):
        shared = min(operator.calls if operator else 0 for operator in pair)
        if pair.base and pair.head:
            diff.same.append(Sides(_scaled(pair.base, shared), _scaled(pair.head, shared)))
        for side in Side:
            if (operator := pair[side]) and operator.calls > shared:
                surplus[side][operator.name].append(_scaled(operator, operator.calls - shared))
    for name in surplus.base | surplus.head:
        old, new = surplus.base[name], surplus.head[name]
        if [operator.calls for operator in old] == [operator.calls for operator in new]:
            diff.altered.extend(map(Sides, old, new, strict=False))
        else:
            diff.unmatched.base.extend(old)
            diff.unmatched.head.extend(new)
    return diff


def table(profiles: Sides[Profile], lines: LinePicker) -> tuple[tuple[Operator, ...], int]:
    """Return rows for the operators whose time differs most, and the number of rows omitted."""
    ranked = sorted(_by_key(profiles), key=time_gap, reverse=True)
    rows = (
        Operator(
            row.name, ", ".join(map(str, row.inputs)), _usage(old), _usage(new), lines.best(new.stacks if new else ())
        )
        for old, new in ranked[:MAX_ROWS]
        if (row := new or old)
    )
    return tuple(rows), len(ranked[MAX_ROWS:])


def time_gap(pair: Sides[OperatorStats | None]) -> float:
    old, new = (operator.seconds if operator else 0 for operator in pair)
    return abs(new - old)


def _by_key(profiles: Sides[Profile]) -> list[Sides[OperatorStats | None]]:
    old, new = ({operator.key: operator for operator in profile.operators} for profile in profiles)
    return [Sides(old.get(key), new.get(key)) for key in old | new]


def _scaled(operator: OperatorStats, calls: float) -> OperatorStats:
    share = calls / operator.calls
    return replace(operator, calls=calls, seconds=operator.seconds * share, allocated=round(operator.allocated * share))


def _usage(stats: OperatorStats | None) -> Usage | None:
    return Usage(stats.calls, stats.seconds, stats.self_seconds, stats.flops, stats.allocated) if stats else None
