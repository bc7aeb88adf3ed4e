"""The GPU timer against a stand-in: two devices whose streams run queued kernels in order, on a simulated clock."""

import contextlib
import unittest
from collections import Counter
from types import SimpleNamespace

import pytest
import torch

from bot.worker import clocks, gpu
from bot.worker.adapters.entry import Subject
from bot.worker.protocol.messages import Address, Block, Calling, Footprint, Open, Resources, SuiteFile
from bot.worker.stopwatch import Stopwatch


class Cuda:
    def __init__(self):
        self.now, self.current = 0, 0
        self.free_at, self.allocations = Counter(), Counter()  # By device and stream; by device.

    def launch(self, host, kernel, device=0, stream="current", allocates=False):
        self.now += host
        self.free_at[device, stream] = max(self.now, self.free_at[device, stream]) + kernel
        self.allocations[device] += allocates

    def synchronize(self, index):
        self.now = max([self.now, *(time for (device, _), time in self.free_at.items() if device == index)])

    def current_stream(self, index):
        return SimpleNamespace(index=index, query=lambda: self.free_at[index, "current"] <= self.now)

    def memory_stats(self, index):
        return {"allocation.all.allocated": self.allocations[index]}

    def reset_peak_memory_stats(self, index):
        assert self.free_at, "torch raises an error here until CUDA has started"

    @contextlib.contextmanager
    def device(self, index):
        self.current = index
        yield
        self.current = 0

    def _sleep(self, cycles):
        self.launch(0, cycles, self.current)

    def Event(self, enable_timing):
        def record(stream):
            event.at = max(self.now, self.free_at[stream.index, "current"])

        event = SimpleNamespace(record=record, query=lambda: event.at <= self.now)
        event.elapsed_time = lambda end: (end.at - event.at) / 1e6
        return event


@pytest.fixture
def cuda(monkeypatch):
    cuda = Cuda()
    monkeypatch.setattr(gpu, "cuda", cuda)
    monkeypatch.setattr(gpu, "in_use", lambda: sorted({device for device, _ in cuda.free_at}))
    monkeypatch.setattr(clocks, "perf_counter_ns", lambda: cuda.now)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda index: 2048 + index)
    return cuda


def opened(call, inputs=None):
    """The case does not say that it uses a GPU."""
    return Stopwatch(Subject(call, inputs), Open(Address(SuiteFile("", ""), ""), seed=0))


@pytest.mark.parametrize("where", [{}, {"device": 1}, {"stream": "side", "allocates": True}])
def test_kernels_are_found_and_waited_for_wherever_they_run(cuda, where):
    stopwatch = opened(lambda: cuda.launch(5, 1000, **where))
    assert stopwatch.block(Block(1, 10, stopwatch.footprint)).timed == 10_005


def test_a_first_call_that_starts_cuda_is_waited_for(cuda):
    subject = Subject(lambda: cuda.launch(5, 1000), device="cuda")
    stopwatch = Stopwatch(subject, Open(Address(SuiteFile("", ""), ""), seed=0, calling=Calling(first_call=True)))
    assert stopwatch.block(Block(0, 1, stopwatch.footprint)).timed == 1005


def test_earlier_work_hides_no_launch(cuda):
    cuda.launch(0, 10**9)
    assert gpu.elapsed(lambda: cuda.launch(1000, 5), 10) == 10_005


def test_a_cpu_case_after_a_gpu_case_is_still_one(cuda):
    cuda.launch(0, 10**9, allocates=True)
    assert not opened(lambda: torch.ones(2)).footprint.on_gpu


def test_a_side_on_the_cpu_takes_the_clock_of_a_side_on_the_gpu(cuda):
    stopwatch = opened(lambda: setattr(cuda, "now", cuda.now + 10**12))  # Far more than its processor time.
    assert stopwatch.block(Block(0, 1, Footprint(on_gpu=True))).timed == 10**12


def test_a_device_with_no_timer_is_skipped():
    with pytest.raises(unittest.SkipTest, match="no timer for mps"):
        gpu.watch()([SimpleNamespace(device=torch.device("mps"))])


@pytest.mark.parametrize(("host", "kernel"), [(5, 1000), (1000, 5), (2_000_000, 5)])
def test_launch_time_is_told_from_kernel_time(cuda, host, kernel):
    split = gpu.launch_and_kernels(lambda: [cuda.launch(host, kernel) for _ in range(3)], list, 0)
    assert split == (3 * host, 3 * kernel)


def test_a_call_that_waits_for_the_gpu_cannot_be_split(cuda):
    assert gpu.launch_and_kernels(lambda: (cuda.launch(5, 1000), cuda.synchronize(0)), list, 0) is None


def test_a_run_reports_the_figures_of_the_cases_own_gpu(cuda):
    resources = opened(lambda: cuda.launch(10, 1000, device=1)).resources()
    assert resources == Resources(gpu_peak=2049, launch_and_kernels=(10, 1000))


def test_every_call_on_the_gpu_starts_from_the_same_inputs(cuda):
    x, seen = torch.zeros(2), set()

    def call():
        cuda.launch(10, 1000)
        seen.add(x.add_(1)[0].item())

    with contextlib.closing(opened(call, x)) as stopwatch:
        stopwatch.block(Block(1, 2, stopwatch.footprint))
        stopwatch.resources()
    assert seen == {1}
    assert not x.any()  # Another case may share it.
