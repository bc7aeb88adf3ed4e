"""Notices when most of the suite is slower, although each benchmark is under the threshold.

Benchmarks share worker processes, so their noise is not independent, and a sign test across them would raise false
alarms. This counts only benchmarks whose own interval lies above no change. However the noise is shared, half of the
intervals are wrong at most twice as often as one is (Markov's inequality). `MARGIN` makes that rarer still.
"""

from statistics import median

from bot.model.report import COMPARED, Report, Verdict
from bot.render import wording

MIN_CASES = 5  # Fewer slowdowns than this say nothing about a suite.
# The typical benchmark must be slower by this share of the threshold. Even paired timings have a small bias.
MARGIN = 0.4


def small_slowdowns(report: Report) -> tuple[str, ...]:
    """One sentence, or none."""
    timed = [case for case in report.having(*COMPARED) if case.origin == "suite" and case.ratio]
    slower = [
        case for case in timed if case.verdict is not Verdict.REGRESSION and case.interval and case.interval[0] > 1
    ]
    if len(slower) < max(MIN_CASES, len(timed) / 2):
        return ()
    typical, threshold = median(case.ratio or 1 for case in timed), report.method.threshold
    if not MARGIN * threshold <= typical - 1 < threshold:
        return ()
    return (
        f"The suite as a whole is {wording.change(typical, None)[0]}: {len(slower):,} of {len(timed):,} timed "
        "benchmarks slowed down, each by too little to block.",
    )
