"""Forks the workers' common parent from a process that has already imported torch, which saves seconds a run.

This file is both the server's script and its client. A parent that needs another interpreter or other start-up
variables is started in the usual way.
"""

import contextlib
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

# A process reads these only while it starts.
START_UP_VARIABLES = ("GLIBC_TUNABLES", "OMP_NUM_THREADS", "PYTHONHASHSEED", "PYTHONHOME", "LD_PRELOAD")


def adopt(environment):
    """Act as if this interpreter had started with these variables."""
    os.environ.clear()
    os.environ.update(environment)
    entries = [entry for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if entry]
    sys.path[:0] = entries
    for entry in entries:
        if (customisation := Path(entry, "sitecustomize.py")).exists():  # The tests simulate a clock through one.
            runpy.run_path(str(customisation))


@contextlib.contextmanager
def running(address, boot, environment):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen()
        with subprocess.Popen([sys.executable, "-P", __file__, boot], stdin=listener, env=environment) as server:
            yield
            server.kill()


class ForkedParent:
    """Has the part of `subprocess.Popen` that the bot uses."""

    def __init__(self, address, environment, control, log):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
            connection.connect(address)
            request = json.dumps([environment, str(Path.cwd())]).encode()
            socket.send_fds(connection, [request], [control.fileno(), log.fileno()])
            self.pid = int(connection.recv(64))

    def wait(self):
        while Path(f"/proc/{self.pid}/cwd").exists():
            time.sleep(0.005)


def _serve(boot):
    gc.disable()
    importlib.import_module("torch")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then collects the children that end.
    listener = socket.socket(fileno=0)
    while True:
        connection, _ = listener.accept()
        request, (control, log), _, _ = socket.recv_fds(connection, 1 << 17, 2)
        if os.fork() == 0:
            listener.detach()
            _become_parent(boot, connection, control, log, *json.loads(request))
        for descriptor in (connection.detach(), control, log):
            os.close(descriptor)


def _become_parent(boot, connection, control, log, environment, folder):
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    connection.send(b"%d" % os.getpid())
    for target, descriptor in enumerate((control, log, log)):
        os.dup2(descriptor, target)
    for descriptor in (connection.detach(), control, log):
        os.close(descriptor)
    os.chdir(folder)
    adopt(environment)
    sys.argv = [boot, "parent"]
    sys.modules["__main__"].__file__ = boot  # A child that `multiprocessing` spawns imports that file again.
    exec(compile(Path(boot).read_text(), boot, "exec"), {"__name__": "__main__", "__file__": boot})


if __name__ == "__main__":
    _serve(sys.argv[1])
