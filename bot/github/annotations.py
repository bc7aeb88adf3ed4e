"""Marks the source lines that a report blames, on the pull request's own diff."""

import difflib
from collections import defaultdict

from bot.github import commits, runner
from bot.model.report import Case, Report, Source, Verdict
from bot.render import why, wording
from bot.render.rows import row_of, worst_first

MAX_ANNOTATIONS = 10  # GitHub shows at most this many warnings from one step.


def annotate_sources(report: Report, shown: str) -> None:
    """Annotate the blamed lines. `shown` is the commit whose files the pull request displays."""
    blamed: dict[Source, list[Case]] = defaultdict(list)
    for case in worst_first(report.cases):
        causes = case.explanation.causes if case.explanation and case.verdict is not Verdict.SPEEDUP else ()
        if source := (causes[0].source if causes else None) or (case.kept.source if case.kept else None):
            blamed[source].append(case)
    for source in sorted(blamed, key=lambda source: not source.changed)[:MAX_ANNOTATIONS]:
        worst, *others = blamed[source]
        change = row_of(worst).change if worst.verdict is Verdict.REGRESSION else "using more memory"
        more = f" This line also accounts for {wording.count(len(others), 'other benchmark')}." if others else ""
        message = f"{worst.name} is {change}: {why.why(worst, most=1, places=False)}.{more}"
        runner.annotate("warning", message, (source.file, _line_in(shown, report.head.commit, source)))


def _line_in(shown: str, measured: str, source: Source) -> int:
    """The source line's number in commit `shown`.

    The measured test merge also contains the base branch's new lines, so its line numbers can differ.
    """
    merged, own = ((commits.read(commit, source.file, from_root=True) or b"") for commit in (measured, shown))
    blocks = difflib.SequenceMatcher(None, merged.splitlines(), own.splitlines()).get_matching_blocks()
    shifts = (start_shown - start for start, start_shown, size in blocks if start < source.line <= start + size)
    return source.line + next(shifts, 0)
