"""Saves a recorded call to a file, and loads it at any size.

pickle does the walk through the arguments. Each input that can grow is taken out into a list, and the rest of the call
refers to it by its index. Loading puts a grown version in its place.
"""

import io
import itertools
import pickle
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from ..isolation import state
from ..protocol.messages import Growth
from ..protocol.recording import LIBRARY, Extent, Quantity
from .calls import Call, History, is_optimizer, rebuild
from .values import SavedNumber, SavedTensor

MAX_BYTES = 64 << 20  # A larger call would take too long to load in every pair.
MAX_SHAPE = 5  # A tuple of up to this many integers may be a shape.


@dataclass(frozen=True)
class Header:
    """The start of a file. It can be read without creating any tensor."""

    module: str
    backward: bool
    switches: state.State  # torch's global settings that the test had changed.


def make_library_importable(folder: Path) -> None:
    if (library := str(folder / LIBRARY)) not in sys.path:
        sys.path.append(library)


def save(path: Path, header: Header, call: Call, histories: Mapping[int, History], with_steps: bool) -> list[Extent]:
    """Objects whose ids are in `histories` are saved as their constructor calls, and the others as their state."""
    import cloudpickle  # Unlike pickle, it can save the lambdas and classes that a test defines.

    extractor, body = _Extractor(histories, with_steps), io.BytesIO()

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, item: object) -> int | None:
            return extractor.index_of(item)

        def reducer_override(self, item: object) -> Any:
            return extractor.recipe(item) or _whole_optimizer(item) or super().reducer_override(item)

    Pickler(body).dump(_with_sizes_marked(call))
    inputs = extractor.inputs()
    path.write_bytes(pickle.dumps(header) + pickle.dumps((inputs, body.getvalue())))
    return [extent for index, saved in enumerate(inputs) for extent in saved.extents(index)]


def load_header(path: Path) -> Header:
    with path.open("rb") as file:
        header: Header = pickle.load(file)
    return header


def load(path: Path, growth: Growth) -> Call:
    with path.open("rb") as file:
        pickle.load(file)
        inputs, body = pickle.load(file)
    sizes = iter(growth.sizes)
    grown = [
        saved.grown([next(sizes, extent.value) for extent in saved.extents(index)], growth.new_values, index)
        for index, saved in enumerate(inputs)
    ]

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> object:
            return grown[index]

    call: Call = Unpickler(io.BytesIO(body)).load()
    return call


class _Extractor:
    def __init__(self, histories: Mapping[int, History], with_steps: bool) -> None:
        self._histories, self._with_steps = histories, with_steps
        # Keyed by id. Each original is kept alive, so that Python cannot reuse its id.
        self._found: dict[int, tuple[int, object, SavedNumber | SavedTensor]] = {}
        self._weights: set[int] = set()
        self._bytes = 0

    def inputs(self) -> list[SavedNumber | SavedTensor]:
        for key, (_, _, saved) in self._found.items():
            if isinstance(saved, SavedTensor):
                saved.fixed = key in self._weights
        return [saved for _, _, saved in self._found.values()]

    def index_of(self, item: Any) -> int | None:
        if issubclass(type(item), torch.nn.Module):
            self._weights.update(map(id, itertools.chain(item.parameters(), item.buffers())))
        if id(item) not in self._found and (saved := self._saved(item)):
            self._found[id(item)] = len(self._found), item, saved
        return self._found[id(item)][0] if id(item) in self._found else None

    def _saved(self, item: Any) -> SavedNumber | SavedTensor | None:
        if type(item) is SavedNumber:
            return item
        is_array = type(item) is getattr(sys.modules.get("numpy"), "ndarray", None) and item.dtype.kind in "fib"
        tensor = torch.from_numpy(item.copy(order="K")) if is_array else item
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout is not torch.strided:
            return None
        self._bytes += tensor.numel() * tensor.element_size()
        if self._bytes > MAX_BYTES:
            raise ValueError(f"the call has more than {MAX_BYTES >> 20} MB of tensors")
        return None if tensor.is_quantized or tensor.is_nested else SavedTensor(tensor, is_array)

    def recipe(self, item: Any) -> tuple[Any, ...] | None:
        if not (history := self._histories.get(id(item))):
            return None
        is_module = isinstance(item, torch.nn.Module)
        weights = dict(item.named_parameters()) if is_module else {}
        steps = list(map(_with_sizes_marked, history.steps)) if self._with_steps else []
        return rebuild, (_with_sizes_marked(history.constructor), steps, weights, item.training if is_module else None)


def _whole_optimizer(item: Any) -> tuple[Any, ...] | None:
    """An optimizer pickles only what a checkpoint needs, and would lose its other attributes."""
    return (object.__new__, (type(item),), vars(item), None, None, _set_attributes) if is_optimizer(item) else None


def _set_attributes(item: object, attributes: Mapping[str, object]) -> None:
    vars(item).update(attributes)


def _with_sizes_marked(call: Call) -> Call:
    positional = [(name, _marked(name, value)) for name, value in call.positional]
    keywords = {name: _marked(name, value) for name, value in call.keywords.items()}
    return replace(call, positional=positional, keywords=keywords)


def _marked(name: str, value: Any) -> object:
    """Wrap an integer or a list argument, so that it can grow. Integers inside objects are left as they are."""
    if type(value) is int and value > 0:
        return SavedNumber(Quantity.NUMBER, name, value)
    if type(value) not in (list, tuple, torch.Size) or not value:
        return value
    if all(type(item) is int for item in value):
        sizes = [_marked(name, item) for item in value] if len(value) <= MAX_SHAPE else list(value)
        return sizes if type(value) is list else tuple(sizes)
    are_records = type(value) is list and all(isinstance(item, (torch.Tensor, str, dict, list)) for item in value)
    return _Repeated(value, SavedNumber(Quantity.LENGTH, name, len(value))) if are_records else value


@dataclass
class _Repeated:
    """Loads as a plain list."""

    items: list[object]
    length: SavedNumber

    def __reduce__(self) -> tuple[Any, ...]:
        return _repeat, (self.items, self.length)


def _repeat(items: list[object], length: int) -> list[object]:
    return list(itertools.islice(itertools.cycle(items), length))
