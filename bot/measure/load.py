"""Keeps other programs from disturbing the timings on all cores.

A one-core timing can subtract the time spent waiting for its core. Threads that wait for each other cannot do that:
next to one busy process, torch on all cores is several times slower than on one. All-cores blocks therefore run only
while the machine is quiet.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path

POLL_SECONDS = 0.001
# Check the load this many times before calling the machine busy. A worker that we have just paused can still count as
# running for a moment.
SETTLING_POLLS = 3
MAX_WAIT_SECONDS = 15.0  # After this long with no quiet block, the machine counts as busy for the rest of the run.
# Tolerate one unrelated running thread per this many cores, because a large machine is never fully idle.
CORES_PER_STRAY = 8


class MachineBusyError(Exception):
    pass


def others_running() -> int:
    """Return the number of other runnable tasks on the machine. Returns 0 except on Linux."""
    try:
        return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1
    except OSError, IndexError, ValueError:
        return 0


class LoadWatch:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._busy = clock, False

    def in_a_quiet_moment[Result](self, work: Callable[[], Result], cores: int) -> Result:
        """Repeat `work` until the machine is quiet both before and after it. Our workers must be paused when idle."""
        tolerated = (os.cpu_count() or cores) - cores + cores // CORES_PER_STRAY
        deadline = self._clock() + MAX_WAIT_SECONDS
        while not self._busy:
            if _is_quiet(tolerated):
                result = work()
                if _is_quiet(tolerated):
                    return result
            self._busy = self._clock() > deadline
        raise MachineBusyError


def _is_quiet(tolerated: int) -> bool:
    for _ in range(SETTLING_POLLS):
        if others_running() <= tolerated:
            return True
        time.sleep(POLL_SECONDS)
    return False
