"""TorchScript's functions, which torch 2.16 no longer has."""

from collections.abc import Callable
from typing import Any

import torch


def torchscript(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] | None = getattr(torch.jit, name, None)
    if function is None:
        raise RuntimeError(f"torch {torch.__version__} has no TorchScript; use torch.export or torch.compile")
    return function
