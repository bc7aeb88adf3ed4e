"""Finds the threads and child processes that do part of a case's work."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable

from ... import clocks, real_time
from ...isolation import fork_server
from ...protocol.trace import Helpers

# How long we sleep to see which threads keep running between calls. Most polling threads wake up within this time.
IDLE_SECONDS = 0.15
# Ignore a thread that is busy for less than this fraction of IDLE_SECONDS. It cannot slow a call enough to be reported
# at the usual threshold.
BUSY_SHARE = 0.02
# A case may use its helper threads or processes only in occasional calls. To catch that, we keep calling it until we
# hit one of these limits.
RARE_WORK_CALLS, RARE_WORK_SECONDS = 300, 0.3


def time_call(call: Callable[[], object]) -> tuple[float, float]:
    """The seconds of one call, and the share of them for which other threads and processes were running."""
    # Read the thread's clock first at the start and last at the end. Its interval then encloses the process clock's, so
    # the time spent reading clocks is never mistaken for other threads' work.
    children, own, everyone = clocks.children_time(), time.thread_time_ns(), time.process_time_ns()
    nanoseconds = clocks.own_time(call, 1)
    in_threads = time.process_time_ns() - everyone - (time.thread_time_ns() - own)
    return nanoseconds / 1e9, (max(0, in_threads) + clocks.children_time() - children) / max(nanoseconds, 1)


def helpers(share: float, further_call: Callable[[], object] | None) -> Helpers:
    """Pass `further_call` for a case with state, which may hand work to its helpers in only some calls."""
    others = tuple(thread for thread in threading.enumerate() if thread is not threading.current_thread())
    processes = len({*clocks.descendants(os.getpid())} - fork_server.servers())
    background = _running_when_idle(others) if others else ()
    if further_call and (others or processes):
        share = max(share, time_call(lambda: _call_for_a_while(further_call))[1])
    return Helpers(share, processes, background)


def _call_for_a_while(call: Callable[[], object]) -> None:
    deadline = real_time.monotonic() + RARE_WORK_SECONDS
    # Ignore an error in these extra calls. If it recurs when the case is timed, it is handled there.
    with contextlib.suppress(Exception):
        for _ in range(RARE_WORK_CALLS):
            if real_time.monotonic() > deadline:
                break
            call()


@functools.lru_cache(maxsize=1)
def _running_when_idle(threads: tuple[threading.Thread, ...]) -> tuple[str, ...]:
    before = list(map(_processor_seconds, threads))
    time.sleep(IDLE_SECONDS)
    used = (_processor_seconds(thread) - start for thread, start in zip(threads, before, strict=True))
    return tuple(
        thread.name for thread, seconds in zip(threads, used, strict=True) if seconds > BUSY_SHARE * IDLE_SECONDS
    )


def _processor_seconds(thread: threading.Thread) -> float:
    """Falls back on the process's clock where threads have no clocks of their own."""
    try:
        # This expression is Linux's id for the CPU clock of that thread.
        return time.clock_gettime((~(thread.native_id or 0) << 3) | 6)
    except (OSError, AttributeError):
        return time.process_time() if thread.is_alive() else 0
