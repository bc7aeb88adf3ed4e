"""Two ways to start a fresh worker: fork it from a common parent, or spawn a new interpreter."""

import contextlib
import functools
import json
import os
import platform
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import bot.worker
from bot.errors import UserError
from bot.project.untrusted import untrusted_environment
from bot.runner.cleanup import Scratch, kill_group
from bot.worker.protocol.channel import Channel
from bot.worker.protocol.forking import NAMES_PER_MESSAGE, Command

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

    def launch(self, launches: Sequence[Launch], cores: Cores) -> list[Process]:
        """Start one worker per item of `launches`, all from the same state."""

    def preload(self, modules: Collection[str]) -> None:
        """Import these modules ahead of time for later workers, if the launcher can."""

    def close(self) -> None: ...


class Spawner:
    """Starts a new interpreter per worker. This is slower, as each imports torch, but the interpreters may differ."""

    name = "spawn"

    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = environment

    def launch(self, launches: Sequence[Launch], cores: Cores) -> list[Process]:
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

    def preload(self, modules: Collection[str]) -> None:
        pass

    def close(self) -> None:
        pass


def control_sockets() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(type=socket.SOCK_SEQPACKET)


class Forker:
    """Forks workers from a parent process, which it commands through a socket."""

    def __init__(self, control: socket.socket, pid: int, python: str, log: Path, has_project: bool = False) -> None:
        self._control, self._pid, self._python, self._log = control, pid, python, log
        self._has_project, self._used = has_project, False
        self._preloaded: set[str] = set()
        self._lock = threading.RLock()

    def fork(self, log_file: Path, cores: Cores, control: socket.socket | None = None) -> Process:
        """A worker that is given a `control` socket can become a parent itself."""
        (their_input, our_output), (our_input, their_output) = os.pipe(), os.pipe()
        channel = Channel(os.fdopen(our_input, "rb"), os.fdopen(our_output, "wb"))
        with os.fdopen(their_input), os.fdopen(their_output, "wb"), log_file.open("ab") as log:
            descriptors = [their_input, their_output, log.fileno(), *([control.fileno()] if control else [])]
            pid = self._ask(Command.FORK, list(cores), descriptors)
        self._used = True
        wait, reap = functools.partial(self._ask, Command.WAIT, pid), functools.partial(self._tell, Command.REAP, pid)
        return Process(pid, self._pid, channel, log_file, wait, reap, self._log if self._has_project else None)

    def preload(self, modules: Collection[str]) -> None:
        with self._lock:
            new = [name for name in modules if name not in self._preloaded]
            self._preloaded.update(new)
            for start in range(0, len(new), NAMES_PER_MESSAGE):
                self._tell(Command.IMPORT, new[start : start + NAMES_PER_MESSAGE])

    def _tell(self, command: Command, argument: int | list[int] | list[str], descriptors: Sequence[int] = ()) -> None:
        with contextlib.suppress(OSError):  # If the parent has died, the next `_ask` reports it.
            socket.send_fds(self._control, [json.dumps([command, argument]).encode()], descriptors)

    def _ask(self, command: Command, argument: int | list[int] | list[str], descriptors: Sequence[int] = ()) -> int:
        with self._lock:
            self._tell(command, argument, descriptors)
            try:
                return int(self._control.recv(64))
            except (OSError, ValueError):
                raise cannot_start(self._python, self._log.read_text(errors="replace")) from None


class CommonParent(Forker):
    """The parent of both sides' workers. It starts importing torch as soon as it is created."""

    name = "fork"

    def __init__(self, python: str, environment: dict[str, str], scratch: Scratch) -> None:
        self._scratch = scratch
        log_file = Path(tempfile.mkdtemp(dir=scratch.folder), "parent.log")
        control, theirs = control_sockets()
        with theirs, log_file.open("ab") as log:
            self._parent = subprocess.Popen(
                [python, BOOT, "parent"],
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
        scratch.watch(self._parent.pid)
        super().__init__(control, self._parent.pid, python, log_file)

    def launch(self, launches: Sequence[Launch], cores: Cores) -> list[Process]:
        # Hold the lock so that no module is preloaded between the forks. Both sides must start from the same state.
        with self._lock:
            return [self.fork(log_file, cores) for _, log_file in launches]

    def close(self) -> None:
        self._control.close()
        if not self._used:
            kill_group(self._parent.pid)
        self._parent.wait()
        self._scratch.forget(self._parent.pid)


def cannot_start(python: str, log: str) -> UserError:
    last = log.strip().rpartition("\n")[2] or "it exited"
    return UserError(f"Cannot run benchmarks with {python} ({last}). Name an interpreter that has torch with --python.")
