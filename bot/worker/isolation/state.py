"""Saves and restores process-wide state between cases: torch settings, working directory, variables and seeds."""

import contextlib
import os
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from . import variables

State = dict[str, Any]


def _attribute(owner: object, name: str) -> tuple[Callable[[], Any], Callable[[Any], object]]:
    return lambda: getattr(owner, name), lambda value: setattr(owner, name, value)


def _set_default_device(device: str) -> None:
    # Setting "cpu" explicitly would install a torch function mode that slows every call.
    torch.set_default_device(None if device == "cpu" else device)


def _set_deterministic(on: bool) -> None:
    # The public function also configures the compiler, which takes seconds to import. So use it only if that is loaded.
    if "torch._inductor" in sys.modules:
        torch.use_deterministic_algorithms(on)
    else:
        torch._C._set_deterministic_algorithms(on)


def _current_folder() -> str:
    try:
        return os.getcwd()  # noqa: PTH109
    except FileNotFoundError:  # A case may have changed directory to a temporary folder that was then deleted.
        return os.curdir


_SWITCHES: dict[str, tuple[Callable[[], Any], Callable[[Any], object]]] = {
    "threads": (torch.get_num_threads, torch.set_num_threads),
    "grad": (torch.is_grad_enabled, torch.set_grad_enabled),
    "dtype": (torch.get_default_dtype, torch.set_default_dtype),
    "device": (lambda: str(torch.empty(0).device), _set_default_device),
    "anomaly": (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    "deterministic": (torch.are_deterministic_algorithms_enabled, _set_deterministic),
    "flush_denormal": (lambda: sys.float_info.min / 2 == 0, torch.set_flush_denormal),
    "matmul": (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    "mkldnn": _attribute(torch.backends.mkldnn, "enabled"),
    "cudnn_benchmark": _attribute(torch.backends.cudnn, "benchmark"),
    "quantized": _attribute(torch.backends.quantized, "engine"),
    "folder": (_current_folder, os.chdir),
    "variables": (variables.overrides, variables.set_overrides),
}
# These settings are restored before every call, because they change the work that the call does. The others are
# restored only between cases, because a library may set one on first use and rely on it afterwards.
PER_CALL = ("threads", "grad", "dtype")


def capture(names: Iterable[str] = _SWITCHES) -> State:
    captured = {}
    for name in names:
        # Reading the matmul precision raises an error once torch's newer per-backend settings have been used.
        with contextlib.suppress(RuntimeError):
            captured[name] = _SWITCHES[name][0]()
    return captured


def changes(before: State) -> State:
    return {name: value for name, value in capture(before).items() if value != before[name]}


def restore(wanted: State) -> None:
    for name in changes(wanted):
        _SWITCHES[name][1](wanted[name])


def seed_all(seed: int) -> None:
    random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        torch.cuda.manual_seed_all(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the random generators for the block, and restore their previous state afterwards."""
    numpy = sys.modules.get("numpy")
    saved = random.getstate(), torch.get_rng_state(), numpy and numpy.random.get_state()
    seed_all(seed)
    try:
        yield
    finally:
        random.setstate(saved[0])
        torch.set_rng_state(saved[1])
        if numpy:
            numpy.random.set_state(saved[2])
