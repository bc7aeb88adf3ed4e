"""The functions for which cases have to be made, and the marks that show which of their lines a call runs."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bot.changes.change import Change
from bot.changes.syntax import UNPARSABLE, Function, Module
from bot.model.report import ChangeKind
from bot.model.sides import Side, Sides
from bot.worker.protocol.reach import Mark, file_of, statement_mark

MAX_READERS = 3  # A changed constant is measured through at most this many of the functions that read it.


@dataclass(frozen=True, eq=False)
class Goal:
    change: Change
    file: str
    name: str  # With its class, as in "Boxes.overlap".
    # All of the function's statements are marked. A changed condition may show only in a branch that did not change.
    statements: Sides[frozenset[Mark]]
    changed: Sides[frozenset[Mark]]


def find_goals(changes: Iterable[Change], roots: Sides[Path]) -> list[Goal]:
    functions = functools.cache(lambda file: roots.map(lambda root: _functions(root / file)))
    goals = []
    for change in changes:
        files = sorted({file_of(mark) for side in Side for mark in change.marks(side) if mark[-1].isdigit()})
        found = [goal for file in files for goal in _goals_in(change, file, functions(file))]
        goals += found if change.kind is ChangeKind.FUNCTION else found[:MAX_READERS]
    return goals


def marks_of(goals: Iterable[Goal], side: Side) -> frozenset[Mark]:
    return frozenset(mark for goal in goals for mark in goal.statements[side])


def _functions(path: Path) -> dict[tuple[str, int], Function]:
    try:
        return Module(path.read_bytes()).functions
    except (OSError, *UNPARSABLE):
        return {}


def _goals_in(change: Change, file: str, functions: Sides[dict[tuple[str, int], Function]]) -> Iterator[Goal]:
    def marks(function: Function | None, unless_in: Function | None = None) -> frozenset[Mark]:
        known = set(unless_in.text if unless_in else ())
        parts = (part for part in (function.statements if function else ()) if not (part.raises or part.text in known))
        return frozenset(statement_mark(file, *part.position) for part in parts)

    evidence = {mark for part in change.evidence if part.side is Side.HEAD for mark in part.marks}
    of_change = change.marks(Side.HEAD)
    for key, new in functions.head.items():
        old, statements = functions.base.get(key), marks(new)
        if statements.isdisjoint(of_change):
            continue
        changed = Sides(marks(old, unless_in=new), marks(new, unless_in=old) | (statements & evidence))
        yield Goal(change, file, key[0], Sides(marks(old), statements), changed)
