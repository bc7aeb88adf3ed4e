"""What blocks a change, and what keeps a run from passing."""

import math
from collections.abc import Sequence

from bot.model.report import COMPARED, Case, Condition, Report, Status, Verdict


def status(report: Report) -> Status:
    if any(map(blocks, report.cases)) or unmeasured_blocks(report):
        return Status.BLOCKED
    return Status.INCOMPLETE if obstacles(report) else Status.PASSED


def unmeasured_blocks(report: Report) -> bool:
    """One shard cannot block for unmeasured code, which another shard may have run."""
    return report.unmeasured_blocks and bool(report.unmeasured) and (report.shard is None or report.shard.count == 1)


def blocks(case: Case) -> bool:
    return (
        too_slow(case)
        or case.newly_failed
        or case.skip_blocks
        or too_much_memory(case)
        or (case.counts_block and not case.accepted)
    )


def too_slow(case: Case) -> bool:
    """Whether the case regressed by more than a maintainer accepted."""
    unaccepted = case.accepted is None or case.ratio is None or case.ratio > case.accepted.up_to
    return case.verdict is Verdict.REGRESSION and unaccepted and not case.negligible


def too_much_memory(case: Case) -> bool:
    """Whether the case's memory growth blocks, and exceeds any accepted limits."""
    if not (case.memory_blocks and case.accepted):
        return case.memory_blocks
    peak, kept = case.memory.head if case.memory and case.memory.grew else 0, case.kept.head if case.kept else 0
    limits = (peak, case.accepted.peak), (kept, case.accepted.kept)
    return any(limit is not None and size > limit for size, limit in limits)


def obstacles(report: Report) -> list[str]:
    """The reasons why the report cannot pass, even if no case blocks."""
    found = list(report.problems)
    undecided = report.having(Verdict.INCONCLUSIVE)
    if cut_short := [case for case in undecided if case.cause]:
        found.append(f"Could not finish {_names(cut_short)}. {cut_short[0].cause}")
    if unmeasured := [case for case in undecided if case.interval is None and not case.cause]:
        found.append(f"The budget ended before {_names(unmeasured)} had enough pairs. Raise --budget.")
    if slower := [case for case in undecided if case.interval and (case.ratio or 1) >= 1 + _threshold(case, report)]:
        found.append(f"Measuring stopped while {_names(slower)} looked slower.")
    # If the report has benchmarks, at least one of them must have been compared. A compared import is not enough.
    asked_for = [case for case in report.cases if case.origin != "import"] or report.cases
    if not (found or report.no_code_changed) and not any(case.verdict in COMPARED for case in asked_for):
        found.append("Nothing was compared: no benchmark ran on both sides.")
    return found


def _threshold(case: Case, report: Report) -> float:
    if case.condition is Condition.DEFAULT_ALLOCATOR or case.negligible:
        # Timings with the default allocator depend on earlier allocations, so they may never reach a verdict. An
        # infinite threshold keeps such a case from making the run incomplete.
        return math.inf
    return (case.measurement or case.derivation or report.method).threshold


def _names(cases: Sequence[Case]) -> str:
    first, *rest = cases
    return f"{first.name} and {len(rest)} more" if rest else first.name
