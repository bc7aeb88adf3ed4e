"""A case that repeats a call which was recorded from a unit test."""

import functools
import importlib
from collections.abc import Callable
from pathlib import Path

import torch

from ..inputs import tensors_in
from ..isolation import state
from ..isolation.imports import Isolation
from ..protocol.messages import Address, Growth, Origin, SuiteFile, Toggle
from ..protocol.recording import SUFFIX
from ..recording import files
from ..recording.guard import guarded
from .entry import Collection, Entry, Subject, Use


def collect(origin: Origin, isolation: Isolation) -> Collection | None:
    if isinstance(origin, SuiteFile) and origin.path.endswith(SUFFIX):
        return Collection([_RecordedEntry(Path(*origin))])
    return None


class _RecordedEntry(Entry):
    def __init__(self, path: Path) -> None:
        self._path, self._header = path, files.load_header(path)
        self.label = self.family = path.stem
        self.arguments, self.tags = {}, ()
        files.make_library_importable(path.parent)
        importlib.import_module(self._header.module)

    def parts(self, variant: int) -> tuple[object, ...]:
        return (self.label,)

    def run(self, address: Address, use: Use) -> None:
        assert address.growth
        with guarded():
            use(self._subject(address.growth))

    def _subject(self, growth: Growth) -> Subject:
        state.restore(self._header.switches if growth.switches else {})
        recorded, toggle = files.load(self._path, growth), growth.toggle
        if toggle is Toggle.TRAINING:
            for module in (value for _, value in recorded.positional if isinstance(value, torch.nn.Module)):
                module.train(not module.training)
        elif toggle:
            state.restore({name: not value for name, value in state.capture([toggle.value]).items()})
        call = recorded.bound()
        return Subject(functools.partial(_with_backward, call) if self._header.backward else call)


def _with_backward(call: Callable[[], object]) -> object:
    result = call()
    outputs = [tensor for tensor in tensors_in(result) if tensor.requires_grad]
    torch.autograd.backward(outputs, list(map(torch.ones_like, outputs)))
    return result
