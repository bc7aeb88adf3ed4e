"""Runs the real command in a fork of a process that has already imported it, which saves a second or two a run."""

import contextlib
import functools
import multiprocessing
import os
import sys
import tempfile
from multiprocessing import forkserver
from pathlib import Path

from bot.cli import main
from bot.runner import launchers, parents
from tests import torch_server

_torch_servers = []  # The address of each, and the variables that it was started with.


@contextlib.contextmanager
def servers(folder):
    forkserver.set_forkserver_preload(["scipy.stats", "rich.progress", "bot.cli.compare", "bot.history.comparing"])
    forkserver.ensure_running()
    with contextlib.ExitStack() as stack:
        for steady_heap in (True, False) if launchers.can_fork() else ():
            address = str(folder / f"{steady_heap:d}")
            environment = launchers.worker_environment(folder, steady_heap, free_threads=False)
            stack.enter_context(torch_server.running(address, launchers.BOOT, environment))
            _torch_servers.append((address, environment))
        yield


def run(arguments, folder):
    """The exit status, the standard output and the standard error."""
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, name) for name in ("stdout", "stderr")]
        process = multiprocessing.get_context("forkserver").Process(
            target=_main, args=(arguments, folder, dict(os.environ), outputs, _torch_servers)
        )
        process.start()
        process.join()
        return process.exitcode, *(path.read_text() for path in outputs)


def _main(arguments, folder, environment, outputs, torch_servers):
    torch_server.adopt(environment)
    os.chdir(folder)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    parents.start_interpreter = functools.partial(_start_parent, torch_servers, parents.start_interpreter)
    sys.argv = ["bot", *map(str, arguments)]
    main()


def _start_parent(torch_servers, as_usual, python, environment, control, log):
    for address, own in torch_servers if python == sys.executable else ():
        if all(environment.get(name) == own.get(name) for name in torch_server.START_UP_VARIABLES):
            return torch_server.ForkedParent(address, environment, control, log)
    return as_usual(python, environment, control, log)
