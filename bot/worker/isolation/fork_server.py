"""Starts the server from which `multiprocessing` forks its children, as it does by default from Python 3.14.

In a program, that server imports the main script, and so torch and the project, and its children start at once. Ours
would import neither, and every DataLoader worker would take seconds to start. So we fork the server from the worker,
which has those imports already.
"""

import contextlib
import os
import sys
import threading
import warnings
from collections.abc import Sequence
from multiprocessing import forkserver, resource_tracker, util
from typing import Any

from .. import clocks, gpu

_STARTS_SERVER = "multiprocessing.forkserver import main"


def fork_from_worker() -> None:
    spawn = util.spawnv_passfds

    def spawn_or_fork(path: Any, arguments: Any, descriptors: Sequence[int]) -> int:
        code = next((word for word in arguments if _STARTS_SERVER in str(word)), None)
        if code is None:
            return spawn(path, arguments, descriptors)
        if gpu.driver_started() or sys.platform != "linux":  # A fork could not use the GPU, or system libraries.
            return spawn(path, [f"import torch; {code}" if word is code else word for word in arguments], descriptors)
        # OpenMP's pool belongs to the thread that made it, and hangs in a fork. A new thread has none.
        command, ended, pids = arguments[arguments.index(code) :], clocks.ChildrenOfChild(), []
        thread = threading.Thread(target=lambda: pids.append(_fork(command, descriptors, ended)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            thread.start()
            thread.join()
        return pids[0]

    util.spawnv_passfds = spawn_or_fork  # type: ignore[assignment]


def servers() -> set[int | None]:
    """The ids of the processes that `multiprocessing` keeps for itself. They do none of a case's work."""
    return {forkserver._forkserver._forkserver_pid, resource_tracker._resource_tracker._pid}  # type: ignore[attr-defined]


def _fork(command: list[str], descriptors: Sequence[int], ended: clocks.ChildrenOfChild) -> int:
    """`command` is what would follow `python -c`."""
    if pid := os.fork():
        return pid
    try:
        _disconnect_all_but(descriptors)
        forkserver.ForkServer.__init__(forkserver._forkserver)  # Its lock was held during the fork.
        report = forkserver.write_signed

        def count_and_report(descriptor: int, number: int) -> None:
            """The server calls this when a child has ended, before the worker can know that."""
            ended.update()
            report(descriptor, number)

        forkserver.write_signed = count_and_report  # type: ignore[assignment]
        sys.argv[:] = ["-c", *command[1:]]
        exec(command[0], {})
    finally:
        os._exit(0)


def _disconnect_all_but(kept: Sequence[int]) -> None:
    """Closing the descriptors would let new files take their numbers, while inherited objects still use those."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, null, *kept}:  # noqa: PTH208
        with contextlib.suppress(OSError):
            os.dup2(null, descriptor)
