"""The worker's main loop: answers the controller's requests until the controller closes the channel."""

import contextlib
import faulthandler
import functools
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

from . import gpu, probes
from .adapters.entry import Subject
from .adapters.loader import Loader
from .forking import fork_on_request
from .holdings import Holdings
from .isolation import collector, compiler, fork_server, heap, threads, variables
from .isolation.imports import Isolation, note_inherited
from .protocol import messages, recording
from .protocol.channel import Channel
from .protocol.messages import Fault, Reply, Request
from .stopwatch import Stopwatch

_HERE = str(Path(__file__).parent)


def main() -> NoReturn:
    """Start as a spawned worker. The channel uses duplicates of stdin and stdout, so benchmarks cannot corrupt it."""
    note_inherited()
    serve(Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")))


def serve(channel: Channel, control: int | None = None) -> NoReturn:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # The controller sends this signal to a hung worker, to make it print its stack.
        faulthandler.register(signal.SIGUSR1)
    Server(channel, control).run()


class Server:
    def __init__(self, channel: Channel, control: int | None = None) -> None:
        self._channel, self._control, self._pid = channel, control, os.getpid()
        self._has_tree = False  # Set by the first `Start` request. A worker forked from a side parent inherits True.

    def run(self) -> NoReturn:
        while True:
            request = self._receive()
            try:
                self._answer(request)
            except BaseException as error:  # A benchmark may raise SystemExit, or anything else.
                self._reply(request, _fault(error))

    def _answer(self, request: Request[Any]) -> None:
        match request:
            case messages.Start():
                self._reply(request, self._start(request))
            case messages.Load():
                self._loader.load(request.origin)
                self._reply(request, None)
            case messages.HasMoreCases():
                self._reply(request, self._loader.has_more_cases(request))
            case messages.BecomeParent():
                self._become_parent(request)
            case messages.Describe():
                self._reply(request, self._loader.describe(request.origin))
            case messages.Resolve():
                self._reply(request, self._loader.resolve(request.address))
            case messages.ListImports():
                self._reply(request, self._isolation.imports())
            case messages.RunProbe():
                self._reply(request, self._probe(request))
            case messages.Open():
                self._open(request)
            case _:
                self._answer_about_tests(request)

    def _answer_about_tests(self, request: Request[Any]) -> None:
        from .recording import runners  # Most workers never run a test, and need not import this.

        match request:
            case recording.CollectTests():
                self._reply(request, runners.collect(request))
            case recording.RunTest():
                self._reply(request, runners.run(request))
            case _:
                raise TypeError(f"{request} needs an open case")

    def _open(self, request: messages.Open) -> None:
        if request.calling.heap_history:
            heap.give_history(random.Random(request.seed))
        self._loader.run(request.address, request.seed, lambda subject: self._time(request, subject))
        gpu.release_memory()
        # `_time` returned on receiving `Close`. Answer that request only now, after the case's teardown, so that an
        # error in the teardown reaches the controller.
        self._reply(messages.Close(), None)

    def _start(self, start: messages.Start) -> messages.Versions:
        heap.pad(random.Random())
        variables.set_lasting(dict.fromkeys(("TMPDIR", "TEMP", "TMP"), start.temporary_folder))
        tempfile.tempdir = None
        if not self._has_tree:
            self._enter_tree(start)
        if self._control:
            self._holdings = functools.partial(Holdings.now, start.temporary_folder)
            self._held_at_start = self._holdings()
        return messages.Versions(platform.python_version(), str(torch.__version__))

    def _enter_tree(self, start: messages.Start) -> None:
        self._has_tree = True
        os.environ["TORCH_EXTENSIONS_DIR"] = start.tree.extensions
        os.chdir(Path(start.tree.path, start.tree.project))
        self._threads = start.threads
        self._set_threads()
        threads.record_settings()
        collector.record_freezes()
        fork_server.fork_from_worker()
        compiler.keep_graphs_apart(start.tree.label)
        if start.cold_caches:
            compiler.use_empty_caches(start.temporary_folder)
        self._isolation = Isolation(start)
        self._loader = Loader(self._isolation)

    def _become_parent(self, request: messages.BecomeParent) -> None:
        assert self._control
        holdings = self._holdings()
        growth = holdings.resident - self._held_at_start.resident
        safe = growth <= request.max_growth and holdings.can_fork_since(self._held_at_start)
        self._reply(request, growth if safe else None)
        if safe:
            self._channel.close()
            self._channel, self._control = fork_on_request(self._control)
            self._pid = os.getpid()

    def _set_threads(self) -> None:
        if self._threads:
            torch.set_num_threads(self._threads)

    def _probe(self, request: messages.RunProbe[Reply]) -> Reply:
        replies = []

        def look(subject: Subject) -> None:
            self._set_threads()
            replies.append(probes.run(request.probe, subject))

        probes.prepare(request.probe, lambda: self._loader.load(request.address.origin))
        self._loader.run(request.address, request.seed, look)
        gpu.release_memory()
        return replies[0]

    def _time(self, opening: messages.Open, subject: Subject) -> None:
        """Serve the requests for an open case, until `Close`."""
        self._set_threads()
        collection = collector.as_in_a_program() if opening.calling.collector else collector.off()
        with collection, contextlib.closing(Stopwatch(subject, opening)) as stopwatch:
            self._reply(opening, stopwatch.footprint)
            while not isinstance(request := self._receive(), messages.Close):
                match request:
                    case messages.Block():
                        self._reply(request, stopwatch.block(request))
                    case messages.Move():
                        stopwatch.move()
                        self._reply(request, None)
                    case messages.GetResources():
                        self._reply(request, stopwatch.resources())
                    case _:
                        raise TypeError(f"{request} cannot be served while a case is open")

    def _receive(self) -> Request[Any]:
        try:
            return self._channel.receive_request()
        except EOFError:
            os._exit(0)

    def _reply(self, request: Request[Reply], reply: Reply | Fault) -> None:
        # If the benchmark forked, its child process may get here too. Only the worker itself may reply.
        if os.getpid() != self._pid:
            os._exit(0)
        self._channel.send_reply(request, reply)


def _fault(error: BaseException) -> Fault:
    sys.stdout.flush()
    if isinstance(error, unittest.SkipTest):
        return Fault(str(error), skipped=True)
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith((_HERE, "<frozen"))]
    message = str(error).strip().partition("\n")[0]
    name = type(error).__name__
    cause, out_of_memory = f"{name}: {message}" if message else name, isinstance(error, torch.cuda.OutOfMemoryError)
    return Fault(
        cause, "".join(summary.format()), out_of_memory=out_of_memory, fatal=out_of_memory or not gpu.is_usable()
    )
