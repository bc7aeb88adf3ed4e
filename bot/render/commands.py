"""The commands that repeat a comparison."""

from bot.model.report import Case, Report, Verdict
from bot.render import wording
from bot.render.escape import shell_word
from bot.render.rows import worst_first


def reproduce(report: Report) -> str:
    """The command for the worst case. Empty if no case is worth running again."""
    cases = worst_first(
        case
        for case in report.cases
        if case.is_news or case.verdict is Verdict.INCONCLUSIVE or case.newly_failed or case.skip_blocks
    )
    return compare_command(report) + selector(cases[0]) if cases else ""


def selector(case: Case) -> str:
    return "" if case.is_file else f" -k {shell_word(case.name)}"


def compare_command(report: Report) -> str:
    """The command that repeats the comparison."""
    revisions = [report.base] if report.head.dirty else [report.base, report.head]
    words = ["bot", "compare", *(wording.commit(side.commit) for side in revisions), *report.arguments]
    return " ".join(map(shell_word, words))
