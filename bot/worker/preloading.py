"""Imports modules in a new parent, for its workers to inherit, and checks that each is safe to share."""

import contextlib
import gc
import importlib
import os
import signal
import sys
from collections.abc import Collection, Sequence

from . import clocks
from .holdings import Holdings
from .isolation import state

HUNG_SECONDS = 300  # An import that takes this long ends the process, and the workers import for themselves.


def preload(modules: Sequence[str], reserved: Collection[str]) -> int:
    """Import the modules in order, and return how many were safe. Unless all were, discard this process.

    A module is unsafe if its import fails, changes a setting of torch, or leaves something that a fork cannot copy,
    such as a thread or a GPU context. So is one that looks for a `reserved` name, since each side has its own version.
    """
    guard, holdings, settings = _Guard(reserved), Holdings.now(), state.capture()
    sys.meta_path.insert(0, guard)
    signal.alarm(HUNG_SECONDS)
    gc.disable()  # Collections would slow the imports and free next to nothing.
    for index, name in enumerate(modules):
        if name in sys.modules:
            continue
        with contextlib.suppress(Exception):
            importlib.import_module(name)
        imported = name in sys.modules and not guard.tripped
        if not imported or state.changes(settings) or not Holdings.now().can_fork_since(holdings):
            for child in clocks.descendants(os.getpid()):
                os.kill(child, signal.SIGKILL)
            return index
    gc.freeze()
    gc.enable()
    signal.alarm(0)
    sys.meta_path.remove(guard)
    return len(modules)


class _Guard:
    """An import finder that refuses the reserved names, and remembers whether any was asked for."""

    def __init__(self, reserved: Collection[str]) -> None:
        self._reserved, self.tripped = reserved, False

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._reserved:
            self.tripped = True
            raise ModuleNotFoundError(name)
