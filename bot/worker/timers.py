"""A timer for each device: it makes a number of calls and returns the nanoseconds that they took."""

import sys
import unittest
from collections.abc import Callable
from itertools import repeat
from time import perf_counter_ns, process_time_ns

import torch

Timer = Callable[[Callable[[], object], int], int]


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


def timer_for(device: str) -> Timer:
    if device != "cpu":
        raise unittest.SkipTest(f"there is no timer for {device}")
    # With several threads, processor time no longer says how long the core was taken away.
    return elapsed_alone if torch.get_num_threads() == 1 else elapsed
