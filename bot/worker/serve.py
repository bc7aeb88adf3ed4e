"""A worker's life: answer the controller's requests until it hangs up."""

import contextlib
import faulthandler
import gc
import importlib
import os
import platform
import random
import signal
import sys
import tempfile
import traceback
import unittest
from pathlib import Path
from typing import Any, NoReturn

import torch

from . import compiler, heap, suites
from .entry import Subject
from .imports import Isolation
from .protocol import Address, Channel, Description, Fault
from .timing import Stopwatch

_HERE = str(Path(__file__).parent)


def main() -> NoReturn:
    """Start as a spawned worker, moving the channel off the streams that benchmarks may use."""
    work(Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")))


def work(channel: Channel) -> NoReturn:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.register(signal.SIGUSR1)  # The controller asks where a hung worker is.
    worker = Worker(channel)
    while True:
        worker.answer(worker)


class Worker:
    """Each public method but `answer` is a request."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._pid = os.getpid()

    def answer(self, handler: object) -> bool:
        """Serve one request from `handler`'s methods. False means that the controller has finished with it."""
        try:
            request = self._channel.receive()
        except EOFError:
            os._exit(0)
        op = request.pop("op")
        if op == "finish":
            return False
        try:
            reply = {"value": getattr(handler, op)(**request)}
        except BaseException as error:  # A benchmark may raise SystemExit, or anything else.
            if handler is not self:
                raise
            reply = {"fault": _fault(error)}
        if os.getpid() != self._pid:  # A child that the benchmark forked must not answer too.
            os._exit(0)
        self._channel.send(reply)
        return True

    def start(self, tree: dict[str, Any], folder: str, threads: int, seed: int) -> dict[str, str]:
        heap.pad(random.Random())
        os.environ.update(TMPDIR=folder, TEMP=folder, TMP=folder, TORCH_EXTENSIONS_DIR=tree["extensions"])
        tempfile.tempdir = None
        os.chdir(tree["path"])
        torch.set_num_threads(threads)
        compiler.keep_graphs_apart(tree["label"])
        self._threads = threads
        self._isolation = Isolation(tree, seed)
        self._suite = suites.Loader(self._isolation)
        return {"python": platform.python_version(), "torch": str(torch.__version__)}

    def load(self, suite: str, file: str) -> None:
        self._suite.load(suite, file)

    def describe(self, suite: str, file: str) -> list[Description]:
        return [entry.describe(address) for address, entry in self._suite.load(suite, file).addressed()]

    def resolve(self, address: Address) -> list[Description]:
        with self._suite.entered(address, seed=0) as entry:
            return entry.resolve(address)

    def modules(self) -> dict[str, list[str]]:
        return self._isolation.census()

    def study(self, name: str, address: Address, seed: int, options: dict[str, Any]) -> object:
        """Set a case up and hand it to one of the modules in `studies`."""
        study, results = importlib.import_module(f".studies.{name}", __package__).study, []

        def hold(subject: Subject) -> None:
            torch.set_num_threads(self._threads)
            results.append(study(subject, **options))

        with self._suite.entered(address, seed) as entry:
            entry.run(address["variant"], hold)
        return results[0]

    def open(self, address: Address, seed: int, delay: float = 0, pure: bool = False) -> None:
        """Set a case up, reply, and time it on request. What this returns is the reply to `finish`."""

        def hold(subject: Subject) -> None:
            torch.set_num_threads(self._threads)
            gc.disable()  # When a collection falls depends on all that ran before.
            try:
                with contextlib.closing(Stopwatch(subject, random.Random(seed), delay, pure)) as stopwatch:
                    self._channel.send({"value": stopwatch.opening})
                    while self.answer(stopwatch):
                        pass
            finally:
                gc.enable()

        with self._suite.entered(address, seed) as entry:
            entry.run(address["variant"], hold)


def _fault(error: BaseException) -> Fault:
    sys.stdout.flush()
    if isinstance(error, unittest.SkipTest):
        return Fault(kind="skipped", cause=str(error), output="")
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith((_HERE, "<frozen"))]
    message = str(error).strip().partition("\n")[0]
    name = type(error).__name__
    return Fault(kind="failed", cause=f"{name}: {message}" if message else name, output="".join(summary.format()))
