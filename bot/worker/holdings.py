"""Tells whether a process is still safe to fork, after it has imported something."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from . import clocks, gpu

_PROCESS = Path("/proc/self")


class Holdings(NamedTuple):
    """What this process holds that its forks would lose, or would share with each other."""

    threads: int
    processes: int
    gpu: bool
    shared: frozenset[str]  # Open files, sockets and pipes, writable shared memory, and temporary files.
    resident: int  # Resident memory, in bytes.

    @staticmethod
    def now(temporary_folder: str | None = None) -> "Holdings":
        shared = {os.devnull, *map(str, Path(temporary_folder).iterdir() if temporary_folder else ())}
        for descriptor in list((_PROCESS / "fd").iterdir()):
            with contextlib.suppress(OSError):
                shared.add(str(descriptor.readlink()))
        shared.update(line for line in (_PROCESS / "maps").read_text(errors="replace").splitlines() if " rw-s " in line)
        return Holdings(
            _threads_that_a_fork_loses(),
            len(list(clocks.descendants(os.getpid()))),
            gpu.driver_started(),
            frozenset(shared),
            int((_PROCESS / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"),
        )

    def can_fork_since(self, start: "Holdings") -> bool:
        return not (self.threads or self.processes or self.gpu) and self.shared <= start.shared


def _threads_that_a_fork_loses() -> int:
    def other_threads() -> int:
        return len(list((_PROCESS / "task").iterdir())) - 1

    # Some pools, such as OpenBLAS's, end their threads before a fork and start them again when they are next needed.
    if other_threads():
        os.waitpid(os.fork() or os._exit(0), 0)
    return other_threads()
