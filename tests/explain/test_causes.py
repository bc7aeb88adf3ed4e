"""The rules that name a cause, on invented profiles."""

from types import SimpleNamespace

import pytest

from bot.explain import causes, runtime_causes
from bot.explain.lines import LinePicker
from bot.model.report import Reason
from bot.model.sides import Side, Sides
from bot.render.why import phrase
from bot.worker.protocol.probes import OperatorStats, Profile, TensorSpec
from bot.worker.protocol.trace import Helpers, ThreadSetting

X = (TensorSpec((8, 8), (8, 1), "float32"),)


@pytest.fixture
def lines(tmp_path):
    return LinePicker(Sides(tmp_path, tmp_path))


@pytest.fixture
def named(lines):
    def named(base, head, microseconds):
        found = causes.of_time(Sides(base, head).map(Profile), microseconds / 1e6, lines)
        return [(cause.reason, cause.subject) for cause in found]

    return named


def op(name, microseconds, **fields):
    return OperatorStats(name, X, seconds=microseconds / 1e6, **fields)


def test_a_change_that_the_profiles_do_not_show_has_no_cause(named):
    assert named((op("mm", 100),), (op("mm", 101),), 50) == []


def test_a_new_operator_that_is_too_cheap_is_not_blamed(named):
    assert named((op("mm", 100),), (op("mm", 100), op("view", 1)), 50) == []


def test_one_of_many_new_operators_is_not_blamed_alone(named):
    chain = tuple(op(name, time) for name, time in {"eye": 12, "repeat": 14, "select": 13, "fill": 11}.items())
    assert named((op("mm", 100),), (op("mm", 100), *chain), 50) == [(Reason.ADDED, "repeat, select and 2 more")]


def test_a_kernel_that_only_the_profiler_slowed_is_not_blamed(named):
    base = op("mul", 40), op("mean", 40)
    assert named(base, (op("mul", 380), op("mean", 40), op("clone", 21)), 21) == []
    assert named(base, (op("mul", 65), op("mean", 40), op("clone", 21)), 21) == [(Reason.ADDED, "clone")]


def test_a_slow_moment_under_the_profiler_is_not_blamed_on_a_kernel(named):
    base, head = (op("mm", 100), op("add", 50)), (op("mm", 150), op("add", 75), op("clone", 30))
    assert named(base, head, 20) == [(Reason.ADDED, "clone")]


@pytest.mark.parametrize(("field", "reason"), [("waits", Reason.SYNCHRONISATION), ("transfers", Reason.TRANSFER)])
def test_a_new_wait_or_transfer_comes_first(named, field, reason):
    assert named((op("mm", 100),), (op("mm", 100), op("item", 1, **{field: 1})), 50)[0] == (reason, "item")


def test_a_copy_is_named_unless_its_consumer_lost_more(named):
    transposed = (TensorSpec((8, 8), (1, 8), "float32"),)
    base, copy = (
        (OperatorStats("sum", transposed, seconds=20e-6),),
        OperatorStats("aten::contiguous", transposed, 1, 1e-4),
    )
    assert named(base, (copy, op("sum", 25)), 105) == [(Reason.ADDED, "aten::contiguous")]
    assert named(base, (copy, op("sum", 400)), 480) == [(Reason.LAYOUT, "sum")]


@pytest.mark.parametrize(
    ("calls", "expected"), [(3, ["Python", "6 calls of mm, was 3"]), (900, ["1800 calls of mm, was 900"])]
)
def test_counts_are_named_where_the_profiler_inflates_pythons_time(lines, calls, expected):
    base = Profile((op("mm", 5000, calls=calls),), outside=0.05)
    head = Profile((op("mm", 10000, calls=2 * calls),), outside=0.1)
    found = causes.of_time(Sides(base, head), 0.012, lines)
    found = causes.scaled_to_call(found, Sides(base.seconds, head.seconds), Sides(0.016, 0.028))
    assert [phrase(cause).partition(" time")[0] for cause in found] == expected
    assert all(cause.seconds[1] <= 0.028 for cause in found)


def test_the_allocator_and_the_cores_are_explained_by_operators_that_cost_no_more(lines):
    shared = op("mm", 900, allocated=1 << 24)
    profiles = Sides((shared, op("add_", 50)), (shared, op("add", 50, allocated=1 << 22))).map(Profile)
    assert list(map(phrase, causes.of_allocation(profiles, Side.HEAD, lines))) == ["add allocates 4.0 MB, was 0 B"]
    assert list(map(phrase, causes.of_exchange(profiles, lines))) == ["add in place of add_"]


def trace(threads=(), collections=(), seconds=0.01, **helpers):
    settings = [ThreadSetting(count, ("lib.py", 4)) for count in threads]
    return SimpleNamespace(
        thread_settings=settings, collections=collections, seconds=seconds, helpers=Helpers(**helpers)
    )


@pytest.mark.parametrize(
    ("base", "head", "cores", "expected"),
    [
        (trace(), trace([1]), 4, [("sets torch to 1 thread", 4)]),
        (trace(), trace([1]), 1, []),
        (trace([4]), trace(), 4, [("no longer sets torch to 4 threads", None)]),
        (trace(), trace(background=("poller",), share=0.5), 1, [("new background thread poller", None)]),
        (trace(share=1, processes=2), trace(), 4, [("worker processes: 0, was 2", None)]),
        (trace(processes=2), trace(), 4, []),
        (trace(share=1), trace(), 4, [("no longer hands work to other threads or processes", None)]),
        (trace(), trace(collections=[("lib.py", 9)]), 1, [("garbage collections in a call: 1, was 0", 9)]),
        (trace(collections=[None]), trace(), 1, []),
    ],
)
def test_what_the_traces_say_of_a_regression(lines, base, head, cores, expected):
    traces = Sides(base, head)
    found = (
        *runtime_causes.of_parallelism(traces, Side.HEAD, cores, lines),
        *runtime_causes.of_collections(traces, Side.HEAD, lines),
    )
    assert [(phrase(cause), cause.source and cause.source.line) for cause in found] == expected


def test_python_time_that_far_exceeds_the_change_yields_to_an_operator(lines):
    base, head = Profile((op("mm", 200),), 45e-6), Profile((op("mm", 200), op("tanh", 5)), 69e-6)
    assert [cause.reason for cause in causes.of_time(Sides(base, head), 5e-6, lines)] == [Reason.ADDED]
