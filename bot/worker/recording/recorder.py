"""Watches a test's calls into the project, and saves those that run marked code."""

import builtins
import contextlib
import functools
import itertools
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch

from .. import real_time
from ..inputs import tensors_in
from ..isolation import state
from ..isolation.imports import portable
from ..probes.tracing import marks
from ..protocol.reach import Mark, file_of
from ..protocol.recording import SUFFIX, RecorderSettings, Recording, SavedCall, is_private
from . import files
from .calls import History, Invocation

# Seconds. A test is stopped this long after it starts, or this long after it first runs marked code. By then it is
# usually repeating itself, as a numerical check of gradients does.
TEST_SECONDS, SECONDS_AFTER_MARK = 10.0, 0.5
MAX_STEPS = 4  # The most method calls that are kept of an object's history.
MAX_KINDS = 6  # The most recordings that run the same marks with different kinds of argument.
SWITCHES = ("grad", "dtype", "deterministic", "matmul", "mkldnn")  # The global settings that can select other code.
_BACKWARD = (torch.autograd.backward.__code__, torch.autograd.grad.__code__)


class TestTooLong(BaseException):
    """It is no `Exception`, so that the test's own handlers let it through."""


@dataclass
class _OpenCall:
    invocation: Invocation | None  # None for the backward pass.
    marks: set[Mark] = field(default_factory=set)  # Those of the functions that it calls are included.
    wanted: bool = False  # It is the call to save for some marked code.
    raised: bool = False
    originals: dict[str, torch.Tensor] = field(default_factory=dict)  # Copies of the tensor arguments, from its start.
    start: float = field(default_factory=real_time.monotonic)


class Recorder:
    """Create one before the project is imported."""

    def __init__(self, settings: RecorderSettings) -> None:
        self._folder, self._switches = Path(settings.folder), state.capture(SWITCHES)
        self._file_of = functools.cache(lambda path: file if (file := portable(path)) in settings.project_files else "")
        self._marked_files = set(map(file_of, settings.marks))
        self._on_head = settings.on_head
        self._kinds: set[object] = set()
        self._counts = Counter[object]()
        self._numbers = itertools.count()
        self._start_test()
        marks.MarkRecorder(settings.marks)
        setattr(builtins, marks.VARIABLE, self)

    def _start_test(self) -> None:
        self.recordings: list[Recording] = []
        self.marks: set[Mark] = set()
        self.functions: dict[CodeType, str] = {}  # The project's functions that ran, each with its file.
        self._stack: list[_OpenCall] = []
        self._histories: dict[int, History] = {}
        self._instances: list[object] = []  # Keeps the ids in `_histories` from being reused.
        # The call that a backward pass would most likely belong to, with its callers, and the marks that it ran.
        self._differentiable: tuple[list[Invocation], set[Mark]] | None = None
        self._deadline = real_time.monotonic() + TEST_SECONDS

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        self._start_test()
        sys.settrace(self._enter)
        try:
            yield
        finally:
            sys.settrace(None)

    def __setitem__(self, mark: Mark, _: bool) -> None:
        """Marked code calls this before each marked statement."""
        self.marks.add(mark)
        if self._stack:
            self._stack[-1].marks.add(mark)
            self._stack[-1].wanted = True

    def _enter(self, frame: FrameType, event: str, argument: object) -> Any:
        code, invocation = frame.f_code, None
        if file := self._file_of(code.co_filename):
            if real_time.monotonic() > self._deadline:
                raise TestTooLong
            self.functions[code] = file
            # While torch traces a model, sizes are tensors, and our copies would become a part of the traced graph.
            if torch._C._get_tracing_state() or not (invocation := Invocation.of(frame)):
                return None
        elif code not in _BACKWARD or self._stack:
            return None
        originals = _copied_tensors(invocation) if invocation and file in self._marked_files else {}
        self._stack.append(_OpenCall(invocation, originals=originals))
        frame.f_trace_lines = False
        return self._event

    def _event(self, frame: FrameType, event: str, result: object) -> Any:
        if event == "exception":
            self._stack[-1].raised = True
        elif event == "return":
            call = self._stack.pop()
            if self._stack:
                self._stack[-1].marks |= call.marks
            # A function that ends with an exception also "returns" None.
            if not (call.raised and result is None):
                with contextlib.suppress(Exception):  # The test must go on, whatever its arguments are like.
                    self._finish(call, result)
        return self._event

    def _finish(self, call: _OpenCall, result: object) -> None:
        if not (invocation := call.invocation):
            if self._differentiable and (ran := self._differentiable[1] | call.marks):
                self._record(self._differentiable[0], ran, call)
            return
        # A function that works in place may have left nothing to do on its arguments, so save those it was given.
        changed = {name: old for name, old in call.originals.items() if not torch.equal(old, invocation.values[name])}
        invocation.values.update(changed)
        callers = [outer for outer in self._stack if outer.invocation]
        if invocation.instance is not None:
            # An object's inner methods get inputs that its outer method has prepared, and that are hard to grow.
            same = (outer for outer in callers if outer.invocation and outer.invocation.instance is invocation.instance)
            if outermost := next(same, None):
                outermost.wanted |= call.wanted
                return
        # If a private function's caller changed too, work may have moved between them. Only the caller can tell.
        is_inner = is_private(invocation.code.co_name) and any(outer.wanted for outer in callers)
        wanted = self._update_wanted(call, invocation) and not is_inner
        if wanted or not callers:
            outer = [caller.invocation for caller in (callers[-1:] + callers[:-1][:1]) if caller.invocation]
            # A custom function's result joins the graph only after `forward` has returned, so look at its inputs.
            tensors = tensors_in(_arguments(invocation) if invocation.is_autograd else result)
            if any(tensor.requires_grad for tensor in tensors) and (wanted or not self.marks):
                self._differentiable = [invocation, *outer], call.marks
            if wanted:
                self._record([invocation, *outer], call.marks, call)
        self._extend_history(call, invocation)

    def _update_wanted(self, call: _OpenCall, invocation: Invocation) -> bool:
        """A changed constructor matters to the object's later calls. Its own time matters only if it gets tensors."""
        history = self._histories.get(id(invocation.instance))
        if history and history.marks and _has_tensors(invocation):
            call.marks |= history.marks
            return True
        return call.wanted and (invocation.code.co_name != "__init__" or _has_tensors(invocation))

    def _extend_history(self, call: _OpenCall, invocation: Invocation) -> None:
        history = self._histories.get(id(invocation.instance))
        if invocation.code.co_name == "__init__":
            constructor = invocation.call(self._on_head, with_instance=False)
            self._histories[id(invocation.instance)] = History(constructor, call.marks)
            self._instances.append(invocation.instance)
        elif history and len(history.steps) < MAX_STEPS and _has_tensors(invocation):
            history.steps.append(invocation.call(self._on_head, with_instance=False))

    def _record(self, invocations: Sequence[Invocation], ran: set[Mark], ended: _OpenCall) -> None:
        backward, seconds = ended.invocation is None, real_time.monotonic() - ended.start
        self._deadline = min(self._deadline, real_time.monotonic() + SECONDS_AFTER_MARK)
        first, path = invocations[0], (frozenset(ran), backward)
        dtypes = {tensor.dtype for tensor in tensors_in(_arguments(first)) if tensor.is_floating_point()}
        unusual_dtype = bool(dtypes) and torch.float32 not in dtypes
        history = self._histories.get(id(first.instance))
        options = [*history.constructor.keywords.items(), getattr(first.instance, "training", None)] if history else []
        kind = path, first.title, tuple(map(_kind, [*first.values.values(), *options]))
        if kind in self._kinds or self._counts[path, unusual_dtype] >= MAX_KINDS:
            return
        self._kinds.add(kind)
        self._counts[path, unusual_dtype] += 1
        switches = state.changes(self._switches)
        calls = [call for invocation in invocations for call in self._save(invocation, backward, switches)]
        if calls:
            self.recordings.append(Recording(calls, sorted(ran), backward, bool(switches), unusual_dtype, seconds))

    def _save(self, invocation: Invocation, backward: bool, switches: state.State) -> Iterator[SavedCall]:
        """Save the call with its objects as constructor calls. In case that fails later, also save their state."""
        header = files.Header(invocation.module, backward, switches)
        for histories in [self._histories, {}] if self._histories else [{}]:
            path = self._folder / f"{os.getpid()}-{next(self._numbers)}{SUFFIX}"
            # A method that gets no tensors, such as a metric's `compute`, works on those of the earlier calls.
            with contextlib.suppress(Exception):
                call = invocation.call(self._on_head)
                extents = files.save(path, header, call, histories, not _has_tensors(invocation))
                yield SavedCall(path.name, invocation.module, invocation.title, extents)


def _copied_tensors(invocation: Invocation) -> dict[str, torch.Tensor]:
    """A tensor that needs gradients is left out. Its copy would not be in the graph, and it is rarely changed."""
    plain = ((name, value) for name, value in invocation.values.items() if type(value) is torch.Tensor)
    dense = ((name, value) for name, value in plain if value.layout is torch.strided and not value.is_nested)
    return {name: value.clone() for name, value in dense if value.is_cpu and not value.requires_grad}


def _arguments(invocation: Invocation) -> list[object]:
    return [value for name, value in invocation.values.items() if name != "self"]


def _has_tensors(invocation: Invocation) -> bool:
    return bool(tensors_in([value for value in _arguments(invocation) if not isinstance(value, torch.nn.Module)]))


def _kind(value: Any) -> object:
    """What an argument is like, apart from its size and its values."""
    if type(value) is torch.Tensor:
        return value.dtype, value.dim(), value.requires_grad
    if type(value) is tuple:
        return tuple(map(_kind, value))
    return value if type(value) in (bool, str) else type(value).__name__
