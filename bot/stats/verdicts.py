"""Judges a case from its pairs so far, within a budget for false alarms and a budget for false passes.

A case is tested at a fixed series of sample sizes, called looks, and each look spends a part of each budget. Error
spending is from Lan and DeMets (1983), "Discrete sequential boundaries for clinical trials", Biometrika 70, 659-663.
The parts of the false alarm budget are simply summed, which is more conservative than their boundaries. The intervals'
levels allow for the overlap between looks, as in Pocock (1977), "Group sequential methods in the design and analysis of
clinical trials", Biometrika 64, 191-199.

The false alarm budget is divided among the suite's cases and the two directions by the Bonferroni correction: Dunn
(1961), "Multiple comparisons among means", Journal of the American Statistical Association 56, 52-64.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median, pstdev

from bot.model.report import Interval, Method, Pair, Statistic, Timings, Verdict
from bot.stats.crossover import Crossover, tail

# The numbers of pairs at which a case is judged. They are fixed in advance, so their error rates can be summed.
LOOKS = (8, 12, 16, 20, 24, 32, 40, 48, 64, 96, 128, 192, 256)
# A case that is still undecided after this many pairs is close to the threshold. It gets more only if it looks slower.
USUAL_MAX_PAIRS = 64
# Each look spends this share of the false alarm budget that is left. Early looks get the most, since most cases stop
# early.
SPENDING_RATE = 0.3
# With few pairs, even the clearest result has a large p-value. A look may spend up to this share of what is left, if
# that is what the clearest result needs. Otherwise the look can flag nothing, and spends nothing.
MAX_SPENDING_RATE = 0.75
# Up to USUAL_MAX_PAIRS, each look's interval may miss this many times as often as the previous look's. The sum is more
# than the false pass budget, but looks share most of their pairs, so their misses are mostly the same ones. The chance
# of any miss depends only on ranks, and tests/stats/test_error_budgets.py checks that it is within the budget.
INTERVAL_DECAY = 0.9
# The share of the false alarm budget that goes to testing the mean time. The test of the typical call's time gets the
# rest, because it decides most cases.
MEAN_SHARE = 0.1
# To be flagged, a change must be significantly larger than this share of the threshold, not just larger than zero. Even
# paired timings have a small bias, which would otherwise count as a change.
MARGIN = 0.25
# The "gap" of a long run is the log ratio of its mean times minus that of its typical times. Rare slow calls cause a
# gap, but noise alone can cause one of this size. For n runs, the limit is this divided by sqrt(n).
MEAN_NOISE = 0.14
# A gap matters if it exceeds both the threshold and this share of the measured change. When one side is far faster,
# cold caches slow it proportionally more, and that alone causes a smaller gap.
GAP_SHARE = 0.2
# One long run can understate the gap, so make a second one if its gap exceeds this share of that limit.
FIRST_RUN_SHARE = 2 / 3
# Long runs needed to confirm a gap. One stall of the machine can distort a single run, but not the median of three.
RUNS_TO_CONFIRM = 3
# The number of pairs in the early check that `Rules.screen` turns on: one with base first, and one with head first.
# That check can only call a case unchanged, so it adds no false alarms.
SCREEN_PAIRS = 2
PLAIN_FACTOR = 1.5  # A change by this factor is far beyond what noise or a cold start can do.
# A very large change needs no pairing to stand out from the machine's drift. So it is also flagged if every process of
# one side is this many times slower than every process of the other, which takes fewer pairs.
SEPARATION = 1.2
# The share of a case's false alarm budget that one look may spend on that test. Later looks need next to nothing.
SEPARATION_SHARE = 0.25


@dataclass(frozen=True)
class Rules:
    method: Method
    # The number of cases that share the false alarm budget. It covers all shards, so that each spends only its part.
    suite_size: int
    # The target relative precision, for callers that need the size of a change as well as its verdict.
    precision: float | None = None
    usual_pairs: int = USUAL_MAX_PAIRS
    pairs_if_slower: int = LOOKS[-1]  # The most pairs for an undecided case that looks slower.
    # Call the case unchanged if its first two pairs show no change. Used where a change is unlikely, and any real one
    # would be large enough to show in two pairs.
    screen: bool = False
    # Look for costs that only some calls have. That takes long runs, so it is off if another condition found none.
    rare_costs: bool = True
    # The verdict that another condition has already given the case. Finding it again raises no new alarm, so that needs
    # no part of the false alarm budget, and no more pairs than the interval does.
    flagged: Verdict | None = None


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict = Verdict.INCONCLUSIVE
    statistic: Statistic = "median"
    pairs: int = 0
    ratio: float | None = None
    interval: Interval | None = None
    p_value: float | None = None
    noisy: bool = False  # The pairs vary so much that measuring each pair for longer would save pairs.
    wanted: int = 0  # Additional pairs needed for the next look. Zero once measuring should stop.


def typical_time(side: Timings) -> float:
    """The mean of the faster half of the blocks. Interrupts and other programs only add time."""
    return fmean(sorted(side.blocks)[: math.ceil(len(side.blocks) / 2)])


def typical_log_ratio(pair: Pair) -> float:
    return math.log(typical_time(pair.head) / typical_time(pair.base))


def mean_log_ratio(pair: Pair) -> float:
    return math.log(pair.head.mean / pair.base.mean)


def judge(pairs: Sequence[Pair], rules: Rules) -> Judgement:
    """Judge by the typical call, unless long runs show that only some calls carry a cost."""
    if rules.screen and len(pairs) < SCREEN_PAIRS:
        return Judgement(wanted=SCREEN_PAIRS)
    if rules.screen and len(pairs) == SCREEN_PAIRS:
        estimate = median(map(typical_log_ratio, pairs))
        if abs(estimate) < math.log1p(rules.method.threshold):
            return Judgement(Verdict.UNCHANGED, pairs=SCREEN_PAIRS, ratio=math.exp(estimate))
    long_runs, use_mean, needs_long_run = _assess_long_runs(pairs, rules)
    return _judge(long_runs, "mean", rules) if use_mean else _judge(pairs, "median", rules, needs_long_run)


def wants_long_run(pairs: Sequence[Pair], rules: Rules) -> bool:
    """Whether another long run is needed to tell if rare calls carry a cost."""
    _, _, needs_long_run = _assess_long_runs(pairs, rules)
    return needs_long_run


def looks_slower(pairs: Sequence[Pair], rules: Rules) -> bool:
    return bool(pairs) and median(map(typical_log_ratio, pairs)) >= math.log1p(rules.method.threshold)


def is_plain(pairs: Sequence[Pair]) -> bool:
    """Whether every pair so far shows a very large change, in the same direction."""
    changes, limit = [typical_log_ratio(pair) for pair in pairs], math.log(PLAIN_FACTOR)
    return bool(changes) and (min(changes) > limit or max(changes) < -limit)


def tolerable_noise(pairs: Sequence[Pair], rules: Rules) -> float:
    """The noise in a pair's log ratio at which the fewest pairs would still give a verdict."""
    return _room(median(map(typical_log_ratio, pairs)) if pairs else 0, rules) / 2


def _room(estimate: float, rules: Rules) -> float:
    """The distance from an estimate to the boundary of whichever verdict is easier to reach."""
    threshold = math.log1p(rules.method.threshold)
    return max(threshold - abs(estimate), abs(estimate) - MARGIN * threshold)


def _assess_long_runs(pairs: Sequence[Pair], rules: Rules) -> tuple[list[Pair], bool, bool]:
    """The long runs; whether their gap between mean and typical time is real; and whether another is needed."""
    if not rules.rare_costs:
        return [], False, False
    runs = [pair for pair in pairs if pair.long]
    if not runs:
        return runs, False, True
    gaps = [mean_log_ratio(pair) - typical_log_ratio(pair) for pair in runs]
    # If every second call is slow, the typical time may land on the fast or the slow calls, so gaps can have either
    # sign. Their median could then be near zero, so use at least the smallest absolute gap.
    gap = max(abs(median(gaps)), min(map(abs, gaps)))
    relevant = max(math.log1p(rules.method.threshold), GAP_SHARE * abs(median(map(typical_log_ratio, runs))))
    above_noise = gap > MEAN_NOISE / math.sqrt(len(runs))
    suspected = gap > relevant * (FIRST_RUN_SHARE if len(runs) == 1 else 1)
    confirmed = above_noise and len(runs) >= RUNS_TO_CONFIRM
    return runs, confirmed and gap > relevant, suspected and not confirmed


def _judge(pairs: Sequence[Pair], statistic: Statistic, rules: Rules, doubt: bool = False) -> Judgement:
    """`doubt` means that the pairs may miss rare costs, which rules out "unchanged"."""
    look = sum(size <= len(pairs) for size in LOOKS) - 1
    wanted = next((size - len(pairs) for size in LOOKS if size > len(pairs)), 0)
    used = pairs[: LOOKS[look]] if look >= 0 else []
    log_ratio = mean_log_ratio if statistic == "mean" else typical_log_ratio
    groups = [[log_ratio(pair) for pair in used if pair.head_first is slot] for slot in (True, False)]
    if not all(groups):
        return Judgement(statistic=statistic, pairs=len(pairs), wanted=wanted)

    trial = Crossover(*groups)
    threshold = math.log1p(rules.method.threshold)
    estimate = trial.estimate
    interval_level = miss_rate(rules.method.false_pass_rate, look)
    low, high = trial.interval(interval_level)
    p = trial.p_above(MARGIN * threshold) if estimate > 0 else trial.p_below(-MARGIN * threshold)
    share = MEAN_SHARE if statistic == "mean" else 1 - MEAN_SHARE
    alarm_budget = rules.method.false_alarm_rate * share / (2 * rules.suite_size)  # The Bonferroni correction.
    change = Verdict.REGRESSION if estimate > 0 else Verdict.SPEEDUP
    separation = separation_levels(alarm_budget)
    level = significance_level(alarm_budget - sum(separation), look)
    significant = p <= (interval_level if change is rules.flagged else level)
    if separation[look] and not significant and _are_separate(used, statistic):
        significant, p = True, tail(len(used), len(used), 0)
    if abs(estimate) >= threshold and significant:
        verdict = change
    elif -threshold < low and high < threshold and not doubt:
        verdict = Verdict.UNCHANGED
    else:
        verdict = Verdict.INCONCLUSIVE
    pair_limit = rules.pairs_if_slower if estimate >= threshold else rules.usual_pairs
    worth_more = verdict is Verdict.INCONCLUSIVE and len(used) < pair_limit
    if rules.precision and len(used) < rules.usual_pairs:
        worth_more |= min(abs(estimate), (high - low) / 2) > rules.precision
    interval = (math.exp(low), math.exp(high)) if math.isfinite(high) else None
    noisy = pstdev(map(log_ratio, used)) > 2 / 3 * _room(estimate, rules)
    ratio, p_value = math.exp(estimate), min(1, 2 * p)
    return Judgement(verdict, statistic, len(used), ratio, interval, p_value, noisy, wanted if worth_more else 0)


def _are_separate(pairs: Sequence[Pair], statistic: Statistic) -> bool:
    """Whether Mann-Whitney's U between the two sides' processes is zero, even with SEPARATION taken off the change."""
    base, head = (
        [side.mean if statistic == "mean" else typical_time(side) for side in sides]
        for sides in ([pair.base for pair in pairs], [pair.head for pair in pairs])
    )
    return min(head) > SEPARATION * max(base) or min(base) > SEPARATION * max(head)


@functools.cache
def separation_levels(budget: float) -> list[float]:
    """What each look spends on the test for separation: the chance of one, if the look can afford that, or else 0."""
    chances = (1 / math.comb(2 * size, size) for size in LOOKS)
    return [chance if chance <= SEPARATION_SHARE * budget else 0 for chance in chances]


def miss_rate(budget: float, look: int) -> float:
    """The probability with which one end of a look's interval may miss the true change."""
    return _spend(budget, 0) * INTERVAL_DECAY**look if LOOKS[look] <= USUAL_MAX_PAIRS else _spend(budget, look)


def _spend(budget: float, look: int) -> float:
    return budget * SPENDING_RATE * (1 - SPENDING_RATE) ** look


@functools.cache
def significance_level(budget: float, look: int) -> float:
    """The part of the false alarm budget that a look spends."""
    left = budget - sum(significance_level(budget, earlier) for earlier in range(look))
    smallest_p = tail(LOOKS[look] // 2, LOOKS[look] // 2, 0)
    return max(SPENDING_RATE * left, smallest_p) if smallest_p <= MAX_SPENDING_RATE * left else 0
