"""The output of `bot scan`, for the terminal and as a page."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from bot.model import gate
from bot.model.report import Status, Verdict
from bot.model.scan import Scan, ScannedCommit
from bot.render import wording
from bot.render.escape import plain
from bot.render.headline import functions_measured
from bot.render.html import TONES, render_page
from bot.render.rows import CaseRow, row_of, worst_first


class CommitView(NamedTuple):
    title: str
    rows: list[CaseRow]
    problem: str


def scan_lines(scan: Scan) -> Iterator[str]:
    yield _headline(scan)
    for commit in _worst_first(scan):
        yield from ("", plain(commit.title))
        for row in commit.rows:
            yield plain("  " + "  ".join(filter(None, (row.name, row.change, row.interval, row.remarks))))
            yield from [plain(f"      Why: {row.why}")] * bool(row.why)
        yield from [plain(f"  {commit.problem}")] * bool(commit.problem)


def scan_page(scan: Scan) -> str:
    return render_page("scan.html.j2", headline=_headline(scan), tone=TONES[scan.status], commits=_worst_first(scan))


def _headline(scan: Scan) -> str:
    slower = sum(commit.status is Status.BLOCKED for commit in scan.commits)
    faster = sum(any(case.verdict is Verdict.SPEEDUP for case in commit.changed) for commit in scan.commits)
    incomplete = sum(commit.status is Status.INCOMPLETE for commit in scan.commits)
    parts = [
        f"Of {wording.count(len(scan.commits), 'commit')}, {slower:,} would block and {faster:,} made something faster"
    ]
    if functions := functions_measured(code for commit in scan.commits for code in commit.changed_code):
        parts.append(functions)
    if incomplete:
        parts.append(f"{incomplete:,} could not be compared fully")
    if left := scan.total - len(scan.commits):
        parts.append(f"stopped with {left:,} to go, so run the same command to go on")
    return "; ".join(parts)


def _worst_first(scan: Scan) -> list[CommitView]:
    def rank(commit: ScannedCommit) -> tuple[bool, bool, float]:
        # A new failure has no ratio, and comes before any slowdown.
        blocking = [case.ratio or math.inf for case in commit.changed if gate.blocks(case)]
        sizes = blocking or [abs(math.log(case.ratio or 1)) for case in commit.changed]
        return not blocking, not commit.changed, -max(sizes, default=0)

    return [
        CommitView(
            f"{commit.commit[:7]}  {commit.subject}",
            list(map(row_of, worst_first(commit.changed))),
            _first_and_last_line(commit.problem or ""),
        )
        for commit in sorted(scan.commits, key=rank)
        if commit.changed or commit.problem
    ]


def _first_and_last_line(problem: str) -> str:
    """A problem may end with a log, whose last line usually names the cause."""
    lines = problem.strip().splitlines()
    return " ".join(lines[:1] + lines[1:][-1:])
