"""The commands that the controller sends to a parent. Each message is a command and its argument, as JSON."""

from enum import Enum

MESSAGE_SIZE = 1 << 17  # The maximum bytes per message. This fits in a socket's default buffer.


class Command(str, Enum):
    # Forks a worker and returns its pid. The argument lists the cores to pin the worker to. The message also carries
    # file descriptors: the worker's input, output and log, plus a control socket if the worker may become a parent.
    FORK = "fork"
    WAIT = "wait"  # Takes a worker's pid. Returns its exit status, negative for a signal.
    REAP = "reap"  # Takes the pid of a killed worker, and lets the parent collect it with `waitpid`.
    # Forks another parent, which imports more modules for its workers to inherit. The message carries the new parent's
    # control socket, and a JSON file with the arguments of `preloading.preload`. The new parent answers on its own
    # socket with that function's result.
    PRELOAD = "preload"
