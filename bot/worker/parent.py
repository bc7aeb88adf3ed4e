"""The common parent: imports torch once and forks a fresh worker on request.

The parent imports none of either side's code and runs no tensor operation, so both sides inherit the same state.
"""

import os
import sys

from . import gpu, server
from .forking import fork_on_request
from .isolation.imports import note_inherited


def main() -> None:
    if gpu.driver_started():
        sys.exit("CUDA was started before the workers could be forked; try --launcher spawn")
    note_inherited()
    server.serve(*fork_on_request(os.dup(0), after_preload=note_inherited))
