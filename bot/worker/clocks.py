"""Clocks for the CPU. Each makes a number of calls, and returns the nanoseconds that they took."""

import contextlib
import functools
import mmap
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from itertools import repeat
from pathlib import Path
from time import process_time_ns
from typing import ClassVar

from .real_time import perf_counter_ns

if sys.platform != "win32":
    from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage

Timer = Callable[[Callable[[], object], int], int]

# Only Linux says how long each thread has waited for a core.
HAS_SCHEDULER_STATISTICS = sys.platform == "linux" and Path("/proc/self/schedstat").exists()


def wall_time(call: Callable[[], object], count: int, then: Callable[[], object] | None = None) -> int:
    calls = repeat(None, count)
    start = perf_counter_ns()
    for _ in calls:
        call()
    if then:
        then()
    return perf_counter_ns() - start


def own_time(call: Callable[[], object], count: int) -> int:
    """Wall time, less the time spent waiting for a core. Waiting by choice, as in a sleep or for IO, counts."""
    if not HAS_SCHEDULER_STATISTICS:
        return wall_time(call, count)
    queued, waits, start = _time_queued(), getrusage(RUSAGE_SELF).ru_nvcsw, process_time_ns()
    wall = wall_time(call, count)
    busy = process_time_ns() - start
    if getrusage(RUSAGE_SELF).ru_nvcsw != waits:
        # The process blocked during the calls, as in a sleep or IO. To count that time, use wall time minus the time
        # queued for a core. This subtracts too much if our own threads queued behind each other, so never go below the
        # CPU time.
        busy = max(busy, wall - max(0, _time_queued() - queued))
    return busy if 0 < busy < wall else wall


def total_time(call: Callable[[], object], count: int) -> int:
    """The processor time of all threads and child processes."""
    if not HAS_SCHEDULER_STATISTICS:
        return wall_time(call, count)
    children, start = children_time(), process_time_ns()
    wall_time(call, count)
    return process_time_ns() - start + max(0, children_time() - children)


def children_time() -> int:
    """The processor time so far of this process's descendants, both running and ended."""
    if sys.platform == "win32":
        return 0
    total = _ended_children_time() + sum(counter.read() for counter in ChildrenOfChild.all)
    for pid in descendants(os.getpid()):
        with contextlib.suppress(OSError):
            # This expression is Linux's id for the CPU clock of process `pid`, as clock_getcpuclockid(3) would return
            # it.
            total += time.clock_gettime_ns((~pid << 3) | 2)
    return total


def _ended_children_time() -> int:
    usage = getrusage(RUSAGE_CHILDREN)
    return round((usage.ru_utime + usage.ru_stime) * 1e9)


class ChildrenOfChild:
    """The processor time of a child's own ended children, which the system credits to us only when that child ends."""

    all: ClassVar[list["ChildrenOfChild"]] = []

    def __init__(self) -> None:
        """Call this before the fork. The child then shares the memory that holds the time."""
        self._shared = memoryview(mmap.mmap(-1, 8)).cast("q")
        self.all.append(self)

    def update(self) -> None:
        """Call this in the child."""
        self._shared[0] = _ended_children_time()

    def read(self) -> int:
        return self._shared[0]


def descendants(pid: int) -> Iterator[int]:
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                for child in map(int, (thread / "children").read_bytes().split()):
                    yield from (child, *descendants(child))


def seconds_queued(pid: int) -> float:
    """How long another process's main thread has waited for a core, or 0 if the system does not say."""
    with contextlib.suppress(OSError), Path(f"/proc/{pid}/schedstat").open("rb", buffering=0) as file:
        return _queued(file.fileno()) / 1e9
    return 0


def _time_queued() -> int:
    """How long this process's threads have waited for a core."""
    # With one thread, reuse a file that is already open. This function runs around every timed block, and opening files
    # would take longer than many blocks do.
    if threading.active_count() == 1:
        return _queued(_own_statistics(os.getpid()))
    total = 0
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError), (thread / "schedstat").open("rb", buffering=0) as file:
            total += _queued(file.fileno())
    return total


@functools.cache
def _own_statistics(pid: int) -> int:
    return os.open(f"/proc/{pid}/schedstat", os.O_RDONLY)


def _queued(statistics: int) -> int:
    """Read the waiting time from an open schedstat file. 64 bytes hold its three numbers."""
    return int(os.pread(statistics, 64, 0).split()[1])
