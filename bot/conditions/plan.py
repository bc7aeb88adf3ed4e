"""Reads the two sides' traces of a case, and says how to time it.

Everything that makes timings quiet also hides something that users feel: one thread, a steady heap, no collector, a
repeated input and a warm-up. A case is timed without one of these only if its traces show that it could change the
answer.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bot.changes.lines import ChangedLines
from bot.conditions.once import saved_before_first_call
from bot.measure.blocks import LONG_CALL, PERIOD_CALLS, Horizon
from bot.measure.task import Task
from bot.model.report import FLAGGED, Condition, Measurement, Verdict
from bot.model.sides import Side, Sides
from bot.runner.launchers import Runtime
from bot.worker.protocol.messages import Calling, Clock
from bot.worker.protocol.trace import Trace, TracedOperator

GROWTH_CALLS = 1000  # A case with state is called this many times, to reveal a cost that grows from call to call.
HORIZON_SECONDS = 5.0  # Each side's time limit for those calls.
# The most bytes that a case may retain over those calls. A case that would retain more gets fewer calls.
MAX_KEPT = 1 << 30
# Ignore helpers (a case's other threads and child processes) if their CPU time is under this share of the call's time.
# That much work is too small to hide a 10% change.
MIN_HELPERS_SHARE = 0.1
SHARE_NOISE = 10  # On a busy machine, two traces of the same code can differ in that share by nearly this factor.
# Leave the garbage collector on if one side creates this many more objects per call than the other. With Python's
# default settings, that many objects trigger a collection every 14 to 40 calls.
MIN_NEW_OBJECTS = 50
# An operator counts as large from this many elements. On smaller tensors, torch uses one thread or gains next to
# nothing from more.
LARGE_OPERATOR = 1 << 14
# Bytes. For an allocation this large, glibc's default malloc may ask the kernel for new pages in every call.
LARGE_ALLOCATION = 128 << 10
PAGE_SECONDS_PER_BYTE = 1.5e-9  # The cost of new pages, 6 µs each. That is about twice what a virtual machine takes.
FIRST_CALL_NOISE = 1.2  # One traced call can take this many times as long as another by chance.
IDLE_SECONDS = 50e-6  # A call that does nothing takes less than this, even with cold caches.
IDLE_FACTOR = 5  # A call counts as idle only if it is at least this many times faster than the case's first call.
# Target lengths of a block, in nanoseconds. POOL_BLOCK is longer than it takes to wake a thread pool, or for a GPU to
# switch between processes. BACKGROUND_BLOCK spans several of Python's thread switches, which come every 5 ms.
POOL_BLOCK, BACKGROUND_BLOCK = 2e6, 20e6


@dataclass(frozen=True)
class Context:
    """What the plan needs to know about the run."""

    changed: ChangedLines
    cores: int  # 1 if the all-cores condition cannot or need not be measured.
    torch_uses_cores: bool  # The environment does not limit torch to one thread.
    steady_heap: bool
    kernels_differ: bool  # Compiled code or a library changed, so the same operator may do different work on each side.
    horizon_seconds: float = HORIZON_SECONDS


def steady_task(task: Task, traces: Sides[Trace], context: Context) -> Task:
    """The usual measurement, with the collector, the clock and the number of calls that the case needs."""
    new_objects = abs(traces.head.new_objects - traces.base.new_objects)
    collector = any(trace.collections for trace in traces) or new_objects >= MIN_NEW_OBJECTS
    task = replace(task, calling=replace(task.calling, collector=collector))
    if any(map(_may_vary, traces)):
        task = replace(task, horizon=_horizon(traces, GROWTH_CALLS, context.horizon_seconds))
    elif collector:  # A full garbage collection happens rarely, so it takes many calls to include one.
        task = replace(task, horizon=_horizon(traces, PERIOD_CALLS, context.horizon_seconds / 2))
    elif any(has_pending_lines(traces[side], side, context.changed) for side in Side):
        # No state was seen, so the line most likely needs other arguments. Hidden state gets a shorter chance.
        task = replace(task, horizon=_horizon(traces, GROWTH_CALLS, context.horizon_seconds / 10))
    if _on_gpu(traces):
        return replace(task, device="cuda", calling=replace(task.calling, clock=Clock.GPU), block_time=POOL_BLOCK)
    if not uses_helpers(traces):
        at_once = (side for side in Side if _is_steady_at_once(traces[side]) and not task.horizon)
        return replace(task, steady_at_once=frozenset(at_once))
    outlives_calls = any(trace.helpers.background or trace.changes_state for trace in traces)
    block_time = BACKGROUND_BLOCK if outlives_calls else POOL_BLOCK
    # On one core, use total CPU time, which measures the helpers' work precisely. It leaves out time spent waiting,
    # which the all-cores condition measures.
    calling = replace(task.calling, clock=Clock.TOTAL if task.threads == 1 else Clock.WALL)
    return replace(task, calling=calling, runtime=Runtime(pause=True), block_time=block_time)


def _is_steady_at_once(trace: Trace) -> bool:
    return 1e9 * trace.seconds >= LONG_CALL and trace.first_seconds <= FIRST_CALL_NOISE * trace.seconds


def further_conditions(traces: Sides[Trace], context: Context) -> Iterator[Condition]:
    """The conditions that the traces alone call for. `CheckRepeats` and the first call's time can add two more."""
    if not _on_gpu(traces) and context.cores > 1 and _parallelism_may_differ(traces, context):
        yield Condition.ALL_CORES
    if not _on_gpu(traces) and context.steady_heap and _allocate_differently(traces):
        yield Condition.DEFAULT_ALLOCATOR
    if _needs_fresh_object(traces):
        yield Condition.FRESH_OBJECT


def could_matter(condition: Condition, traces: Sides[Trace], steady: Measurement, cores: int) -> bool:
    """Whether a further condition could undo or outdo the change that the steady condition found."""
    if steady.verdict not in FLAGGED or not (steady.interval and steady.base_seconds):
        return True
    if condition is Condition.ALL_CORES:
        # All cores can make head that many times faster at best.
        return steady.interval[0] < 2 * cores or uses_helpers(traces) or parallelism_differs(traces)
    slow = Side.HEAD if steady.verdict is Verdict.REGRESSION else Side.BASE
    if condition is Condition.DEFAULT_ALLOCATOR:
        change = steady.base_seconds * min(abs(end - 1) for end in steady.interval)
        return _most_spent_on_pages(traces[slow.other]) > change / 2 or _most_spent_on_pages(traces[slow]) > change
    return True


def _most_spent_on_pages(trace: Trace) -> float:
    """The seconds that a call would lose if the allocator took new pages for every large block."""
    if not trace.work or trace.work.python_peak >= LARGE_ALLOCATION:  # Only torch's allocations are all known.
        return math.inf
    return PAGE_SECONDS_PER_BYTE * sum(size for size in trace.work.allocations if size >= LARGE_ALLOCATION)


def under(condition: Condition, steady: Task, cores: int) -> Task:
    """The task that times a case under a further condition."""
    task, calling = replace(steady, condition=condition, steady_at_once=frozenset()), steady.calling
    match condition:
        case Condition.ALL_CORES:
            runtime, block_time = Runtime(free_threads=True), max(POOL_BLOCK, steady.block_time)
            calling = replace(calling, clock=Clock.WALL)
            return replace(task, threads=cores, runtime=runtime, calling=calling, block_time=block_time)
        case Condition.DEFAULT_ALLOCATOR:
            runtime = replace(steady.runtime, default_heap=True)
            return replace(task, runtime=runtime, calling=replace(calling, heap_history=True))
        case Condition.NEW_INPUTS:
            return replace(task, calling=replace(calling, new_inputs=True))
        case Condition.FRESH_OBJECT:
            return replace(task, calling=replace(calling, first_call=True))
    calling = Calling(calling.clock, first_call=True)
    return replace(task, runtime=Runtime(pause=steady.runtime.pause, cold=True), calling=calling)


def _on_gpu(traces: Sides[Trace]) -> bool:
    return any(trace.device != "cpu" for trace in traces)


def uses_helpers(traces: Sides[Trace]) -> bool:
    return any(map(_has_helpers, traces))


def _has_helpers(trace: Trace) -> bool:
    return trace.helpers.share >= MIN_HELPERS_SHARE or bool(trace.helpers.background)


def same_work(traces: Sides[Trace]) -> bool:
    return not any(_unmatched(traces)) and len(traces.base.lines_run) == len(traces.head.lines_run)


def has_operators(trace: Trace) -> bool:
    """Whether a call works on any tensor larger than a flag or a counter."""
    return trace.work is None or any(operator.elements > 1 for operator in trace.work.operators)


def _is_idle(trace: Trace) -> bool:
    """Whether the first call did the work, and left nothing for later calls."""
    slow_first_call = trace.first_seconds >= max(IDLE_FACTOR * trace.seconds, IDLE_SECONDS)
    return slow_first_call and trace.seconds < IDLE_SECONDS and not has_operators(trace)


def _needs_fresh_object(traces: Sides[Trace]) -> bool:
    base, head = traces
    if not _is_idle(head):
        return False
    # A short call of plain Python also looks idle. Only a change in the object shows that the object was used up.
    if _is_idle(base):
        return base.first_call_changes_state
    if head.changes_state:
        # Head may do the work for many calls at once. A fresh object would redo that whole batch in every timed call,
        # and make head look slower than it is.
        return False
    # Head seems to cache its first call's result, so only a fresh object would time the real work. But if head only
    # moved that work from the set-up into the first call, a fresh object would make it look like a new cost.
    moved = 2 * saved_before_first_call(traces) >= head.first_seconds - base.first_seconds > base.first_seconds
    return has_operators(base) and not moved


def has_pending_lines(trace: Trace, side: Side, changed: ChangedLines) -> bool:
    """Whether a function that ran has a changed line that did not, other than one that raises an error."""
    texts = (changed.of(file, side).get(number) for file, number in trace.lines_skipped)
    return any(text and not text.startswith(b"raise ") for text in texts)


def _may_vary(trace: Trace) -> bool:
    """Whether a later call may do other work than the traced one."""
    branch_by_chance = trace.draws and bool(trace.lines_skipped)
    return trace.changes_state or branch_by_chance


def _horizon(traces: Sides[Trace], calls: int, seconds: float) -> Horizon:
    return Horizon(min(calls, MAX_KEPT // max(1, *(trace.kept for trace in traces))), seconds * 1e9)


def parallelism_differs(traces: Sides[Trace]) -> bool:
    """Whether the sides set other numbers of threads, or one has helpers that the other lacks."""
    base, head = ([setting.count for setting in trace.thread_settings] for trace in traces)
    if base != head or not uses_helpers(traces):
        return base != head
    less, more = sorted((trace.helpers for trace in traces), key=lambda helpers: helpers.share)
    one_sided = more.share >= MIN_HELPERS_SHARE and less.share * SHARE_NOISE < more.share
    return one_sided or (less.processes, bool(less.background)) != (more.processes, bool(more.background))


def only_helpers_in_doubt(traces: Sides[Trace]) -> bool:
    """Whether the traces are alike, and all cores are needed only because a new lock could serialise the helpers."""
    return uses_helpers(traces) and not parallelism_differs(traces) and not any(_unmatched(traces))


def _parallelism_may_differ(traces: Sides[Trace], context: Context) -> bool:
    if uses_helpers(traces) or parallelism_differs(traces):
        return True
    # A changed line that sets the thread count matters even if both sides set the same count. The traces ran on one
    # core, where a count computed from the number of cores comes out as 1.
    places = [(side, *setting.line) for side in Side for setting in traces[side].thread_settings]
    if any(number in context.changed.of(file, side) for side, file, number in places):
        return True
    if not (context.torch_uses_cores or places):
        return False
    base, head = traces.base.work, traces.head.work
    if not (base and head) or traces.base.graphs != traces.head.graphs:
        return True
    # Compiled code changed, which may affect how large operators use threads. A trace with no operators counts too,
    # because a call into a C++ extension may not show up as an operator.
    if context.kernels_differ and (not base.operators or any(map(_is_large, base.operators))):
        return True
    # If head only adds operators, it is slower on any number of cores, so timing on one is enough. If it removes or
    # replaces some, the old and the new work may differ in how well they run in parallel.
    removed, added = _unmatched(traces)
    return bool(removed) and any(map(_is_large, removed + added))


def _is_large(operator: TracedOperator) -> bool:
    return operator.elements >= LARGE_OPERATOR


def _unmatched(traces: Sides[Trace]) -> Sides[Counter[TracedOperator]]:
    base, head = (Counter(trace.work.operators if trace.work else ()) for trace in traces)
    return Sides(base - head, head - base)


def _allocate_differently(traces: Sides[Trace]) -> bool:
    base, head = traces.base.work, traces.head.work
    if not (base and head):
        return False
    before, after = (Counter(size for size in work.allocations if size >= LARGE_ALLOCATION) for work in (base, head))
    return before != after or abs(head.python_peak - base.python_peak) >= LARGE_ALLOCATION
