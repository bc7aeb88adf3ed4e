"""How a worker's process is set up, and the launcher that spawns one. `parents.py` has the launcher that forks."""

import os
import platform
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import bot.worker
from bot.errors import UserError
from bot.project.untrusted import untrusted_environment
from bot.worker.protocol.channel import Channel

BOOT = str(Path(bot.worker.__file__).with_name("boot.py"))

MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 8 << 30  # Bytes.

# By default glibc's malloc adapts its thresholds to what was freed earlier, so a harmless import can look like a large
# change. These settings fix the thresholds at their largest values, in bytes, and turn off the caches of small freed
# blocks (tcache and fastbins).
STEADY_HEAP = ":".join(
    f"glibc.malloc.{setting}"
    for setting in ("mmap_threshold=33554432", "trim_threshold=4294967296", "tcache_count=0", "mxfast=0")
)


def has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


def can_fork() -> bool:
    return hasattr(os, "fork") and hasattr(os, "sched_setaffinity") and has_glibc()


@dataclass(frozen=True)
class Runtime:
    """How a worker's process is set up. The defaults give the least noisy timings."""

    free_threads: bool = False  # torch, BLAS and the project choose their own numbers of threads.
    default_heap: bool = False
    cold: bool = False  # The worker starts with only torch imported, and reuses no kernels that other workers compiled.
    # Pause the worker and its children while the other side runs. Workers with several threads are paused anyway.
    pause: bool = False


QUIET = Runtime()


def worker_environment(folder: Path, steady_heap: bool, free_threads: bool) -> dict[str, str]:
    environment = untrusted_environment() | {
        "OPBENCH_SCRATCH": str(folder),  # Lets the clean-up find the processes that a case leaves behind.
        "PYTHONHASHSEED": "0",
        "PYTHONUNBUFFERED": "1",
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
        "TRITON_CACHE_DIR": str(folder / "triton"),
    }
    if not free_threads:  # Each worker sets its own torch thread count after it starts.
        environment |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    if steady_heap:
        environment["GLIBC_TUNABLES"] = ":".join(filter(None, [environment.get("GLIBC_TUNABLES"), STEADY_HEAP]))
    return environment


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    channel: Channel
    log: Path
    wait: Callable[[], int]  # Waits for the process and returns its exit status, negative for a signal.
    reap: Callable[[], object]  # Call this after killing the process. It lets the system reuse the process's id.
    side_parent_log: Path | None = None  # Set if the process was forked from a side parent.


Launch = tuple[str, Path]  # An interpreter, and the file for the worker's output.
Cores = Sequence[int]
StartProcesses = Callable[[Sequence[Launch], Cores], list[Process]]


class Launcher(Protocol):
    name: str

    def launch(self, launches: Sequence[Launch], cores: Cores, cold: bool) -> list[Process]:
        """Start one worker per item of `launches`, all from the same state. A cold one inherits only torch."""

    def close(self) -> None: ...


class Spawner:
    """Starts a new interpreter per worker. This is slower, as each imports torch, but the interpreters may differ."""

    name = "spawn"

    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = environment

    def launch(self, launches: Sequence[Launch], cores: Cores, cold: bool) -> list[Process]:
        return [self._spawn(*launch) for launch in launches]  # Workers inherit the calling thread's cores.

    def _spawn(self, python: str, log_file: Path) -> Process:
        with log_file.open("ab") as log:
            child = subprocess.Popen(
                [python, BOOT, "worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=self._environment,
                start_new_session=True,
            )
        assert child.stdin
        assert child.stdout
        return Process(child.pid, child.pid, Channel(child.stdout, child.stdin), log_file, child.wait, child.wait)

    def close(self) -> None:
        pass


def cannot_start(python: str, log: str) -> UserError:
    last = log.strip().rpartition("\n")[2] or "it exited"
    return UserError(f"Cannot run benchmarks with {python} ({last}). Name an interpreter that has torch with --python.")
