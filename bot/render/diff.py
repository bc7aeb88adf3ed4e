"""The report's diff for the page: each changed line with whether it was measured, and what it costs."""

from collections import defaultdict
from typing import Literal, NamedTuple

from bot.model import gate
from bot.model.report import FLAGGED, Case, ChangedCode, DiffLine, Report, Verdict
from bot.render import why, wording
from bot.render.headline import harm
from bot.render.rows import row_of, worst_first

MAX_COSTS = 3  # The most benchmarks to name beside one line.
_EDITS = {"+": "added", "-": "deleted", " ": ""}

State = Literal["measured", "unmeasured", ""]


class Cost(NamedTuple):
    text: str
    colour: str


class Line(NamedTuple):
    sign: str
    number: int
    text: str
    edit: str
    state: State
    costs: list[Cost]
    anchor: str  # For links to the line. Empty for a line that head removed.


class File(NamedTuple):
    name: str
    hunks: list[list[Line]]
    omitted: int


def annotated_diff(report: Report) -> list[File]:
    """The files with a blamed line come first, then those with code that was not measured."""
    blamed, changes = defaultdict(list), defaultdict(list)
    for case in worst_first(case for case in report.cases if case.is_news or case.newly_failed):
        if source := why.blamed_line(case):
            blamed[source.file, source.line].append(case)
    for code in report.changed_code:
        changes[code.file].append(code)

    def annotate(index: int, file: str, line: DiffLine) -> Line:
        on_head = line.sign != "-"
        costs = _costs(blamed.get((file, line.number), [])) if on_head else []
        anchor = f"file{index}-line{line.number}" if on_head else ""
        return Line(line.sign, line.number, line.text, _EDITS[line.sign], _state(line, changes[file]), costs, anchor)

    with_blame = {file for file, _ in blamed}
    diffs = sorted(
        report.diff, key=lambda diff: (diff.file not in with_blame, all(code.measured for code in changes[diff.file]))
    )
    return [
        File(diff.file, [[annotate(index, diff.file, line) for line in hunk] for hunk in diff.hunks], diff.omitted)
        for index, diff in enumerate(diffs)
    ]


def _state(line: DiffLine, changes: list[ChangedCode]) -> State:
    measured = [
        statement.measured
        for code in changes
        for statement in code.statements
        if statement.first <= line.number <= statement.last and statement.removed == (line.sign == "-")
    ]
    return "" if not measured else "measured" if all(measured) else "unmeasured"


def _costs(cases: list[Case]) -> list[Cost]:
    costs = [Cost(_cost(case), _colour(case)) for case in cases[:MAX_COSTS]]
    if others := cases[MAX_COSTS:]:
        costs.append(Cost(f"and {wording.count(len(others), 'more benchmark')}", "dim"))
    return costs


def _cost(case: Case) -> str:
    row = row_of(case)
    time = f"{row.change}, {row.base} → {row.head}" if case.verdict in FLAGGED else ""
    besides = why.why(case, most=0, places=False)  # Memory and counts, without the causes.
    return f"{case.name}: {'; '.join(filter(None, (time, besides))) or harm(case)}"


def _colour(case: Case) -> str:
    if gate.blocks(case):
        return "regression"
    return "speedup" if case.verdict is Verdict.SPEEDUP and not harm(case) else "warning"
