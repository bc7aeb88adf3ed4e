"""A case as the scheduler sees it."""

from collections.abc import Mapping
from dataclasses import dataclass

from bot.measure.blocks import BLOCK_TIME, Horizon
from bot.model.report import Condition
from bot.model.sides import Side
from bot.project.tree import Tree
from bot.runner.launchers import QUIET, Runtime
from bot.worker.protocol.messages import Address, Calling


@dataclass(frozen=True)
class Target:
    """The tree in which one side of a task runs, and the address of the case in that tree."""

    tree: Tree
    address: Address


@dataclass(frozen=True, eq=False)
class Task:
    """A case to time under one condition, on both sides or on head alone."""

    targets: Mapping[Side, Target]
    threads: int = 1
    device: str = "cpu"
    condition: Condition = Condition.STEADY
    runtime: Runtime = QUIET
    calling: Calling = Calling()  # noqa: RUF009 (It is frozen.)
    block_time: float = BLOCK_TIME
    horizon: Horizon | None = None  # Set if later calls may cost more or less than the first ones.
    skipped_calls: int = 0  # Untimed calls to make before measuring.
    # The sides whose calls are long, and whose first call takes no longer than later ones.
    steady_at_once: frozenset[Side] = frozenset()
    group: int = 0  # Tasks of different groups never share workers.
