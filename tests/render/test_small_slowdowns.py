"""The sentence about the suite as a whole, on cases that the real test judged from simulated pairs."""

import random

import pytest

from bot.model import gate
from bot.model.report import Case, Method, Status
from bot.render.small_slowdowns import small_slowdowns
from bot.render.view import view
from bot.stats.verdicts import Rules
from tests.render.sample_reports import report, timed
from tests.stats.simulation import Machine


def simulated(ratio, seed, size=8, shared=False, spread=0.015):
    """With `shared`, every case meets the same noise, which is the worst that shared workers could do."""
    rules = Rules(Method(), size, rare_costs=False)
    seeds = [seed] if shared else random.Random(seed).sample(range(1 << 30), size)
    judged = [Machine(seed, spread).judge(ratio, rules) for seed in seeds] * (size // len(seeds))
    return report(*(Case(f"op{n}", j.verdict, j.ratio, j.interval, pairs=j.pairs) for n, j in enumerate(judged)))


@pytest.mark.parametrize(("shared", "runs"), [(False, 100), (True, 500)])
def test_noise_raises_it_within_the_false_alarm_rate(shared, runs):
    alarms = sum(bool(small_slowdowns(simulated(1.0, seed, shared=shared))) for seed in range(runs))
    assert alarms <= runs * Method().false_alarm_rate


def test_two_percent_in_every_benchmark_is_noticed():
    assert sum(bool(small_slowdowns(simulated(1.02, seed))) for seed in range(20)) >= 18


def test_it_is_one_note_and_does_not_block():
    slowed = report(*(timed(f"op{n}", "unchanged", 1.02 if n < 9 else 1, spread=0.005) for n in range(12)))
    shown = view(slowed)
    assert shown.notes == (
        "The suite as a whole is 2.0% slower: 9 of 12 timed benchmarks slowed down, each by too little to block.",
    )
    assert (gate.status(slowed), shown.headline) == (Status.PASSED, "No regression found in 12 benchmarks")
