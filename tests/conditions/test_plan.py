from dataclasses import replace
from types import SimpleNamespace

import pytest

from bot.conditions import plan
from bot.measure.task import Task
from bot.model.report import Condition, Measurement, Verdict
from bot.model.sides import Side, Sides
from bot.worker.protocol.messages import Clock
from bot.worker.protocol.trace import Helpers, ThreadSetting, Trace, TracedOperator, Work

LARGE, PIECE, SMALL = (TracedOperator(f"op({size})", size) for size in (240_000, 30_000, 8))
CHANGED = SimpleNamespace(of=lambda file, side: {3: b"self.stats = svd(w)", 5: b"raise ValueError"})
CONTEXT = plan.Context(CHANGED, cores=4, torch_uses_cores=True, steady_heap=True, kernels_differ=False)
PURE = Trace(
    checksums={},
    device="cpu",
    load_seconds=0.1,
    set_up_seconds=0.001,
    first_seconds=0.002,
    seconds=0.001,
    work=Work([LARGE], [1 << 20], 1 << 20, 0),
    lines_run=[],
    lines_skipped=[],
    first_call_changes_state=False,
    changes_state=False,
    draws=False,
    collections=[],
    new_objects=0,
    kept=0,
    helpers=Helpers(),
    thread_settings=[],
    graphs="",
)


def working(*operators, allocations=(1 << 20,), python_peak=0):
    return replace(PURE, work=Work(list(operators), list(allocations), 0, python_peak))


def further(base, head, **context):
    return [condition.value for condition in plan.further_conditions(Sides(base, head), replace(CONTEXT, **context))]


def steady(base, head):
    return plan.steady_task(Task({}), Sides(base, head), CONTEXT)


@pytest.mark.parametrize(("shares", "differs"), [((0.04, 0.15), False), ((0.9, 0.3), False), ((0.002, 0.15), True)])
def test_noise_in_the_helpers_share_is_no_change_in_parallelism(shares, differs):
    traces = Sides(*(replace(PURE, helpers=Helpers(share=share)) for share in shares))
    assert plan.parallelism_differs(traces) is differs


def test_a_pure_case_with_the_same_work_costs_nothing_more():
    assert further(PURE, PURE) == []
    assert vars(steady(PURE, PURE)) == vars(Task({}))


@pytest.mark.parametrize(
    ("head", "conditions"),
    [
        (working(LARGE, LARGE), []),
        (working(*[PIECE] * 8), ["all-cores"]),
        (replace(PURE, thread_settings=[ThreadSetting(1, ("lib.py", 3))]), ["all-cores"]),
        (replace(PURE, helpers=Helpers(share=0.9, processes=2)), ["all-cores"]),
        (replace(PURE, helpers=Helpers(background=("monitor",))), ["all-cores"]),
        (replace(PURE, helpers=Helpers(share=0.01)), []),
        (working(LARGE, allocations=[1 << 20, 1 << 20]), ["default-allocator"]),
        (working(LARGE, allocations=[1 << 20, 64]), []),
        (working(LARGE, python_peak=8 << 20), ["default-allocator"]),
        (replace(working(), seconds=1e-6), ["all-cores", "fresh-object"]),
        (replace(working(PIECE, allocations=[]), device="cuda"), []),
    ],
)
def test_a_further_condition_is_measured_only_where_the_sides_differ_in_it(head, conditions):
    assert further(PURE, head) == conditions


def test_lazy_initialisation_is_not_timed_on_a_fresh_object():
    lazy = replace(working(), set_up_seconds=0, first_seconds=0.05, seconds=2e-6, first_call_changes_state=True)
    assert "fresh-object" not in further(replace(PURE, set_up_seconds=0.05), lazy)
    assert "fresh-object" not in further(replace(working(), seconds=2e-4), replace(lazy, seconds=2e-4))


def test_work_done_ahead_in_batches_is_not_timed_on_a_fresh_object():
    assert "fresh-object" not in further(PURE, replace(working(), seconds=1e-6, changes_state=True))


def test_a_changed_thread_setting_counts_though_both_read_as_one():
    sides = (replace(PURE, thread_settings=[ThreadSetting(1, ("lib.py", line))]) for line in (2, 3))
    assert further(*sides) == ["all-cores"]


def test_equal_operators_prove_nothing_once_compiled_code_has_changed():
    assert further(PURE, PURE, kernels_differ=True) == ["all-cores"]
    assert further(PURE, PURE, kernels_differ=True, torch_uses_cores=False) == []
    assert further(working(SMALL), working(SMALL), kernels_differ=True) == []


@pytest.mark.parametrize(
    ("fields", "scans"),
    [
        ({"changes_state": True}, True),
        ({"lines_skipped": [("lib.py", 3)]}, True),
        ({"lines_skipped": [("lib.py", 4)]}, False),
        ({"lines_skipped": [("lib.py", 5)]}, False),
        ({"lines_skipped": [("lib.py", 4)], "draws": True}, True),
        ({"draws": True}, False),
    ],
)
def test_state_and_changed_lines_that_have_not_run_are_reasons_to_go_on(fields, scans):
    assert (steady(PURE, replace(PURE, **fields)).horizon is not None) == scans


def test_a_case_that_leaks_stops_before_it_fills_the_memory():
    assert steady(PURE, replace(PURE, changes_state=True, kept=16 << 20)).horizon.calls == 64


def test_both_sides_get_the_clock_and_the_collector_that_either_needs():
    calling = steady(replace(PURE, helpers=Helpers(share=0.9), collections=[None]), PURE).calling
    assert (calling.clock, calling.collector) == (Clock.TOTAL, True)


def test_only_a_long_call_with_no_start_up_cost_is_steady_at_once():
    long, cold = replace(PURE, seconds=1, first_seconds=1.1), replace(PURE, seconds=1, first_seconds=1.5)
    assert steady(long, cold).steady_at_once == {Side.BASE}
    assert steady(PURE, long).steady_at_once == {Side.HEAD}
    assert not steady(long, replace(long, changes_state=True)).steady_at_once
    assert not plan.under(Condition.DEFAULT_ALLOCATOR, steady(long, long), 4).steady_at_once


@pytest.mark.parametrize(
    ("condition", "ratio", "head", "matters"),
    [
        ("all-cores", 5, PURE, True),
        ("all-cores", 10, PURE, False),
        ("all-cores", 10, replace(PURE, helpers=Helpers(share=0.9)), True),
        ("all-cores", 0.01, PURE, True),
        ("default-allocator", 1.2, PURE, True),
        ("default-allocator", 3, PURE, False),
        ("default-allocator", 0.1, PURE, False),
        ("default-allocator", 0.1, working(LARGE, allocations=[30 << 20]), True),
        ("default-allocator", 3, working(LARGE, python_peak=1 << 20), True),
        ("new-inputs", 0.1, PURE, True),
    ],
)
def test_a_condition_is_left_out_only_if_it_cannot_rival_the_steady_change(condition, ratio, head, matters):
    verdict = Verdict.REGRESSION if ratio > 1 else Verdict.SPEEDUP
    found = Measurement(Condition.STEADY, verdict, 0.03, ratio, (0.98 * ratio, 1.02 * ratio), 12, 0.01, 0.01 * ratio)
    assert plan.could_matter(Condition(condition), Sides(PURE, head), found, cores=4) is matters
