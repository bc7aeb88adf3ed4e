"""Loads a whole model and its inputs, and wraps them in a call to time."""

import inspect
import pkgutil
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .torchscript import torchscript

Arguments = tuple[Sequence[Any], dict[str, Any]]


def inference(model: Any, *args: Any, device: str = "cpu", **kwargs: Any) -> Callable[[], Any]:
    """A call of `model` in inference mode, for a benchmark to return.

    `model` is a callable, the path of a `torch.export` or TorchScript file, or "module:factory". The factory returns
    the model, or the model and its inputs. Without `args` or `kwargs`, the factory's or the export's inputs are used.
    """
    examples: Arguments = (), {}
    if isinstance(model, (str, Path)):
        model, examples = _load(str(model), device)
    elif isinstance(model, torch.nn.Module):
        model = model.eval().to(device)
    inputs = (args, kwargs) if args or kwargs else examples
    if kwargs and isinstance(model, torch.fx.GraphModule) and not examples[1]:
        # An exported program takes its inputs only by position, if it was exported that way.
        inputs = inspect.signature(model.forward).bind(*args, **kwargs).args, {}
    positional, named = tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), inputs)

    def call() -> Any:
        with torch.inference_mode():
            return model(*positional, **named)

    return call


def ones(dims: Sequence[int], dtype: str, memory_format: str) -> torch.Tensor:
    """Return a tensor of ones. Ones are also valid as indices and masks, and make the outputs repeatable."""
    return torch.ones(dims, dtype=getattr(torch, dtype)).contiguous(memory_format=getattr(torch, memory_format))


def read_input(path: str) -> Any:
    if path.endswith(".npy"):
        import numpy

        return torch.from_numpy(numpy.load(path))
    return torch.load(path, map_location="cpu", weights_only=True)


def _load(source: str, device: str) -> tuple[Any, Arguments]:
    if not Path(source).is_file():
        if ":" not in source:
            raise FileNotFoundError(f"there is no model at {source}")
        return _from_factory(pkgutil.resolve_name(source), device)
    members = []
    if zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            members = [Path(name).name for name in archive.namelist()]
    if "constants.pkl" in members:
        return torchscript("load")(source, map_location=device).eval(), ((), {})
    if {"archive_format", "serialized_exported_program.json"}.isdisjoint(members):
        raise ValueError(f"{source} was written by neither torch.export.save nor torch.jit.save")
    with Path(source).open("rb") as file:  # Pass an open file, because torch rejects a path with an unexpected suffix.
        program = torch.export.load(file)
    if device != "cpu":
        from torch.export.passes import move_to_device_pass

        program = move_to_device_pass(program, device)
    return program.module(), program.example_inputs or ((), {})


def _from_factory(factory: Any, device: str) -> tuple[Any, Arguments]:
    made = factory if isinstance(factory, torch.nn.Module) else factory()
    model, inputs = made if isinstance(made, tuple) else (made, ())
    if not callable(model):
        raise TypeError("the factory must return a model, or a model and its inputs")
    if isinstance(model, torch.nn.Module):
        model = model.eval().to(device)
    if isinstance(inputs, dict):
        return model, ((), inputs)
    return model, (inputs if isinstance(inputs, (list, tuple)) else [inputs], {})
