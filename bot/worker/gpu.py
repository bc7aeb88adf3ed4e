"""Detects whether a call uses a GPU, and times calls that do."""

import ctypes
import unittest
from collections.abc import Callable, Iterable
from typing import Any

import torch

from .clocks import wall_time

# `launch_and_kernels` keeps the GPU busy while the CPU queues a call's kernels. These are the durations that it tries,
# in GPU cycles: about 0.5, 5 and 50 ms.
HOLDS = (10**6, 10**7, 10**8)

cuda: Any = torch.cuda  # Much of torch.cuda has no type annotations.


def in_use() -> list[int]:
    """Return the indices of the GPUs that this process has used. This check does not initialize CUDA."""
    if not cuda.is_initialized():
        return []
    has_context = torch._C._cuda_hasPrimaryContext
    return list(filter(has_context, range(cuda.device_count())))


def synchronize() -> None:
    for index in in_use():
        cuda.synchronize(index)


def watch() -> Callable[[Iterable[torch.Tensor]], int | None]:
    """Return a function that reports which GPU a call used, or None if it used no GPU.

    Call `watch` before the case's first call. Right after that call, pass the case's tensors to the returned function.
    Checking that CUDA is initialized is not enough, because an earlier case may have initialized it.
    """
    synchronize()
    before = {index: _allocations(index) for index in in_use()}

    def used(tensors: Iterable[torch.Tensor]) -> int | None:
        busy = [index for index in in_use() if not cuda.current_stream(index).query()]
        devices = {tensor.device for tensor in tensors}
        if other := sorted({device.type for device in devices} - {"cpu", "cuda", "meta"}):
            raise unittest.SkipTest(f"there is no timer for {other[0]}")
        allocating = [index for index in in_use() if _allocations(index) != before.get(index)]
        return next(iter([*busy, *allocating, *(device.index for device in devices if device.type == "cuda")]), None)

    return used


def _allocations(index: int) -> int:
    return int(cuda.memory_stats(index).get("allocation.all.allocated", 0))


def elapsed(call: Callable[[], object], count: int) -> int:
    """A timer that starts once the GPUs are idle, and stops when every stream of every GPU in use finishes."""
    synchronize()
    return wall_time(call, count, then=synchronize)


def reset_peak_memory() -> None:
    for index in in_use():
        cuda.reset_peak_memory_stats(index)


def launch_and_kernels(call: Callable[[], object], reset: Callable[[], object], index: int) -> tuple[int, int] | None:
    """Return the nanoseconds that the host takes to queue one call, and that its kernels take to run back to back.

    The GPU is kept busy until all the kernels are queued. That is impossible if the call waits for the GPU, so such a
    call gives None.
    """
    stream = cuda.current_stream(index)
    for cycles in HOLDS:
        start, end = (cuda.Event(enable_timing=True) for _ in range(2))
        reset()
        synchronize()
        with cuda.device(index):
            cuda._sleep(cycles)
        start.record(stream)
        launch = wall_time(call, 1)
        end.record(stream)
        if not start.query():
            synchronize()
            return launch, round(start.elapsed_time(end) * 1e6)
    return None


def release_memory() -> None:
    """Release torch's cached GPU memory, because the other side's worker may need it."""
    if in_use() and is_usable():
        cuda.empty_cache()


def is_usable() -> bool:
    """Return False after a device-side assert or an illegal memory access. A process never recovers from either."""
    try:
        synchronize()
    except RuntimeError:
        return False
    return True


def driver_started() -> bool:
    """Whether anything in this process has started CUDA. A process that is forked afterwards cannot use a GPU."""
    if cuda.is_initialized():
        return True
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)
    except OSError:
        return False
