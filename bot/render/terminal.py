"""The report as a table in the terminal.

Lines are never wrapped or cropped here. A name must stay whole for `-k`, and a wrapped line could start with "::".
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import structs
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from bot.model.report import Report, Verdict
from bot.render.escape import plain, plain_lines
from bot.render.rows import CaseRow
from bot.render.view import ReportView, Section, view

_HEADER = CaseRow("Benchmark", Verdict.UNCHANGED, "Base", "Head", "Change", "")
_HEADLINE_STYLES = {"good": "bold green", "unmeasured": "bold", "bad": "bold red", "caution": "bold yellow"}
_CHANGE_STYLES = {Verdict.REGRESSION: "yellow", Verdict.SPEEDUP: "bold green"}
# The name column's greatest width. A longer name misaligns its own row instead of widening the whole table.
_ALIGNED_NAME = 72
# Each section shows at most this many skipped cases and this many tracebacks. More would bury the verdict.
_MAX_LISTED = 10
_MAX_ALIKE = 5  # The most rows to list under the first row of a finding.


def show(report: Report, console: Console) -> None:
    blocks = (Text("\n").join(lines) for lines in _blocks(view(report)) if lines)
    console.print(Text("\n\n").join(blocks), soft_wrap=True)


def _blocks(shown: ReportView) -> Iterator[list[Text]]:
    yield [Text(shown.headline, _HEADLINE_STYLES[shown.tone]), Text(f"{shown.outcome} (exit status {shown.status})")]
    yield [Text(line, "yellow") for obstacle in shown.obstacles for line in plain_lines(obstacle)]
    for key, section in shown.sections.items():
        if key == "changes" and section.total:
            yield list(_changes(section, shown.sections["alike"]))
        elif key != "alike" and section.total:
            yield list(_section(key, section))
    if shown.untouched:
        yield [Text(shown.untouched, "bold")]
    yield list(_unmeasured(shown))
    yield [Text(line) for note in shown.notes for line in plain_lines(f"Note: {note}")]
    if shown.reproduce:
        yield [Text.assemble(("Reproduce: ", "dim"), plain(shown.reproduce))]


def _unmeasured(shown: ReportView) -> Iterator[Text]:
    if shown.unmeasured:
        yield Text("Not measured", "bold")
    for code in shown.unmeasured:
        reason = code.reason and f": {plain(code.reason)}"
        yield Text.assemble(f"  {plain(code.name)} ", (f"({plain(code.place)}){reason}", "dim"))
    if shown.more_unmeasured:
        yield Text(f"  and {shown.more_unmeasured:,} more", "dim")


def _changes(leaders: Section, alike: Section) -> Iterator[Text]:
    """The table of changes. Each finding's first row gives the cause, and its other rows are indented below."""
    members = defaultdict(list)
    for row in alike.rows:
        members[row.leader].append(structs.replace(row, name=f"  {row.name}", why=""))
    rows = [_HEADER]
    for leader in leaders.rows:
        others = members.pop(leader.name, [])
        rows += [leader, *others[:_MAX_ALIKE]]
        if left_out := len(others[_MAX_ALIKE:]):
            rows.append(CaseRow(f"  and {left_out:,} more", leader.verdict, "", "", "", ""))
    return _table(rows)


def _section(key: str, section: Section) -> Iterator[Text]:
    yield Text(section.title, "bold red" if key == "failures" else "bold")
    if key in ("unchanged", "imports"):
        yield from _table([row for row in section.rows if row.marks or row.cause])
    elif key == "skipped":
        yield from _table(section.rows[:_MAX_LISTED])
        if section.total > _MAX_LISTED:
            yield Text(f"  and {section.total - _MAX_LISTED:,} more", "dim")
    else:
        yield from _table(section.rows)


def _table(rows: Sequence[CaseRow]) -> Iterator[Text]:
    names = [plain(row.name) for row in rows]
    name_width = max((width for width in map(cell_len, names) if width <= _ALIGNED_NAME), default=0)
    base_width = max((len(row.base) for row in rows), default=0)
    head_width = max((len(row.head) for row in rows), default=0)
    outputs: set[str] = set()
    for name, row in zip(names, rows, strict=True):
        cells = (name + " " * (name_width - cell_len(name)), row.base.rjust(base_width), row.head.rjust(head_width))
        line = Text("  " + "  ".join(filter(None, cells)), "bold" if row is _HEADER else "")
        if row.change:
            style = _CHANGE_STYLES[row.verdict] if row.emphasised else ""
            line.append(f"  {row.change}", "bold red" if row.blocks else style)
        if row.interval:
            line.append(f" {row.interval}", "dim")
        if row.remarks:
            line.append(f"  {plain(row.remarks)}", "red" if row.verdict is Verdict.FAILED else "cyan")
        line.rstrip()
        yield line
        yield from _reasons(row)
        if row.output and row.output not in outputs and len(outputs) < _MAX_LISTED:
            outputs.add(row.output)
            yield from (Text(f"    | {text}".rstrip(), "dim") for text in plain_lines(row.output))


def _reasons(row: CaseRow) -> Iterator[Text]:
    if row.warning:
        yield Text(f"      {plain(row.warning)}", "bold yellow")
    if row.why:
        yield Text.assemble(("      Why: ", "dim"), plain(row.why))
    if row.why and row.finding:
        yield Text.assemble(("      Holds for ", "dim"), plain(row.finding), (":", "dim"))
