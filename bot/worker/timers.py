"""A timer for each device: it makes a number of calls and returns the nanoseconds that they took."""

import sys
import unittest
from collections.abc import Callable
from itertools import repeat
from time import perf_counter_ns, process_time_ns
from typing import Any

import torch

Timer = Callable[[Callable[[], object], int], int]

HOLDS = (10**6, 10**7, 10**8)  # In GPU cycles: about 0.5, 5 and 50 ms.


def elapsed(call: Callable[[], object], count: int) -> int:
    calls = repeat(None, count)
    start = perf_counter_ns()
    for _ in calls:
        call()
    return perf_counter_ns() - start


if sys.platform == "win32":
    elapsed_alone = elapsed
else:
    from resource import RUSAGE_SELF, getrusage

    def elapsed_alone(call: Callable[[], object], count: int) -> int:
        """Elapsed time, less any for which the core was taken away. Waiting by choice, as in a sleep, still counts."""
        waits, start = getrusage(RUSAGE_SELF).ru_nvcsw, process_time_ns()
        wall = elapsed(call, count)
        busy = process_time_ns() - start
        return busy if 0 < busy < wall and getrusage(RUSAGE_SELF).ru_nvcsw == waits else wall


def elapsed_on_gpu(call: Callable[[], object], count: int) -> int:
    """From an idle GPU to the end of the last kernel, with any gaps in which it waited for a launch."""
    start, end = _events()
    torch.cuda.synchronize()
    start.record()
    elapsed(call, count)
    end.record()
    return _between(start, end)


def launch_and_kernels(call: Callable[[], object]) -> tuple[int, int] | None:
    """How long the host takes to queue one call, and how long its kernels take when none waits for the host.

    The GPU is kept busy until all are queued. That cannot be done for a call that waits for the GPU, which gets None.
    """
    for cycles in HOLDS:
        start, end = _events()
        torch.cuda.synchronize()
        torch.cuda._sleep(cycles)  # type: ignore[no-untyped-call]
        start.record()
        launch = elapsed(call, 1)
        end.record()
        if not start.query():
            return launch, _between(start, end)
    return None


def _events() -> list[Any]:
    return [torch.cuda.Event(enable_timing=True) for _ in range(2)]  # type: ignore[no-untyped-call]


def _between(start: Any, end: Any) -> int:
    torch.cuda.synchronize()
    return round(float(start.elapsed_time(end)) * 1e6)


def timer_for(device: str) -> Timer:
    if device == "cuda":
        return elapsed_on_gpu
    if device != "cpu":
        raise unittest.SkipTest(f"there is no timer for {device}")
    # With several threads, processor time no longer says how long the core was taken away.
    return elapsed_alone if torch.get_num_threads() == 1 else elapsed
