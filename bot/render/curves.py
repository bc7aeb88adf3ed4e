"""Time against size, for the page: along a grown case's trials, and along a family's numeric parameters."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from bot.model.report import Case

MAX_PARAMETERS = 3  # The most parameters of one case to plot its time against.
_SIZE = re.compile(r"[\[(]?[0-9]{1,12}([,x] ?[0-9]{1,12}){0,9},?[\])]?")  # Such as 64, (8, 3) or 224x224.


class Point(Struct, frozen=True):
    size: str
    base: float  # Seconds.
    head: float


class Curve(Struct, frozen=True):
    title: str
    points: list[Point]


class Curves(NamedTuple):
    curves: list[Curve]
    by_case: dict[str, list[int]]  # Indexes into `curves`, since a family's cases share theirs.


def curves(cases: Sequence[Case]) -> Curves:
    found = Curves([], {})
    for curve, members in (*_of_trials(cases), *_of_families(cases)):
        if len(curve.points) > 1:
            for case in members:
                found.by_case.setdefault(case.name, []).append(len(found.curves))
            found.curves.append(curve)
    return found


def _of_trials(cases: Sequence[Case]) -> Iterator[tuple[Curve, list[Case]]]:
    for case in cases:
        if case.derivation:
            trials = (trial for trial in case.derivation.sizes if trial.base_seconds and trial.head_seconds)
            points = [Point(trial.size, trial.base_seconds, trial.head_seconds) for trial in trials]
            yield Curve("Rough times as the test's input grew", points), [case]


def _of_families(cases: Sequence[Case]) -> Iterator[tuple[Curve, list[Case]]]:
    """A curve joins cases that differ in one parameter only, and whose times come from the same condition."""
    groups: dict[tuple[str, Hashable], list[tuple[Point, Case]]] = defaultdict(list)
    for case in cases:
        if case.family and case.base_seconds and case.head_seconds:
            sizes = [(name, size) for name, size in case.parameters.items() if _SIZE.fullmatch(size)]
            for name, size in sizes[:MAX_PARAMETERS]:
                rest = case.family, case.condition, frozenset(case.parameters.items() - {(name, size)})
                groups[name, rest].append((Point(size, case.base_seconds, case.head_seconds), case))
    for (name, _), members in groups.items():
        points = sorted((point for point, _ in members), key=_elements)
        yield Curve(f"Time against {name}", points), [case for _, case in members]


def _elements(point: Point) -> int:
    return math.prod(map(int, re.findall("[0-9]+", point.size)))
