"""The fallback for `--baseline` when the baseline's commit is missing: compare head's times with stored times."""

import math
from collections.abc import Iterator
from statistics import fmean, median_low, stdev

from msgspec.structs import replace
lazy from scipy.special import stdtr, stdtrit

from bot.history.conditions import main_condition, own_seconds
from bot.history.format import FINGERPRINT_LENGTH, Baseline, ratio
from bot.history.history import History
from bot.model.notices import Topic, note, problem
from bot.model.report import Case, Environment, Method, Report, Revision, Verdict
from bot.render import wording
from bot.stats.verdicts import MARGIN

FEWEST_RUNS = 5  # The fewest stored runs needed to estimate how much a case's time varies from one CI job to the next.
# The smallest relative spread to assume. Stored values are rounded to about 0.1%, so a smaller one would not be real.
LEAST_SPREAD = 0.001


def judge_by_stored_times(head_only: Report, history: History, threads: tuple[int, ...]) -> Report:
    """Judge the times in `head_only`.

    A case with too little usable history gets no row, and is reported as a problem.
    """
    baseline = history.last
    gone = f"The baseline {baseline.commit[:7]} is not in this clone, so it could not be measured again."
    report = replace(head_only, base=Revision(baseline.commit, "baseline", environment=baseline.environment), cases=())
    if differences := "; ".join(_differences(baseline, head_only.head.environment, threads)):
        text = f"{gone} Its stored times do not apply here: {differences}."
        return replace(report, notices=(problem(Topic.BASELINE, text),))

    # An import's stored time comes from a quick check, which is too rough for a verdict.
    imports = [case.name for case in head_only.cases if case.origin == "import"]
    head_only = replace(head_only, cases=tuple(case for case in head_only.cases if case.origin != "import"))
    rows = baseline.rows()
    judged = [
        _judge(case, history, head_only) if case.name in rows and own_seconds(case) else _unjudged(case, history)
        for case in head_only.cases
        if not case.dropped
    ]
    sizes = sorted((case.ratio for case in judged if isinstance(case, Case) and case.ratio), key=_size)
    if sizes and median_low(map(_size, sizes)) >= math.log1p(head_only.method.threshold):
        shift = wording.change(sizes[(len(sizes) - 1) // 2], None)[0]
        text = f"{gone} Most benchmarks are far from their stored times (about {shift}), as on another machine."
        return replace(report, notices=(problem(Topic.BASELINE, text),))

    cases = [case for case in judged if isinstance(case, Case) and case.verdict is not Verdict.INCONCLUSIVE]
    doubts = [case if isinstance(case, str) else _too_wide(case) for case in judged if case not in cases]
    notices = [notice for notice in head_only.notices if notice.is_problem]
    if doubts:
        number = wording.count(len(doubts), "benchmark")
        notices.append(problem(Topic.BASELINE, f"{gone} Stored times give no verdict for {number}: {doubts[0]}."))
    notices.append(note(Topic.BASELINE, f"{gone} Head was judged by stored times from the same environment."))
    unjudged = ", ".join([*imports, "first calls and other further conditions"])
    notices.append(note(Topic.BASELINE, f"Not judged, since that takes the baseline's commit: {unjudged}."))
    return replace(report, cases=tuple(cases), notices=tuple(notices))


def _size(ratio: float) -> float:
    return abs(math.log(ratio))


def _differences(baseline: Baseline, environment: Environment, threads: tuple[int, ...]) -> Iterator[str]:
    for field in Environment.__struct_fields__:
        if (then := getattr(baseline.environment, field)) != (now := getattr(environment, field)):
            yield f"{field} was {then or 'unknown'} and is {now or 'unknown'}"
    if not set(threads) <= set(baseline.threads):
        yield f"threads were {list(baseline.threads)} and are {list(threads)}"


def _unjudged(case: Case, history: History) -> Case | str:
    row = history.last.rows().get(case.name)
    if seconds := own_seconds(case):
        return Case(case.name, Verdict.ADDED, head_seconds=seconds, definition="head")
    if case.verdict is Verdict.INCONCLUSIVE:
        return f"the budget ended before {case.name} was timed"
    ran_before = bool(row and row.nanoseconds)
    skip_blocks = ran_before and case.verdict is Verdict.SKIPPED
    return replace(case, same_on_base=case.same_on_base and not ran_before, skip_blocks=skip_blocks)


def _too_wide(case: Case) -> str:
    assert case.interval
    width = math.sqrt(case.interval[1] / case.interval[0]) - 1
    return f"{case.name} varies by ±{width:.1%} from one stored run to the next"


def _judge(case: Case, history: History, head_only: Report) -> Case | str:
    """Judge the case against a time predicted from its stored runs, or return the reason why that is impossible."""
    points = history.points(case.name)
    fingerprint = case.fingerprint[:FINGERPRINT_LENGTH]
    if points[-1].row.fingerprint != fingerprint:
        return f"{case.name} has been edited"
    # Divide each stored time by the case's total measured change up to that baseline.
    # This cancels real changes in the code, and leaves only the noise between CI jobs.
    runs = [
        math.log(point.row.seconds / ratio(point.row.since_first))
        for point in points
        if point.row.seconds
        and not point.row.marks.untouched
        and point.row.fingerprint == fingerprint
        and point.row.marks.condition is main_condition(case)
        and point.baseline.environment == head_only.head.environment
    ]
    if len(runs) < FEWEST_RUNS:
        return f"{case.name} has {wording.count(len(runs), 'stored run')} here, and its spread takes {FEWEST_RUNS}"
    expected = math.exp(fmean(runs)) * ratio(points[-1].row.since_first)
    # The standard error of a prediction interval for one new run (Hahn and Meeker, Statistical Intervals, 1991).
    error = max(stdev(runs), LEAST_SPREAD) * math.sqrt(1 + 1 / len(runs))
    return _verdict(case, expected, error, len(runs) - 1, head_only.method, len(head_only.cases))


def _verdict(case: Case, expected: float, error: float, degrees: int, method: Method, suite_size: int) -> Case:
    seconds = own_seconds(case) or expected
    change, threshold = math.log(seconds / expected), math.log1p(method.threshold)
    half_width = error * float(stdtrit(degrees, 1 - method.false_pass_rate))
    p = min(1.0, 2 * float(stdtr(degrees, (MARGIN * threshold - abs(change)) / error)))
    if abs(change) >= threshold and p <= method.false_alarm_rate / suite_size:
        verdict = Verdict.REGRESSION if change > 0 else Verdict.SPEEDUP
    else:
        verdict = Verdict.UNCHANGED if abs(change) + half_width < threshold else Verdict.INCONCLUSIVE
    return Case(
        case.name,
        verdict,
        ratio=math.exp(change),
        interval=(math.exp(change - half_width), math.exp(change + half_width)),
        p_value=p,
        base_seconds=expected,
        head_seconds=seconds,
        family=case.family,
        parameters=case.parameters,
        fingerprint=case.fingerprint,
    )
