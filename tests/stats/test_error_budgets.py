import bisect
import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom

from bot.model.report import Method, Pair, Timings, Verdict
from bot.stats.crossover import tail
from bot.stats.verdicts import LOOKS, Rules, judge, miss_rate, separation_levels, significance_level
from tests.stats.simulation import Machine

METHOD = Method()
FLAGS = (Verdict.REGRESSION, Verdict.SPEEDUP)


def most(trials, rate):
    """The most events that `rate` explains, at 99%."""
    return binom.ppf(0.99, trials, rate)


@pytest.mark.parametrize(("size", "runs"), [(1, 3000), (40, 300), (1000, 20)])
@pytest.mark.parametrize("spread", [0.015, 0.06])
def test_few_runs_on_unchanged_code_flag_anything(size, runs, spread):
    runs = runs if spread < 0.05 else runs // 4
    machine, rules = Machine(size, spread), Rules(METHOD, size)
    alarms = sum(any(machine.judge(1, rules).verdict in FLAGS for _ in range(size)) for _ in range(runs))
    assert alarms <= most(runs, METHOD.false_alarm_rate)


def test_the_false_alarm_budget_holds_when_the_threshold_gives_no_protection():
    machine, rules = Machine(0), Rules(Method(threshold=1e-9, false_alarm_rate=0.1), 1)
    alarms = sum(machine.judge(1, rules).verdict in FLAGS for _ in range(300))
    assert 0 < alarms <= 30


def test_one_end_of_the_interval_seldom_misses_at_any_look():
    """The true change is outside an interval when the test rejects it. That depends only on ranks."""
    trials = 30_000
    head_first, base_first = np.random.default_rng(0).random((2, trials, LOOKS[-1] // 2))
    missed = np.zeros(trials, bool)
    for look, pairs in enumerate(LOOKS):
        n = pairs // 2
        is_head_first = np.hstack([head_first[:, :n], base_first[:, :n]]).argsort() < n
        u = is_head_first @ np.arange(pairs) - n * (n - 1) // 2
        level = miss_rate(METHOD.false_pass_rate, look)
        missed |= u < bisect.bisect(range(n * n), level, key=functools.partial(tail, n, n))
    assert 0.8 * METHOD.false_pass_rate < missed.mean() < METHOD.false_pass_rate


@pytest.mark.parametrize("size", [1, 40, 1000])
@pytest.mark.parametrize("ratio", [1.03, 1 / 1.03])
def test_few_changes_at_the_threshold_pass_and_the_intervals_cover(size, ratio):
    machine, trials = Machine(size), 600
    judgements = [machine.judge(ratio, Rules(METHOD, size)) for _ in range(trials)]
    assert sum(judgement.verdict is Verdict.UNCHANGED for judgement in judgements) <= most(
        trials, METHOD.false_pass_rate
    )
    covered = sum(judgement.interval[0] <= ratio <= judgement.interval[1] for judgement in judgements)
    assert covered >= trials * METHOD.interval_level


@pytest.mark.parametrize("size", [1, 40, 1000])
@pytest.mark.parametrize(("ratio", "verdict"), [(1, "unchanged"), (1.05, "regression"), (0.9, "speedup")])
def test_clear_cases_get_their_verdict_and_the_intervals_cover(size, ratio, verdict):
    machine, trials = Machine(size), 400
    judgements = [machine.judge(ratio, Rules(METHOD, size)) for _ in range(trials)]
    assert sum(judgement.verdict == verdict for judgement in judgements) >= 0.97 * trials
    assert (
        sum(judgement.interval[0] <= ratio <= judgement.interval[1] for judgement in judgements)
        >= trials * METHOD.interval_level
    )


@pytest.mark.parametrize("ratio", [1, 0.9])
def test_a_cost_that_the_median_hides_decides(ratio):
    machine = Machine(0)
    judgements = [machine.judge(ratio, Rules(METHOD, 40), hidden=1.38) for _ in range(100)]
    assert {(judgement.verdict, judgement.statistic) for judgement in judgements} == {("regression", "mean")}


def test_a_small_cost_that_the_median_hides_seldom_passes():
    machine = Machine(0)
    verdicts = [machine.judge(1, Rules(METHOD, 40), hidden=1.07).verdict for _ in range(200)]
    assert verdicts.count("regression") >= 150


@pytest.mark.parametrize(("runs", "statistic"), [(1, "median"), (2, "median"), (3, "mean")])
def test_a_stall_or_two_does_not_start_the_costly_test_of_the_mean(runs, statistic):
    machine = Machine(0)
    pairs = [machine.pair(1, head_first=index % 2 == 0, long=index < runs, hidden=2) for index in range(8)]
    judgement = judge(pairs, Rules(METHOD, 1))
    assert (judgement.statistic, judgement.verdict) == (statistic, "inconclusive")


@settings(deadline=None)
@given(st.floats(1e-9, 0.1))
def test_the_looks_never_spend_more_than_the_false_alarm_budget(budget):
    assert 0 < sum(separation_levels(budget)) < 0.3 * budget
    assert 0.8 * budget < sum(significance_level(budget, look) for look in range(len(LOOKS))) <= budget


@pytest.mark.parametrize(("size", "pairs"), [(1, 8), (8, 8), (40, 12), (1000, 12)])
@pytest.mark.parametrize(("ratio", "verdict"), [(40, "regression"), (1 / 40, "speedup")])
def test_a_huge_change_needs_few_pairs(size, pairs, ratio, verdict):
    judgement = Machine(size).judge(ratio, Rules(METHOD, size))
    assert (judgement.verdict, judgement.pairs) == (verdict, pairs)


def test_processes_that_are_fast_or_slow_by_chance_stay_within_the_budget():
    rng, rules = np.random.default_rng(0), Rules(Method(false_alarm_rate=0.02), 1, usual_pairs=8, pairs_if_slower=8)

    def flagged():
        sides = [[Timings((time,), time, 0) for time in rng.choice([1.0, 3.0], 2)] for _ in range(8)]
        return (
            judge([Pair(index % 2 == 0, 50, *pair, True) for index, pair in enumerate(sides)], rules).verdict in FLAGS
        )

    assert sum(flagged() for _ in range(3000)) <= most(3000, sum(separation_levels(0.009)) * 2)
