"""Forks workers on request. Both the common parent and the side parents do this."""

import json
import os
import socket
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .preloading import preload
from .protocol.channel import Channel
from .protocol.forking import MESSAGE_SIZE, Command

# The most file descriptors that a command carries: the new worker's input, output and log, plus a control socket if
# that worker may become a parent.
MAX_DESCRIPTORS = 4


class Forked(NamedTuple):
    channel: Channel
    control: int | None  # The socket on which this worker will receive commands if it becomes a parent.


def fork_on_request(descriptor: int, after_preload: Callable[[], object] = lambda: None) -> Forked:
    """Serve the commands that arrive on a socket. This returns only in the new workers."""
    control = socket.socket(fileno=descriptor)
    ending: list[int] = []  # The children to collect: killed workers, and parents that end when their socket closes.
    for command, argument, descriptors in _commands(control):
        if command == Command.WAIT:
            control.send(b"%d" % _exit_status(argument))
        elif command == Command.REAP:
            # Reap a worker only after the controller asks. Reaping frees the pid, so doing it earlier could make the
            # controller send a signal to an unrelated process.
            ending.append(argument)
        elif (pid := os.fork()) == 0:
            control.close()
            if command == Command.FORK:
                return _become_worker(argument, *descriptors)
            return _become_parent(after_preload, *descriptors)
        elif command == Command.FORK:
            control.send(b"%d" % pid)
            ending = [child for child in ending if os.waitpid(child, os.WNOHANG)[0] == 0]
        else:
            ending.append(pid)
        for received in descriptors:
            os.close(received)
    for child in ending:
        os.waitpid(child, 0)
    os._exit(0)


def _commands(control: socket.socket) -> Iterator[tuple[Command, Any, list[int]]]:
    while True:
        data, descriptors, _, _ = socket.recv_fds(control, MESSAGE_SIZE, MAX_DESCRIPTORS)
        if not data:
            return
        command, argument = json.loads(data)
        yield command, argument, descriptors


def _become_parent(after_preload: Callable[[], object], control: int, request: int) -> Forked:
    os.set_inheritable(control, False)
    with os.fdopen(request) as file:
        arguments = json.load(file)
    safe = preload(**arguments)
    after_preload()
    os.write(control, b"%d" % safe)
    return fork_on_request(control, after_preload)


def _exit_status(pid: int) -> int:
    status = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert status is not None
    return status.si_status if status.si_code == os.CLD_EXITED else -status.si_status


def _become_worker(cores: list[int], incoming: int, outgoing: int, log: int, control: int | None = None) -> Forked:
    os.setsid()
    if cores:
        os.sched_setaffinity(0, cores)
    os.dup2(log, 1)
    os.dup2(log, 2)
    for descriptor in filter(None, (incoming, outgoing, control)):
        os.set_inheritable(descriptor, False)
    return Forked(Channel(os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb")), control)
