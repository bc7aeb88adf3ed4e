"""Runs torch's profiler, and copies what it saw into plain events.

`torch.profiler` would import the compiler and build unneeded tables, which takes longer than most cases do.
"""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch._C import _autograd, _profiler

from ... import gpu
from ...protocol.probes import OperatorInputs, TensorSpec

# A context manager that records its block as a profiler event. Older releases of torch have only the slower
# `record_function`.
Span = getattr(_profiler, "_RecordFunctionFast", torch.autograd.profiler.record_function)
Kind = Literal["operator", "memory", "python", "builtin", "device"]

_KINDS: dict[object, Kind] = {
    _profiler._EventType.TorchOp: "operator",
    _profiler._EventType.Allocation: "memory",
    _profiler._EventType.PyCall: "python",
    _profiler._EventType.PyCCall: "builtin",
}
# For an argument that is a list of tensors, describe at most this many, so that they fit in a row of the report.
_MAX_LISTED = 8


@dataclass
class Event:
    kind: Kind  # A "device" event is a call to the CUDA runtime, or the kernel or copy that it launched.
    name: str
    start: int = 0  # In nanoseconds, like `duration`.
    duration: int = 0
    children: list["Event"] = field(default_factory=list)
    inputs: OperatorInputs = ()
    flops: int = 0
    device: str = ""  # Set only for memory events, as are `address` and `size`.
    address: int = 0
    size: int = 0  # In bytes, and negative when the memory is freed.
    definition: tuple[str, int] = ("", 0)  # The file and first line of a Python function.
    # True if the benchmark call that contains this event was preempted or had many page faults.
    disturbed: bool = False

    def time_outside(self, inner: Iterable["Event"]) -> int:
        return self.duration - sum(event.duration for event in inner)

    def walk(self) -> Iterator["Event"]:
        yield self
        for child in self.children:
            yield from child.walk()


@contextlib.contextmanager
def recording(
    device: str, *, inputs: bool = False, memory: bool = False, python: bool = False
) -> Iterator[list[Event]]:
    """Profile the block. When it ends, the list holds the outermost events, in order."""
    options = _profiler._ExperimentalConfig()
    config = _profiler.ProfilerConfig(_profiler.ProfilerState.KINETO, inputs, memory, python, inputs, False, options)
    activities = {_profiler.ProfilerActivity.CPU, *([_profiler.ProfilerActivity.CUDA] if device == "cuda" else [])}
    events: list[Event] = []
    _autograd._prepare_profiler(config, activities)
    _autograd._enable_profiler(config, activities)
    try:
        yield events
        gpu.synchronize()
    finally:
        result = _autograd._disable_profiler()
    details = {event.correlation_id(): event for event in result.events() if event.shapes()} if inputs else {}
    events += sorted((_copy(root, details) for root in result.experimental_event_tree()), key=lambda root: root.start)


def preemptions_and_faults() -> tuple[int, int]:
    """This process's involuntary context switches and minor page faults so far."""
    if sys.platform == "win32":
        return 0, 0
    import resource

    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_nivcsw, usage.ru_minflt


def undisturbed(events: list[Event]) -> list[Event]:
    """The undisturbed events, or all of them if every one was disturbed."""
    return [event for event in events if not event.disturbed] or events


def peak_bytes(roots: list[Event], device: str) -> int:
    """Return the peak bytes in use on `device`, counting only memory that these events allocated."""
    changes = (event for root in roots for event in root.walk() if event.device == device)
    held: dict[int, int] = {}
    total = peak = 0
    for change in sorted(changes, key=lambda event: event.start):
        total -= held.pop(change.address, 0)
        if change.size > 0:
            held[change.address] = change.size
            total += change.size
            peak = max(peak, total)
    return peak


def _copy(source: Any, details: dict[int, Any]) -> Event:
    kind = _KINDS.get(source.tag, "device")
    children = [_copy(child, details) for child in source.children]
    event = Event(kind, source.name, source.start_time_ns, source.duration_time_ns, children)
    if kind == "memory":
        fields = source.extra_fields
        event.device, event.address, event.size = fields.device.type, fields.ptr, fields.alloc_size
    elif kind == "python":
        site = source.extra_fields.callsite
        event.name, event.definition = site.function_name, (site.file_name, site.line_number)
    elif kind == "operator" and (detail := details.get(source.correlation_id)):
        event.inputs = _inputs(source.extra_fields.inputs, detail.concrete_inputs())
        event.flops = detail.flops()
    return event


def _inputs(values: list[Any], constants: list[Any]) -> OperatorInputs:
    """Merge the profiler's two lists of inputs: `values` describes the tensors, and `constants` has number lists."""
    inputs: list[TensorSpec | str] = []
    for index, value in enumerate(values):
        if isinstance(value, list):
            inputs += map(_tensor, value[:_MAX_LISTED])
            inputs += [f"{len(value) - _MAX_LISTED} more"] * (len(value) > _MAX_LISTED)
        elif isinstance(value, _profiler._TensorMetadata):
            inputs.append(_tensor(value))
        else:
            inputs.append(repr(constants[index] if value is None and index < len(constants) else value))
    return tuple(inputs)


def _tensor(value: Any) -> TensorSpec:
    return TensorSpec(tuple(value.sizes), tuple(value.strides), str(value.dtype).removeprefix("torch."))
