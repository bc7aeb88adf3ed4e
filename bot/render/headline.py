"""What a reader sees first: the counts, whether the change is blocked, and the worst case."""

from collections.abc import Iterable

from msgspec import Struct

from bot.model import gate
from bot.model.report import COMPARED, FLAGGED, Case, ChangedCode, ChangeKind, Report, Status, Verdict
from bot.render import why, wording
from bot.render.rows import worst_first
from bot.render.small_slowdowns import small_slowdowns

_OUTCOMES = {Status.PASSED: "Passed", Status.BLOCKED: "Blocked", Status.INCOMPLETE: "Not passed"}


class Worst(Struct, frozen=True):
    name: str
    harm: str  # Completes a sentence that starts with the name, such as "is 31% slower".
    place: str  # The line to look at, if one is known.


def headline(report: Report) -> str:
    """The verdict in one line. It holds counts and no names, so it needs no escaping."""
    if report.no_code_changed:
        return "No code changed"
    failures, broken = new_and_old(report.having(Verdict.FAILED))
    regressions = report.having(Verdict.REGRESSION)
    blocking = sum(gate.too_slow(case) for case in regressions)
    negligible = sum(case.negligible for case in regressions)
    skips = sum(case.skip_blocks for case in report.cases)
    undecided = len(report.having(Verdict.INCONCLUSIVE))
    found = {
        "failure": len(failures),
        "newly skipped benchmark": skips,
        "regression": blocking,
        "accepted regression": len(regressions) - blocking - negligible,
        "negligible slowdown": negligible,
        "changed result": sum(case.difference is not None for case in report.cases),
        "memory increase": sum(case.memory_grew and case.verdict is not Verdict.REGRESSION for case in report.cases),
        "GPU count change": sum(case.counts_moved and case.verdict not in FLAGGED for case in report.cases),
        "speedup": sum(case.difference is None for case in report.having(Verdict.SPEEDUP)),
    }
    asides = {
        "inconclusive": undecided,
        "removed": len(report.having(Verdict.REMOVED)),
        "dropped from the suite": sum(case.dropped for case in report.having(*COMPARED)),
        "newly skipped": len(new_and_old(report.having(Verdict.SKIPPED))[0]) - skips,
        "broken on both sides": len(broken),
    }
    news = ", ".join(wording.count(number, noun) for noun, number in found.items() if number)
    judged = len(report.having(*COMPARED)) + len(failures) + skips
    among = f"in {wording.count(judged, 'benchmark')}"
    if gate.status(report) is not Status.INCOMPLETE:
        doubts = undecided or report.unmeasured or small_slowdowns(report)
        verdict = f"{news or ('No regression found' if doubts else 'No change')} {among}"
    elif judged:
        verdict = f"Could not compare fully: {news or 'no verdict'} {among}"
    else:
        verdict = "Could not compare"
    aside = ", ".join(f"{number:,} {words}" for words, number in asides.items() if number)
    return "; ".join(filter(None, (verdict, _measured(report), aside)))


def functions_measured(changes: Iterable[ChangedCode]) -> str:
    """Empty if no function changed."""
    measured = [code.measured for code in changes if code.kind is ChangeKind.FUNCTION]
    return f"{sum(measured):,} of {len(measured):,} changed functions measured" if measured else ""


def _measured(report: Report) -> str:
    functions = functions_measured(report.changed_code)
    others = sum(code.kind is not ChangeKind.FUNCTION for code in report.unmeasured)
    rest = f"{wording.count(others, 'other change' if functions else 'change')} not measured" if others else ""
    return ", ".join(filter(None, (functions, rest)))


def outcome(report: Report) -> str:
    if gate.unmeasured_blocks(report) and not any(map(gate.blocks, report.cases)):
        return "Blocked, as changed code was not measured"
    return _OUTCOMES[gate.status(report)]


def worst(report: Report) -> Worst | None:
    case = next(filter(harm, worst_first(report.cases)), None)
    return Worst(case.name, harm(case), why.place(why.blamed_line(case))) if case else None


def harm(case: Case) -> str:
    """What got worse, or nothing. If several things did, one that blocks is preferred."""
    found = [
        (case.newly_failed, True, "fails on head"),
        (case.skip_blocks, True, "is skipped on head"),
        (case.verdict is Verdict.REGRESSION, gate.too_slow(case), f"is {wording.change(case.ratio, None)[0]}"),
        (case.memory_grew, gate.too_much_memory(case), "uses more memory"),
        (
            case.counts_block or bool(case.counts and case.counts.new_synchronisations),
            case.counts_block,
            "asks more of a GPU",
        ),
        (case.difference is not None, False, "gives a different result"),
    ]
    harms = [(blocks, words) for holds, blocks, words in found if holds]
    return max(harms, key=lambda harm: harm[0])[1] if harms else ""


def new_and_old(cases: list[Case]) -> tuple[list[Case], list[Case]]:
    """The cases that failed or were skipped only on head, and the cases that did so on base too."""
    return [case for case in cases if not case.same_on_base], [case for case in cases if case.same_on_base]
