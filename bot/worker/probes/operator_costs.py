"""Times each operator that a call dispatches, and counts its work."""

from collections.abc import Callable
from dataclasses import replace
from statistics import median
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .. import gpu
from ..adapters.entry import Subject
from ..clocks import wall_time
from ..protocol.probes import OperatorCost, TimeOperators
from .flops import FORMULAS
from .registry import handles

Watcher = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


class _Watching(TorchDispatchMode):
    """Passes each operator to `watcher`, which must run it. Nested operators are not intercepted."""

    def __init__(self, watcher: Watcher) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._watcher = watcher

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._watcher(func, args, kwargs or {})


@handles(TimeOperators)
def time_operators(probe: TimeOperators, subject: Subject) -> list[OperatorCost]:
    from torch.utils.flop_counter import FlopCounterMode

    operators: list[OperatorCost] = []
    timer = gpu.elapsed if subject.device == "cuda" else wall_time
    # One list for each timed call of the case, holding each operator's type and time.
    passes: list[list[tuple[str, int]]] = []

    def describe(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with FlopCounterMode(display=False) as counter:
            result = func(*args, **kwargs)
        operators.append(_untimed_cost(func, args, kwargs, result, counter.get_total_flops()))
        return result

    def time(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        results = []
        passes[-1].append((_type(func), timer(lambda: results.append(func(*args, **kwargs)), 1)))
        return results[0]

    for _ in range(2):  # Warm up, because TorchScript optimises its graph after the first calls.
        subject.call()
    with _Watching(describe):
        subject.call()
    for _ in range(probe.passes):
        passes.append([])
        with _Watching(time):
            subject.call()
        if [name for name, _ in passes[-1]] != [operator.type for operator in operators]:
            raise RuntimeError("--run-individual needs a model that runs the same operators in every call")
    return [replace(cost, time=median(timed[index][1] for timed in passes)) for index, cost in enumerate(operators)]


def _type(func: Any) -> str:
    return str(func._schema.name).removeprefix("aten::")


def _untimed_cost(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: object, flops: int) -> OperatorCost:
    named = dict(zip((argument.name for argument in func._schema.arguments), args, strict=False)) | kwargs
    inputs = _tensors(named)
    return OperatorCost(
        type=_type(func),
        shapes=[list(tensor.shape) for tensor in inputs if not tensor.is_nested],
        arguments={name: str(value) for name, value in named.items() if value is not None and not _tensors(value)},
        time=0,
        flops=formula(named) if (formula := FORMULAS.get(_type(func))) else flops,
        read=0 if func.is_view else _bytes(inputs),
        written=0 if func.is_view else _bytes(_tensors(result)),
        parameters=_bytes(list(filter(_is_parameter, inputs))),
    )


def _is_parameter(tensor: torch.Tensor) -> bool:
    """Both checks are needed: frozen parameters do not require gradients, and TorchScript's are plain tensors."""
    return isinstance(tensor, torch.nn.Parameter) or (tensor.requires_grad and tensor.is_leaf)


def _tensors(value: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def _bytes(tensors: list[torch.Tensor]) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)
