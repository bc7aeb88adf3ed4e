"""The class that operator benchmarks derive from."""

from collections.abc import Callable
from typing import Any

import torch


class TorchBenchmarkBase(torch.nn.Module):
    """`init(**attributes)` fills `self.inputs`, whose values reach `forward` in order."""

    init: Callable[..., None]
    inputs: dict[str, Any]

    def __init__(self) -> None:
        super().__init__()
        self.user_given_name: str | None = None
        self.auto_set_calls = 0
        self.gradient_for: int | None = None  # Which `auto_set` call says yes: none, all (0), or the nth.

    def set_module_name(self, name: str) -> None:
        self.user_given_name = name

    def module_name(self) -> str:
        return self.user_given_name or type(self).__name__

    def auto_set(self) -> bool:
        """The value for an input's `requires_grad`."""
        self.auto_set_calls += 1
        return self.gradient_for in (0, self.auto_set_calls)
