"""A group of workers that run a list of cases together. Dead workers are replaced only here."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace

from bot.project.tree import Tree
from bot.runner.client import Client, WorkerError
from bot.runner.launchers import QUIET, Cores, Runtime
from bot.runner.pool import WorkerPool
from bot.runner.side_parents import SharedImport
from bot.worker.protocol.messages import Imports, Reply, Request


class WorkerGroup(contextlib.ExitStack):
    """A worker in each tree, started when first needed. `close` ends them, and the next use starts fresh ones."""

    def __init__(
        self,
        pool: WorkerPool,
        trees: Sequence[Tree],
        cores: Cores,
        threads: int = 1,
        seed: int = 0,
        runtime: Runtime = QUIET,
        shared: SharedImport | None = None,
    ) -> None:
        super().__init__()
        self._pool, self._arguments = pool, (trees, cores, threads, seed, runtime, shared)
        self._trees, self._clients = trees, list[Client]()

    @property
    def alive(self) -> bool:
        return bool(self._clients) and not any(client.dead for client in self._clients)

    def clients(self) -> list[Client]:
        """Return the workers. If one has died, all are replaced, so that they always have the same history."""
        if not self.alive:
            self.close()
            self._clients = [*self.enter_context(self._pool.launch(*self._arguments))]
            self.callback(self._clients.clear)
        return self._clients

    def ask(self, request: Request[Reply], seconds: float = math.inf) -> Reply:
        """Send a request to the group's only worker, after resetting its time and output limits."""
        (client,) = self.clients()
        client.reset_limits(seconds)
        return client.ask(request)

    def audit(self) -> list[Imports]:
        with contextlib.suppress(WorkerError):
            audited = zip(self._trees, self._pool.audit(self._clients), strict=True) if self.alive else ()
            return [replace(imports, snapshot=tree.snapshot.path.name) for tree, imports in audited]
        return []
