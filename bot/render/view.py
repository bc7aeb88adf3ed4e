"""The report sorted, counted and put into words, for every output format. No string here is escaped yet."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, structs

from bot.model import gate
from bot.model.report import Case, Report, Status, Verdict
from bot.render import conditions, wording
from bot.render.commands import reproduce
from bot.render.findings import findings, scope
from bot.render.headline import Worst, headline, new_and_old, outcome, worst
from bot.render.method import method_lines
from bot.render.rows import CaseRow, row_of, timing_row, tracked_row, worst_first
from bot.render.small_slowdowns import small_slowdowns

# The comment and the terminal list at most this many unmeasured code changes. The HTML and JSON list all of them.
MAX_UNMEASURED = 10


class Section(Struct, frozen=True):
    title: str
    rows: tuple[CaseRow, ...]
    total: int  # The number of rows before any were cut to fit a size limit.

    @property
    def omitted(self) -> int:
        return self.total - len(self.rows)


class Unmeasured(Struct, frozen=True):
    name: str
    place: str
    reason: str = ""


class ReportView(Struct, frozen=True):
    status: Status
    tone: Literal["good", "unmeasured", "caution", "bad"]
    headline: str
    outcome: str  # Says whether the change is blocked.
    worst: Worst | None
    obstacles: tuple[str, ...]
    sections: dict[str, Section]  # Ordered most important first.
    reproduce: str
    notes: tuple[str, ...]
    method: tuple[str, ...]
    unmeasured: tuple[Unmeasured, ...] = ()  # At most MAX_UNMEASURED.
    more_unmeasured: int = 0
    untouched: str = ""  # Says how many cases were not timed, if any.


def view(report: Report) -> ReportView:
    status = gate.status(report)
    doubts = status is Status.INCOMPLETE or any(case.difference or case.memory_grew for case in report.cases)
    untouched = sum(case.untouched for case in report.cases)
    return ReportView(
        status=status,
        tone="bad"
        if status is Status.BLOCKED
        else "caution"
        if doubts
        else "unmeasured"
        if report.unmeasured
        else "good",
        headline=headline(report),
        outcome=outcome(report),
        worst=worst(report),
        obstacles=tuple(gate.obstacles(report)),
        sections=_sections(report),
        reproduce=reproduce(report),
        notes=(*small_slowdowns(report), *conditions.not_timed(report.cases), *report.notes),
        method=method_lines(report),
        unmeasured=tuple(
            Unmeasured(code.name, f"{code.file}:{code.line}", code.reason or "this line never ran" * bool(code.cases))
            for code in report.unmeasured[:MAX_UNMEASURED]
        ),
        more_unmeasured=max(0, len(report.unmeasured) - MAX_UNMEASURED),
        untouched=f"{untouched:,} {'runs' if untouched == 1 else 'run'} nothing that changed" if untouched else "",
    )


def _sections(report: Report) -> dict[str, Section]:
    def rows(cases: Iterable[Case]) -> list[CaseRow]:
        return [row_of(case) for case in worst_first(cases)]

    def section(rows: list[CaseRow], words: str, noun: str = "") -> Section:
        counted = wording.count(len(rows), noun) if noun else f"{len(rows):,}"
        return Section(f"{counted} {words}".rstrip(), tuple(rows), len(rows))

    failures, broken = new_and_old(report.having(Verdict.FAILED))
    newly_skipped, always_skipped = new_and_old(report.having(Verdict.SKIPPED))
    edits = [(case.name, case.edit) for case in report.cases if case.edit]
    edits.sort(key=lambda named: -(named[1].ratio or 1))
    quiet = [case for case in report.having(Verdict.UNCHANGED) if not (case.is_news or case.untouched)]
    unchanged = sorted(
        rows(case for case in quiet if case.origin == "suite"), key=lambda row: not (row.marks or row.cause)
    )
    undecided = [case for case in report.having(Verdict.INCONCLUSIVE) if not case.is_news]
    derived = [case for case in quiet if case.derivation]
    derived_threshold = max((case.derivation.threshold for case in derived if case.derivation), default=0)
    leaders, alike = _grouped(report)
    return {
        "failures": section(rows(failures), "failed on head"),
        "changes": section(leaders, "changed"),
        "alike": section(alike, "more changed for the same reasons"),
        "inconclusive": section(rows(undecided), "inconclusive"),
        "edits": section(
            [timing_row(*edit) for edit in edits], "(what the edit did; never blocks)", "edited benchmark"
        ),
        "tracked": section(list(map(tracked_row, report.tracked)), "(not judged)", "tracked value"),
        "added": section(rows(report.having(Verdict.ADDED)), "", "new benchmark"),
        "removed": section(rows(report.having(Verdict.REMOVED)), "removed"),
        "broken": section(rows(broken), "broken on both sides"),
        "skipped": section(rows(newly_skipped) + rows(always_skipped), "skipped"),
        "unchanged": section(unchanged, f"unchanged within {wording.percent(report.method.threshold)}"),
        "derived": section(rows(derived), f"made from tests, unchanged within {wording.percent(derived_threshold)}"),
        "imports": section(
            rows(case for case in quiet if case.origin == "import"), "about as fast as before", "import"
        ),
    }


def _grouped(report: Report) -> tuple[list[CaseRow], list[CaseRow]]:
    """Split the changed rows into two lists: lone cases and each finding's worst row, then the findings' other rows."""
    finding_of = {name: finding for finding in findings(report) for name in finding.cases}
    groups: dict[str | int, list[CaseRow]] = defaultdict(list)
    for position, case in enumerate(worst_first(case for case in report.cases if case.is_news)):
        row, finding = row_of(case), finding_of.get(case.name)
        group = groups[finding.cases[0] if finding else position]  # A case outside any finding is a group by itself.
        leader = (group[0] if group else row).name
        group.append(structs.replace(row, finding=scope(finding), leader=leader) if finding else row)
    return [group[0] for group in groups.values()], [row for group in groups.values() for row in group[1:]]
