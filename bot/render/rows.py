"""One case as a row of a table, and the order of such rows."""

import math
from collections.abc import Iterable

from msgspec import Struct, structs

from bot.model import gate
from bot.model.report import FLAGGED, Case, Edit, Tracked, Verdict
from bot.render import conditions, derivation, why, wording

_OUTPUT_LINES = 40  # Lines shown of a case's output: enough for a typical traceback.
_OUTPUT_WIDTH = 300  # Characters shown of each line, so that a printed tensor does not fill the comment.
HISTORY_LENGTH = 20  # How many baselines a case's sparkline shows. It has to fit in a table cell.


class CaseRow(Struct, frozen=True):
    """One case in a table. Projects' comment templates read these fields by name."""

    name: str
    verdict: Verdict
    base: str
    head: str
    change: str
    interval: str
    blocks: bool = False
    marks: tuple[str, ...] = ()
    cause: str = ""
    output: str = ""
    why: str = ""
    warning: str = ""  # Says how the values that the case computes differ between base and head, if they do.
    finding: str = ""  # Describes the group of cases that changed for the same reason, if there is a group.
    leader: str = ""  # The name of that group's first row, under which the others are listed.
    size: str = ""  # The size at which a case from a unit test was timed.

    @property
    def remarks(self) -> str:
        """The cause, the size and the marks, for outputs that give them one line."""
        marks = "; ".join(self.marks)
        return "; ".join(filter(None, (self.cause, f"on {self.size}, {marks}" if self.size else marks)))

    @property
    def emphasised(self) -> bool:
        """Regressions and speedups stand out, except a speedup that changed the result."""
        return self.verdict is Verdict.REGRESSION or (self.verdict is Verdict.SPEEDUP and not self.warning)


def worst_first(cases: Iterable[Case]) -> list[Case]:
    """Failures, other blocking cases, changed results, slowdowns and speedups. In each, the largest change is first."""

    def rank(case: Case) -> tuple[float, ...]:
        ratio, blocks = case.ratio or 1, gate.blocks(case)
        faster = ratio < 1 and case.verdict is not Verdict.UNCHANGED
        return not case.newly_failed, not blocks, blocks or case.difference is None, faster, -abs(math.log(ratio))

    return sorted(cases, key=rank)


def timing_row(name: str, result: Case | Edit) -> CaseRow:
    describe = wording.change if result.verdict in FLAGGED else wording.signed_change
    change, interval = describe(result.ratio, result.interval)
    if not change and result.verdict is Verdict.INCONCLUSIVE:
        change = "not measured"
    elif not change and isinstance(result, Edit):
        change = result.verdict.value
    base, head = wording.time(result.base_seconds), wording.time(result.head_seconds)
    return CaseRow(name, result.verdict, base, head, change, interval)


def tracked_row(tracked: Tracked) -> CaseRow:
    base, head = ("none" if value is None else f"{value:,.6g}" for value in (tracked.base, tracked.head))
    return CaseRow(tracked.name, Verdict.UNCHANGED, base, head, "", "")


def row_of(case: Case) -> CaseRow:
    if case.untouched:
        return CaseRow(case.name, case.verdict, "", "", "runs nothing that changed", "", marks=tuple(_marks(case)))
    row = timing_row(case.name, case)
    # A figure would distract from news that is not about time. With no interval, it comes from too few pairs to trust.
    if case.verdict is Verdict.UNCHANGED and (case.is_news or not case.interval):
        row = structs.replace(row, change="unchanged", interval="")
    return structs.replace(
        row,
        size=derivation.size(case),
        blocks=gate.blocks(case),
        marks=tuple(_marks(case)),
        cause=case.cause or "",
        output=_abridged(case.output or ""),
        why=why.why(case),
        warning=why.result(case.difference),
    )


def _marks(case: Case) -> Iterable[str]:
    yield from derivation.marks(case)
    yield from conditions.marks(case)
    if case.accepted and case.verdict is Verdict.REGRESSION:
        consent = f"{wording.percent(case.accepted.up_to - 1)} that {case.accepted.by} accepted"
        yield f"{'more than' if gate.too_slow(case) else 'within'} the {consent}"
    if case.accepted and case.memory_blocks:
        by = case.accepted.by
        yield f"more memory than {by} accepted" if gate.too_much_memory(case) else f"its memory was accepted by {by}"
    if case.is_news and len(case.history) > 1:
        yield f"history {wording.sparkline(case.history[-HISTORY_LENGTH:])}"
    if case.renamed_from:
        yield f"renamed from {case.renamed_from}"
    if case.dropped and case.verdict is not Verdict.REMOVED:
        yield "dropped from the suite"
    if case.definition == "each":
        yield "each side ran its own definition"
    if case.verdict is Verdict.SKIPPED and not case.same_on_base:
        yield "ran on base; make it run, or drop it from the suite" if case.skip_blocks else "ran on base"


def _abridged(output: str) -> str:
    """Keep both ends of a long output, because the cause is at the end of a traceback but the start of a crash dump."""
    lines = output.strip("\r\n").splitlines()
    if (extra := len(lines) - _OUTPUT_LINES) > 1:
        half = _OUTPUT_LINES // 2
        lines[half:-half] = [f"... {extra:,} lines left out ..."]
    return "\n".join(line if len(line) <= _OUTPUT_WIDTH else line[:_OUTPUT_WIDTH] + "..." for line in lines)
