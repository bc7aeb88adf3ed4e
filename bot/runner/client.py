"""The controller's connection to one worker. It sends requests, enforces limits and reports why the worker died."""

import contextlib
import math
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec

from bot.runner.cleanup import kill_group
from bot.runner.launchers import Process
from bot.worker.protocol.messages import Close, Fault, Open, Reply, Request, RunProbe

MAX_OUTPUT = 16 << 20  # The maximum bytes of output per case in one worker. More is treated as a runaway loop.
KEPT_OUTPUT = 4000  # Characters kept from the end of a failure's output, enough for a traceback.
MAX_CAUSE = 500  # The maximum characters in a failure's cause, so that it fits in a report row.


class WorkerError(Exception):
    """A case, or a suite's file, could not run."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.cause)
        self.cause = fault.cause[:MAX_CAUSE].encode(errors="replace").decode()
        self.output = fault.output[-KEPT_OUTPUT:].encode(errors="replace").decode()
        self.skipped, self.fault = fault.skipped, replace(fault, cause=self.cause, output=self.output)
        self.fatal = fault.fatal  # The worker crashed, hung, flooded its output or lost its GPU.


class Client:
    def __init__(
        self, process: Process, root: str, timeout: float, clock: Callable[[], float], pause_when_idle: bool
    ) -> None:
        """`root` is the path of the worker's tree. It is stripped from the paths in error messages."""
        self.process, self.dead = process, False
        self.compiling_flag = (process.side_parent_log or process.log).with_name("compiling")
        self._root, self._timeout, self._clock = root, timeout, clock
        self._pause_when_idle = pause_when_idle and sys.platform != "win32"
        self._time_left = self._deadline = math.inf
        self._kill_reason: str | None = None

    def reset_limits(self, seconds: float = math.inf) -> None:
        """Begin a new case, with a full allowance of output, and of time unless `seconds` is less."""
        self._time_left = min(seconds, self._timeout)
        if self.process.log.stat().st_size:
            os.truncate(self.process.log, 0)

    def ask(self, request: Request[Reply]) -> Reply:
        if isinstance(request, Open | RunProbe):
            self._time_left = max(self._time_left, request.address.timeout)
        self._deadline = self._clock() + self._time_left
        try:
            if self._pause_when_idle:
                self._signal_group(signal.SIGCONT)
            self.process.channel.send_request(request)
            reply = self.process.channel.receive_reply()
        except OSError, ValueError:
            raise self._death() from None
        finally:
            self._time_left, self._deadline = self._deadline - self._clock(), math.inf
        if isinstance(request, Close):
            self._check_output()
        if self._kill_reason:
            raise self._death()
        if self._pause_when_idle:
            self._pause()
        if "fault" in reply:
            fault = msgspec.convert(reply["fault"], Fault)
            self.dead = fault.fatal
            raise self._error(fault)
        try:
            value: Reply = msgspec.convert(reply["value"], request.reply_type())
        except msgspec.ValidationError as error:  # The measured code may have put anything where a number should be.
            self.dead = True
            raise self._error(Fault(f"The worker's reply could not be read: {error}", fatal=True)) from None
        return value

    def enforce_limits(self) -> None:
        """End the worker if it hangs or floods its output. Another thread calls this at short intervals."""
        if self._kill_reason:
            kill_group(self.process.pid)
        elif self.compiling_flag.exists():
            # Extend the deadline while the worker compiles, because compiling may take far longer than the timeout.
            self._deadline = max(self._deadline, self._clock() + self._timeout)
        elif self._clock() > self._deadline:
            self._kill_reason = f"Timed out after {self._timeout:g} s (see --timeout)"
            if sys.platform != "win32":
                # This signal makes the worker print its stack. The next call of this method kills the worker.
                os.kill(self.process.pid, signal.SIGUSR1)
        else:
            self._check_output()

    def _check_output(self) -> None:
        if self.process.log.stat().st_size > MAX_OUTPUT:
            self._kill_reason = f"Flooded its output with more than {MAX_OUTPUT >> 20} MB"

    def _pause(self) -> None:
        """Stop the worker and its children, and wait until the worker's threads have stopped.

        Otherwise a spinning thread pool or a prefetching child would take cores from the side being timed.
        """
        self._signal_group(signal.SIGSTOP)
        for thread in Path(f"/proc/{self.process.pid}/task").glob("*/stat"):
            with contextlib.suppress(OSError):
                while thread.read_bytes().rpartition(b") ")[2][:1] in b"RS":  # Running or sleeping: not yet stopped.
                    os.sched_yield()

    def _signal_group(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):  # A newly forked worker has no process group of its own yet.
            os.killpg(self.process.pid, number)

    def _death(self) -> WorkerError:
        self.dead = True
        kill_group(self.process.pid)
        status = self.process.wait()
        if status < 0:
            ending = f"Killed by {signal.Signals(-status).name} ({signal.strsignal(-status)})"
        else:
            ending = f"Exited with status {status}"
        lines = self.process.log.read_bytes()[-16 * KEPT_OUTPUT :].decode(errors="replace").splitlines()
        output = "\n".join(line for line in lines if not _is_our_frame(line))
        return self._error(Fault(self._kill_reason or ending, output, fatal=True))

    def _error(self, fault: Fault) -> WorkerError:
        """Build an error with paths relative to the project's root. The scratch folder is gone when users read it."""
        cause, output = (text.replace(self._root + os.sep, "") for text in (fault.cause, fault.output))
        return WorkerError(replace(fault, cause=cause, output=output))


def _is_our_frame(line: str) -> bool:
    ours = f'  File "{Path(__file__).parents[1] / "worker"}'
    return line.startswith((ours, '  File "<frozen', "Extension modules:"))
