"""Compares results whose checksums differ. One worker saves its result to a file, which another worker reads."""

import warnings
from dataclasses import dataclass, replace

import torch

from ..adapters.entry import Subject
from ..protocol.probes import RETURNED, CompareResult, Mismatch, SaveResult
from ..recording import guard
from .registry import handles
from .replay import Replay, replaying
from .result import GRADIENT, Parts, checksums, effect_parts, input_parts, random_state, returned_parts

# The (absolute, relative) tolerance for each dtype. The absolute ones come from torch.testing. The relative ones allow
# for the rounding that differs when a sum is added up in another order.
TOLERANCES = {
    torch.float64: (1e-7, 1e-7),
    torch.complex128: (1e-7, 1e-7),
    torch.float32: (1e-5, 1e-5),
    torch.complex64: (1e-5, 1e-5),
    torch.float16: (1e-5, 4e-3),
    torch.bfloat16: (1e-5, 3.2e-2),
}
CHUNK = 1 << 20  # How many elements are compared at a time. This limits the memory for their 64-bit copies.


@dataclass(frozen=True)
class _SavedResult:
    """A copy of the first call's result, which outlives the case."""

    parts: Parts
    written: list[str]  # The names of the parts that the call created or changed.
    input_checksums: list[str]  # This field and `random_state` are recorded before the call.
    returned: bool
    random_state: str


@handles(SaveResult)
def save_result(probe: SaveResult, subject: Subject) -> bool:
    with replaying(subject) as replay:
        first = _first_result(replay)
        with guard.allowing(probe.file):
            torch.save(vars(first), probe.file)
        return random_state() != first.random_state or _second_call_differs(replay, first)


@handles(CompareResult)
def compare_result(probe: CompareResult, subject: Subject) -> Mismatch | None:
    with replaying(subject) as replay:
        head = _first_result(replay)
    base = _SavedResult(**torch.load(probe.file, weights_only=True))
    if base.returned != head.returned:
        before, after = ("a value" if side.returned else "nothing" for side in (base, head))
        return Mismatch(RETURNED, "structure", before, after)
    names = list(dict.fromkeys([*base.written, *head.written]))
    if not base.returned and len(base.input_checksums) != len(head.input_checksums):
        # The sides have different numbers of inputs, so we cannot match them up. Compare only the gradients.
        names = [name for name in names if name.startswith(GRADIENT)]
    mismatch = _first_mismatch(base.parts, head.parts, names)
    redrawn = base.random_state != head.random_state and not set(base.input_checksums) <= set(head.input_checksums)
    return mismatch and replace(mismatch, from_other_inputs=redrawn and mismatch.aspect == "value")


def _first_result(replay: Replay) -> _SavedResult:
    state, inputs = random_state(), checksums(input_parts(replay))
    returned = returned_parts(replay.first_call())
    parts = returned or effect_parts(replay)
    written = [name for name, digest in checksums(parts).items() if digest != inputs.get(name)]
    copies = {name: part.to("cpu", copy=True) for name, part in parts.items()}
    return _SavedResult(copies, written, list(inputs.values()), bool(returned), state)


def _second_call_differs(replay: Replay, first: _SavedResult) -> bool:
    """Whether a second call gives a different result.

    The call runs in deterministic mode, which fills `torch.empty` tensors and so exposes uninitialised output.
    """
    mode = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    replay.reset()
    # Use the private function, because `torch.use_deterministic_algorithms` takes a second to import the compiler.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            second = returned_parts(replay.result()) or effect_parts(replay)
    finally:
        torch._C._set_deterministic_algorithms(mode[0], warn_only=mode[1])
    # Do not compare gradients. They add up from call to call, and we cannot reset them on leaf tensors that only the
    # autograd graph refers to.
    names = [name for name in first.written if not name.startswith(GRADIENT)]
    return _first_mismatch(first.parts, second, names) is not None


def _first_mismatch(base: Parts, head: Parts, names: list[str]) -> Mismatch | None:
    return next(filter(None, (_mismatch(name, base.get(name), head.get(name)) for name in names)), None)


def _mismatch(name: str, base: torch.Tensor | None, head: torch.Tensor | None) -> Mismatch | None:
    before, after = ("nothing" if side is None else str(list(side.shape)) for side in (base, head))
    if base is None or head is None:
        return None if base is head else Mismatch(name, "structure", before, after)
    if base.shape != head.shape:
        return Mismatch(name, "shape", before, after)
    if base.dtype != head.dtype:
        before, after = (str(side.dtype).removeprefix("torch.") for side in (base, head))
        return Mismatch(name, "dtype", before, after)
    return _value_mismatch(name, base, head.cpu())


def _value_mismatch(name: str, base: torch.Tensor, head: torch.Tensor) -> Mismatch | None:
    """Compare the values. The relative tolerance applies to each element's size and also to the typical size."""
    absolute, relative = TOLERANCES.get(base.dtype, (0, 0))
    # The gradient of a mean gets smaller as the number of elements grows, so shrink the tolerance to match.
    if name.startswith(GRADIENT):
        absolute /= max(1, base.numel())
    wide = torch.complex128 if base.is_complex() else torch.float64 if base.is_floating_point() else torch.int64
    wrong, worst = 0, (-1.0, "", "")
    for chunks in zip(*(torch.split(side.reshape(-1), CHUNK) for side in (base, head)), strict=True):
        old, new = (chunk.to(wide) for chunk in chunks)
        if wide is torch.int64:
            off = old != new
        else:
            # Use the median as the typical magnitude. With the mean, one huge element, such as a mask's -1e9, would
            # loosen the tolerance for all the others.
            sizes = old.abs()[old.isfinite() & (old != 0)]
            typical = float(sizes.median()) if len(sizes) else 0
            off = ~torch.isclose(new, old, relative, absolute + 2 * relative * typical, equal_nan=True)
        if off.any():
            wrong += int(off.sum())
            gaps = torch.where(off, (old - new).abs().double().nan_to_num(torch.inf), -1)
            index = int(gaps.argmax())
            worst = max(worst, (float(gaps[index]), _format(old[index].item()), _format(new[index].item())))
    return Mismatch(name, "value", worst[1], worst[2], wrong / base.numel()) if wrong else None


def _format(number: complex) -> str:
    return str(number) if isinstance(number, int) else f"{number:.7g}"
