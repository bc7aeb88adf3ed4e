"""The engine, with simulated workers whose calls move an injected clock."""

import contextlib
import itertools
import math
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from bot.measure import load
from bot.measure.blocks import Horizon
from bot.measure.engine import Engine
from bot.measure.scheduler import Scheduler
from bot.measure.task import Target, Task
from bot.model.report import Method
from bot.model.sides import Side
from bot.runner.client import WorkerError
from bot.runner.launchers import Runtime
from bot.stats.verdicts import Rules
from bot.worker.protocol.messages import Address, Block, BlockTimes, Fault, Footprint, Imports, Load, Open, SuiteFile


class FakeTree:
    """`cases` gives, for each name, the microseconds that the nth call in a process takes."""

    def __init__(self, cases):
        self.cases, self.snapshot = cases, SimpleNamespace(path=Path())

    def remove_written_files(self):
        return False


class FakePool:
    def __init__(self):
        self.now, self.rng, self.requests = 0.0, random.Random(0), []
        self.side_parents = SimpleNamespace(enabled=False)

    def prepare(self, runtime):
        pass

    def share(self, imports):
        pass

    def map(self, work, items, threads, one_lane):
        return [work(item, []) for item in items]

    @contextlib.contextmanager
    def launch(self, trees, cores, threads, seed, runtime, shared):
        yield [FakeClient(self, tree) for tree in trees]

    def audit(self, clients):
        return [Imports([], [], [], [], {}) for _ in clients]


class FakeClient:
    process, dead = SimpleNamespace(parent=1, side_parent_log=None), False

    def __init__(self, pool, tree):
        self.pool, self.tree = pool, tree

    def reset_limits(self):
        pass

    def ask(self, request):
        self.pool.requests.append(type(request))
        if isinstance(request, Open):
            self.calls = map(self.tree.cases[request.address.key], itertools.count())
            self.offset = self.pool.rng.gauss(1, 0.005)
            self.time(request.warm)
            return Footprint()
        if isinstance(request, Block):
            warm, timed = self.time(request.warm), self.time(request.timed)
            return BlockTimes(warm, timed, timed)
        return None

    def time(self, count):
        drift = 1 + 0.3 * math.sin(self.pool.now / 20)
        nanoseconds = 1000 * sum(itertools.islice(self.calls, count)) * self.offset * drift
        self.pool.now += nanoseconds / 1e9
        return nanoseconds


def run(base, head, budget=math.inf, **fields):
    pool, trees = FakePool(), {Side.BASE: FakeTree(base), Side.HEAD: FakeTree(head)}
    tasks = {
        name: Task(
            {side: Target(tree, Address(SuiteFile("suite", "file.py"), name)) for side, tree in trees.items()}, **fields
        )
        for name in base
    }
    engine = Engine(Scheduler(pool, budget, clock=lambda: pool.now), seed=0)
    outcomes = engine.compare(dict.fromkeys(tasks.values(), Rules(Method(), len(base))))
    return {name: outcomes[task] for name, task in tasks.items()}, pool


def judged(base, head, **fields):
    return run({"case": base}, {"case": head}, **fields)[0]["case"].judgement


@pytest.mark.parametrize("microseconds", [1, 70, 900, 30_000, 500_000])
def test_calls_of_any_size_are_measured_through_drift(microseconds):
    judgement = judged(lambda n: microseconds, lambda n: 1.1 * microseconds)
    assert judgement.verdict == "regression"
    assert judgement.ratio == pytest.approx(1.1, abs=0.01)


def test_settled_cases_stop_early_and_the_slots_are_balanced():
    outcomes, _ = run(
        {"same": lambda n: 100, "slower": lambda n: 100}, {"same": lambda n: 100, "slower": lambda n: 110}
    )
    assert len(outcomes["same"].pairs) == 8 < len(outcomes["slower"].pairs)
    for outcome in outcomes.values():
        assert 2 * sum(pair.head_first for pair in outcome.pairs) == len(outcome.pairs)


def test_both_sides_import_before_either_sets_up():
    _, pool = run(*[{"one": lambda n: 100, "other": lambda n: 100}] * 2)
    assert [kind for kind in pool.requests if kind in (Load, Open)] == [Load, Load, Open, Open, Open, Open] * 8


def test_long_calls_get_fewer_blocks_not_fewer_pairs():
    outcomes, pool = run({"case": lambda n: 2e6}, {"case": lambda n: 2e6})
    assert len(outcomes["case"].pairs) >= 8
    assert pool.now < len(outcomes["case"].pairs) * 2 * 2 * 3 * 1.3


def test_the_budget_ends_the_run_without_a_verdict():
    outcomes, pool = run({"case": lambda n: 1e6}, {"case": lambda n: 2e6}, budget=20)
    assert outcomes["case"].judgement.verdict == "inconclusive"
    assert 20 <= pool.now < 35


def test_what_is_broken_on_both_sides_is_known_even_when_the_budget_is_spent():
    def broken(n):
        raise WorkerError(Fault("broken"))

    outcomes, pool = run(*[{"broken": broken, "slow": lambda n: 1e6}] * 2, budget=20)
    assert pool.now >= 20
    assert set(outcomes["broken"].errors) == set(Side)


@pytest.mark.parametrize("period", [2, 20, 50])
@pytest.mark.parametrize("microseconds", [20, 200, 5000])
def test_one_slow_call_in_many_is_caught_at_its_real_cost(period, microseconds):
    judgement = judged(lambda n: microseconds, lambda n: microseconds * (20 if n % period == period - 1 else 1))
    assert judgement.verdict == "regression"
    assert judgement.ratio == pytest.approx(1 + 19 / period, rel=0.2)


def test_six_percent_in_one_call_of_ten_is_caught():
    judgement = judged(lambda n: 1000, lambda n: 1600 if n % 10 == 9 else 1000)
    assert (judgement.verdict, judgement.statistic) == ("regression", "mean")
    assert judgement.ratio == pytest.approx(1.06, abs=0.01)


def test_rare_slow_calls_on_both_sides_are_no_change():
    assert judged(*[lambda n: 200 * (20 if n % 50 == 49 else 1)] * 2).verdict == "unchanged"


@pytest.mark.parametrize(("calls", "microseconds"), [(1, 20e6), (5, 50_000), (20, 5000), (40, 300)])
def test_a_slow_start_is_not_a_regression(calls, microseconds):
    assert judged(lambda n: 200, lambda n: microseconds if n < calls else 200).verdict == "unchanged"


def test_a_slow_start_on_both_sides_does_not_hide_a_regression():
    judgement = judged(lambda n: 10_000 if n < 20 else 200, lambda n: 10_000 if n < 20 else 240)
    assert judgement.ratio == pytest.approx(1.2, abs=0.01)


def test_a_start_that_tries_variants_is_not_a_regression():
    assert judged(lambda n: 200, lambda n: 3000 if n < 30 and n % 5 == 0 else 200).verdict == "unchanged"


STATEFUL = Horizon(1000, 5e9)


@pytest.mark.parametrize("microseconds", [20, 2000, 25_000])
def test_a_case_with_state_meets_one_slow_call_in_250(microseconds):
    judgement = judged(
        lambda n: microseconds, lambda n: microseconds * (126 if n % 250 == 249 else 1), horizon=STATEFUL
    )
    assert (judgement.verdict, judgement.statistic) == ("regression", "mean")
    assert judgement.ratio == pytest.approx(1.5, abs=0.25)


@pytest.mark.parametrize("growth", [0.08, 0.5, 4])
def test_a_cost_that_grows_is_judged_late(growth):
    outcomes, _ = run({"case": lambda n: 1000}, {"case": lambda n: 1000 + growth * n}, horizon=STATEFUL)
    assert outcomes["case"].calibration.shifted
    assert outcomes["case"].judgement.verdict == "regression"
    assert 0.5 * growth < outcomes["case"].judgement.ratio - 1 < 1.1 * growth


def test_slow_calls_that_stop_are_a_start_up():
    judgement = judged(lambda n: 1000, lambda n: 50_000 if n < 300 and n % 20 == 19 else 1000, horizon=STATEFUL)
    assert judgement.verdict == "unchanged"


@pytest.mark.parametrize("calls", [45, 60, 120, 200, 640])
@pytest.mark.parametrize(("late", "verdict"), [(1000, "unchanged"), (2000, "regression")])
def test_a_long_start_up_is_not_the_steady_state(calls, late, verdict):
    judgement = judged(lambda n: 3000 if n < calls else 1000, lambda n: 4000 if n < calls else late, horizon=STATEFUL)
    assert (judgement.verdict, judgement.ratio) == (verdict, pytest.approx(late / 1000, abs=0.02))


def test_growth_on_both_sides_needs_no_long_warm_up():
    outcomes, _ = run(*[{"case": lambda n: 1000 + n}] * 2, horizon=STATEFUL)
    assert outcomes["case"].judgement.verdict == "unchanged"
    assert max(outcomes["case"].calibration.warm_up.values()) < 50


def test_a_failure_that_an_earlier_case_caused_does_not_count(monkeypatch):
    def ask(client, request, ask=FakeClient.ask):
        if isinstance(request, Open):
            if request.address.key == "victim" and getattr(client, "spoilt", False):
                raise WorkerError(Fault("spoilt"))
            client.spoilt = request.address.key == "culprit"
        return ask(client, request)

    monkeypatch.setattr(FakeClient, "ask", ask)
    outcomes, _ = run(*[{"culprit": lambda n: 100, "victim": lambda n: 100}] * 2)
    assert (outcomes["victim"].errors, outcomes["victim"].judgement.verdict) == ({}, "unchanged")


def test_a_machine_that_is_never_quiet_gives_no_timing_on_all_cores(monkeypatch):
    monkeypatch.setattr(load, "others_running", lambda: 10**6)
    monkeypatch.setattr(load, "MAX_WAIT_SECONDS", -1)
    outcomes, _ = run({"case": lambda n: 100}, {"case": lambda n: 900}, runtime=Runtime(free_threads=True))
    assert (outcomes["case"].obstacle, outcomes["case"].pairs, outcomes["case"].errors) == ("busy-machine", [], {})


def test_noisy_blocks_get_more_rounds_and_not_more_pairs():
    rng = random.Random(0)
    cases = {"quiet": lambda n: 600, "noisy": lambda n: 600 * rng.uniform(1, 1.1)}
    outcomes, _ = run(cases, cases, budget=100)
    rounds = {
        name: [len(pair.base.blocks) for pair in outcome.pairs if not pair.long] for name, outcome in outcomes.items()
    }
    assert set(rounds["quiet"]) == {3}
    assert sum(rounds["noisy"]) > 3 * len(rounds["noisy"])
    assert {outcome.judgement.verdict for outcome in outcomes.values()} == {"unchanged"}


@pytest.mark.parametrize(("ratio", "calls_in_a_pair"), [(2, 1), (0.5, 1), (1.2, 2), (1, 2)])
def test_only_a_plain_change_of_a_long_call_is_timed_without_an_untimed_call(ratio, calls_in_a_pair):
    calls = []
    base = {"case": lambda n: calls.append(n) or 1e6}
    outcomes, _ = run(base, {"case": lambda n: ratio * 1e6}, steady_at_once=frozenset(Side))
    assert outcomes["case"].judgement.ratio == pytest.approx(ratio, rel=0.03)
    assert calls[-1] + 1 == calls_in_a_pair


def test_a_cold_start_does_not_pass_for_a_change():
    outcome = judged(lambda n: 1e6, lambda n: 1e6 if n else 3e6, steady_at_once=frozenset(Side))
    assert outcome.verdict == "unchanged"
