"""Profiles a case: its operators, its Python functions, and what autograd and the compiler did."""

import contextlib
from statistics import fmean, median

import torch

from .. import gpu
from ..adapters.entry import Subject
from ..isolation.imports import tree_root
from ..protocol.probes import Profile, TakeProfile
from .profiling import compiler, sources
from .profiling.events import Event, Span, preemptions_and_faults, recording, undisturbed
from .profiling.operators import CALL, COMPILED, call_spans, tabulate
from .registry import handles
from .replay import Replay, replaying

# Warm-up calls for a compiled case. This exceeds torch.compile's recompile limit, so recompiling has stopped by then.
COMPILER_WARM_UPS = 12
# Profiling Python functions records an event for every Python call. The next two constants limit that cost.
MAX_PYTHON_SECONDS = 0.3  # Skip the Python profile if one call spends longer than this outside operators.
PYTHON_CALLS_DIVISOR = 3  # The Python profile uses this many times fewer calls than the operator profile.
MIN_PYTHON_SHARE = 0.003  # With less of its time outside operators, Python cannot explain a call's change.
# A call with more page faults than this counts as disturbed. The limit is not zero, because the profiler itself causes
# a few.
MAX_PAGE_FAULTS = 8
MAX_RETRY_NANOSECONDS = 1e8  # We repeat a disturbed recording only if its calls took less than this in total.


@handles(TakeProfile)
def take_profile(probe: TakeProfile, subject: Subject) -> Profile:
    with replaying(subject) as replay:
        return profile(replay, tree_root(), probe)


def profile(replay: Replay, root: str, probe: TakeProfile) -> Profile:
    autograd_nodes = _warm_up(replay, probe.skipped_calls)
    with replay.varying_inputs() if probe.new_inputs else contextlib.nullcontext():
        return _profile_calls(replay, root, probe, autograd_nodes)


def _profile_calls(replay: Replay, root: str, probe: TakeProfile, autograd_nodes: int) -> Profile:
    average = fmean if probe.by_mean else median
    operators, outside = tabulate(_record(replay, probe.calls, inputs=True), average)
    graph_breaks, recompiles = compiler.breaks_and_recompiles(root)
    # Do not trace a compiled case line by line, because torch.compile would try to compile our trace function.
    eager = not compiler.graph_count() and all(operator.name != COMPILED for operator in operators)
    traced, lines_run = sources.trace(replay, root, by_line=eager)
    # Some operators run only in some calls, so trace more calls until we have seen every operator.
    for _ in range(probe.calls):
        if all(operator.key in traced for operator in operators):
            break
        traced = sources.trace(replay, root, by_line=eager)[0] | traced
    python_calls = []
    if eager and MIN_PYTHON_SHARE * sum(operator.seconds for operator in operators) <= outside < MAX_PYTHON_SECONDS:
        count = probe.calls if probe.by_mean else max(1, probe.calls // PYTHON_CALLS_DIVISOR)
        python_calls = undisturbed(_record(replay, count, python=True))
    functions = sources.functions(python_calls, root, average, lines_run)
    located = tuple(sources.with_trace(operator, traced.get(operator.key, [])) for operator in operators)
    return Profile(located, outside, functions, autograd_nodes, graph_breaks, recompiles)


def _warm_up(replay: Replay, calls: int) -> int:
    """Return how many operations autograd recorded in the last call."""
    node_count = torch.autograd._get_sequence_nr  # type: ignore[attr-defined]
    before = node_count()
    replay.first_call()
    for _ in range(max(calls, COMPILER_WARM_UPS if compiler.graph_count() else 0)):
        replay.reset()
        before = node_count()
        replay.call()
    return int(node_count() - before)


def _record(replay: Replay, count: int, **options: bool) -> list[Event]:
    """Record `count` calls, and retry once if most were disturbed.

    The profiler's records fragment the heap, so each call may need new pages. A second recording reuses those pages.
    """
    calls = _record_once(replay, count, options)
    mostly_disturbed = 2 * sum(call.disturbed for call in calls) > count
    retry = mostly_disturbed and sum(call.duration for call in calls) < MAX_RETRY_NANOSECONDS
    return _record_once(replay, count, options) if retry else calls


def _record_once(replay: Replay, count: int, options: dict[str, bool]) -> list[Event]:
    # Make a few extra calls first and discard them, because the profiler is slow at the start.
    discarded = min(2, count // 3)
    make_call, disturbed = _call_in_a_function if options.get("python") else _call_in_a_span, []
    with recording(replay.device, **options) as events:
        for _ in range(discarded + count):
            replay.reset()
            gpu.synchronize()
            before = preemptions_and_faults()
            make_call(replay)
            preemptions, faults = (now - then for now, then in zip(preemptions_and_faults(), before, strict=True))
            disturbed.append(preemptions > 0 or faults > MAX_PAGE_FAULTS)
    calls = call_spans(events)
    for call, flag in zip(calls, disturbed, strict=True):
        call.disturbed = flag
    return calls[discarded:]


def _call_in_a_span(replay: Replay) -> None:
    with Span(CALL):
        replay.call()


def _call_in_a_function(replay: Replay) -> None:
    """Stands in for a span in a profile of Python. From Python 3.15, a span there ends with its `__enter__`."""
    replay.call()


_call_in_a_function.__code__ = _call_in_a_function.__code__.replace(co_name=CALL)
