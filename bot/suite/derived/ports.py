"""Keeps the two sides' test sessions from meeting on a fixed port.

A conftest.py may start processes that find each other on a port, as torch.distributed does. Those of two sessions would
join the wrong group and hang.
"""

import contextlib
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from bot.project.declared import read_text
from bot.runner.group import WorkerGroup
from bot.worker.clocks import descendants

_PORT = re.compile(r"(?<![a-z])port\b|tcp://", re.IGNORECASE)


class FixedPorts:
    def __init__(self, root: Path, test_files: Iterable[str]) -> None:
        folders = {folder for file in test_files for folder in Path(file).parents}
        self._mentioned = any(_PORT.search(read_text(root / folder / "conftest.py")) for folder in folders)
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def claimed(self, worker: WorkerGroup) -> Iterator[Callable[[], None]]:
        """Wait for the other side. Call the result once the session has started, to let that side run if it can."""

        def release_if_unused() -> None:
            if worker.alive and not any(descendants(worker.clients()[0].process.pid)):
                claim.close()

        with contextlib.ExitStack() as claim:
            if self._mentioned:
                claim.enter_context(self._lock)
            yield release_if_unused
