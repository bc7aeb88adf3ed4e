import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from bot.model.report import Method, Pair, Timings
from bot.stats.crossover import Crossover
from bot.stats.verdicts import Rules, judge, typical_log_ratio

# Odd and even numbers, so that no two values tie and no average of the two is zero.
odd_numbers = st.lists(st.integers(-500, 500).map(lambda n: 2 * n + 1), min_size=2, max_size=12, unique=True)
even_numbers = st.lists(st.integers(-500, 500).map(lambda n: 2 * n), min_size=2, max_size=12, unique=True)
unhurried = settings(deadline=None)


@unhurried
@given(odd_numbers, even_numbers)
def test_p_values_are_scipys_on_the_slot_differences(head_first, base_first):
    differences = head_first, [-value for value in base_first]
    crossover = Crossover(head_first, base_first)
    for alternative, p_value in (("greater", crossover.p_above(0)), ("less", crossover.p_below(0))):
        assert p_value == pytest.approx(mannwhitneyu(*differences, alternative=alternative, method="exact").pvalue)


@unhurried
@given(odd_numbers, even_numbers, st.integers(-100, 100))
def test_an_advantage_of_the_first_slot_cancels(head_first, base_first, advantage):
    plain = Crossover(head_first, base_first)
    tilted = Crossover([value + advantage for value in head_first], [value - advantage for value in base_first])
    assert (tilted.estimate, tilted.interval(0.05)) == (plain.estimate, plain.interval(0.05))


@unhurried
@given(odd_numbers, even_numbers)
def test_the_interval_is_what_the_test_does_not_reject(head_first, base_first):
    crossover = Crossover(head_first, base_first)
    low, high = crossover.interval(0.05)
    assert low <= crossover.estimate <= high
    if math.isfinite(low):
        assert crossover.p_above(low - 0.1) <= 0.05 < crossover.p_above(low + 0.1)
        assert crossover.p_below(high + 0.1) <= 0.05 < crossover.p_below(high - 0.1)


def pairs_of(base, head, count):
    return [Pair(bool(n % 2), 8, Timings((base,), base, 1), Timings((head,), head, 1)) for n in range(count)]


def test_990_ns_against_1_1_microseconds_is_11_percent_slower():
    judgement = judge(pairs_of(990, 1100, 20), Rules(Method(), 40))
    assert (judgement.verdict, round(judgement.ratio, 2)) == ("regression", 1.11)


def test_too_few_pairs_give_no_verdict_however_large_the_change():
    assert judge(pairs_of(1, 100, 7), Rules(Method(), 1)).verdict == "inconclusive"
    assert judge(pairs_of(1, 100, 12), Rules(Method(), 10_000)).verdict == "inconclusive"


def test_blocks_that_an_interrupt_lengthened_do_not_move_a_pairs_ratio():
    base, head = Timings((100, 120, 100, 125, 100, 130), 112, 0), Timings((130, 105, 140, 105, 105, 105), 115, 0)
    assert math.exp(typical_log_ratio(Pair(False, 6, base, head))) == pytest.approx(1.05)
