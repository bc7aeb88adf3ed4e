"""One difference between the sides, with the marks that show whether a case runs it."""

from dataclasses import dataclass

from bot.model.report import ChangeKind
from bot.model.sides import Side, Sides
from bot.worker.protocol.reach import Mark

NO_MARKS: Sides[frozenset[Mark]] = Sides(frozenset(), frozenset())


@dataclass(frozen=True)
class Evidence:
    """A part of a change. It was measured if a timed case ran any of these marks."""

    side: Side
    marks: frozenset[Mark]
    line: int  # The part's line number in head's file.
    lines: range = range(0)  # The lines that the part takes up in its own side's file. Empty for a whole file.


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    name: str
    file: str
    line: int = 1
    triggers: Sides[frozenset[Mark]] = NO_MARKS  # A case that may run any of these marks has to be timed.
    evidence: tuple[Evidence, ...] = ()
    # Whether the report lists this change as measured or unmeasured. False for tests, scripts and removed functions.
    listed: bool = True
    # True if the change could affect a case that runs none of the marks. For example, native code may read a changed
    # data file without our seeing it.
    affects_all: bool = False

    def marks(self, side: Side) -> frozenset[Mark]:
        return self.triggers[side].union(*(part.marks for part in self.evidence if part.side is side))
