"""The controller's side of the processes from which workers are forked."""

import contextlib
import functools
import json
import os
import socket
import subprocess
import tempfile
import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

from bot.errors import UserError
from bot.runner.cleanup import Scratch, kill_group
from bot.runner.launchers import BOOT, Cores, Launch, Process, cannot_start
from bot.runner.shared_modules import SharedModules
from bot.worker.protocol.channel import Channel
from bot.worker.protocol.forking import Command


def control_sockets() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(type=socket.SOCK_SEQPACKET)


@dataclass(frozen=True)
class Parent:
    """A process that forks workers on commands from a socket."""

    control: socket.socket
    identity: int  # Workers whose parents have the same identity inherit the same import of torch or of the project.
    python: str
    log: Path
    side_parent_log: Path | None = None  # Set if the process has imported one side.
    modules: frozenset[str] = frozenset()  # The shared modules that it has imported.
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def fork(self, log_file: Path, cores: Cores, control: socket.socket | None = None) -> Process:
        """A worker that is given a `control` socket can become a parent itself."""
        (their_input, our_output), (our_input, their_output) = os.pipe(), os.pipe()
        channel = Channel(os.fdopen(our_input, "rb"), os.fdopen(our_output, "wb"))
        with os.fdopen(their_input), os.fdopen(their_output, "wb"), log_file.open("ab") as log:
            descriptors = [their_input, their_output, log.fileno(), *([control.fileno()] if control else [])]
            pid = self._ask(Command.FORK, list(cores), descriptors)
        wait, reap = functools.partial(self._ask, Command.WAIT, pid), functools.partial(self._tell, Command.REAP, pid)
        return Process(pid, self.identity, channel, log_file, wait, reap, self.side_parent_log)

    def with_modules(self, modules: list[str], reserved: Collection[str]) -> Parent | int:
        """Return a fork of this parent that has imported the modules, or the index of the first that is unsafe."""
        control, theirs = control_sockets()
        with theirs, tempfile.TemporaryFile("w+") as request:
            json.dump({"modules": modules, "reserved": list(reserved)}, request)
            request.seek(0)
            self._tell(Command.PRELOAD, 0, [theirs.fileno(), request.fileno()])
        with contextlib.ExitStack() as unless_safe:
            unless_safe.enter_context(control)
            successor = replace(self, control=control, modules=self.modules.union(modules))
            if (safe := successor._receive()) < len(modules):
                return safe
            unless_safe.pop_all()
        return successor

    def _tell(self, command: Command, argument: int | list[int], descriptors: Sequence[int] = ()) -> None:
        with contextlib.suppress(OSError):  # If the parent has died, the next `_receive` reports it.
            socket.send_fds(self.control, [json.dumps([command, argument]).encode()], descriptors)

    def _ask(self, command: Command, argument: int | list[int], descriptors: Sequence[int] = ()) -> int:
        with self._lock:
            self._tell(command, argument, descriptors)
            return self._receive()

    def _receive(self) -> int:
        try:
            return int(self.control.recv(64))
        except OSError, ValueError:
            raise cannot_start(self.python, self.log.read_text(errors="replace")) from None


class Forker:
    """A parent, and its successors that have imported more and more of the shared modules.

    An import cannot be undone, so each is tried in a fork. If it proves safe, that fork is the parent of later workers.
    """

    def __init__(self, first: Parent, shared: SharedModules) -> None:
        self.shared, self._parents, self._lock = shared, [first], threading.Lock()

    def newest(self) -> Parent:
        """Return a parent that has all the shared modules which are safe to import."""
        with self._lock:
            while modules := self.shared.missing_from(self._parents[-1].modules):
                self._preload(modules)
            return self._parents[-1]

    def _preload(self, modules: list[str]) -> None:
        try:
            result = self._parents[-1].with_modules(modules, self.shared.reserved)
        except UserError:  # One of the imports crashed or hung.
            self.shared.refuse(modules)
            return
        if isinstance(result, Parent):
            self._parents.append(result)
            return
        self.shared.refuse_package(modules[result:])
        if result:  # Keep the safe modules now, so that another unsafe one does not cost their time again.
            self._preload(modules[:result])

    def close(self) -> None:
        for parent in self._parents:
            parent.control.close()


class CommonParent(Forker):
    """The parent of both sides' workers. It starts importing torch as soon as it is created."""

    name = "fork"

    def __init__(self, python: str, environment: dict[str, str], scratch: Scratch, shared: SharedModules) -> None:
        self._scratch, self._used = scratch, False
        log_file = Path(tempfile.mkdtemp(dir=scratch.folder), "parent.log")
        control, theirs = control_sockets()
        with theirs, log_file.open("ab") as log:
            self._process = start_interpreter(python, environment, theirs, log)
        scratch.watch(self._process.pid)
        super().__init__(Parent(control, self._process.pid, python, log_file), shared)

    def launch(self, launches: Sequence[Launch], cores: Cores, cold: bool) -> list[Process]:
        parent, self._used = self._parents[0] if cold else self.newest(), True
        return [parent.fork(log_file, cores) for _, log_file in launches]

    def close(self) -> None:
        super().close()
        if not self._used:
            kill_group(self._process.pid)
        self._process.wait()
        self._scratch.forget(self._process.pid)


def start_interpreter(
    python: str, environment: dict[str, str], control: socket.socket, log: BinaryIO
) -> subprocess.Popen[bytes]:
    command = [python, BOOT, "parent"]
    return subprocess.Popen(
        command, stdin=control.fileno(), stdout=log, stderr=log, env=environment, start_new_session=True
    )
