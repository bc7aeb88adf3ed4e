"""Times blocks of calls of one case that is set up."""

import functools
import gc
import random
from collections.abc import Callable
from statistics import median

import torch

from . import clocks, gpu
from .adapters.entry import Subject
from .clocks import Timer
from .deferred import deferral_of, finished, finishing
from .inputs import Inputs, Reset, Saved, tensors_in
from .isolation import collector, heap, state
from .protocol.messages import Block, BlockTimes, Clock, Deferral, Footprint, Open, Resources
from .real_time import perf_counter_ns

# How many calls we sample to split a GPU call's time into launching and running kernels. This is enough for a steady
# median.
LAUNCH_SAMPLES = 9


class Stopwatch:
    def __init__(self, subject: Subject, opening: Open) -> None:
        self._subject, self._calling = subject, opening.calling
        self._planted_delay, self._gpu = opening.planted_delay, 0 if subject.device == "cuda" else None
        self._resets: list[Reset] = [subject.reset] if subject.reset else []
        self._changed: list[Saved] = []
        self._deferral = Deferral.NONE
        inputs = Inputs(subject)
        # With `heap_history`, do not move the inputs. Moving frees large blocks, which raises malloc's mmap threshold
        # and would override the random threshold that we just set up.
        self._placement = heap.Placement(
            [] if opening.calling.heap_history else inputs.storages, random.Random(opening.seed)
        )
        if opening.calling.first_call:
            self._restore_inputs = inputs.watch()
            self._call: Callable[[], object] = lambda: finished(subject.call())
        elif not opening.warm:
            self._restore_inputs, self._call = list, subject.call
        else:
            self._restore_inputs = inputs.watch() if opening.calling.new_inputs else list
            self._make_first_calls(inputs, opening.pure)
        if opening.calling.new_inputs:
            self._resets.append(inputs.value_changer())
        self._reset_size = sum(saved.size for saved in self._changed)
        input_size = sum(storage.nbytes() for storage in inputs.storages)
        self._on_gpu = self._gpu is not None or opening.calling.clock is Clock.GPU
        self._timer = self._choose_timer()
        self.footprint = Footprint(
            input_size, bool(self._resets), self._reset_size, self._deferral, self._on_gpu, not self._deferral
        )
        # Our backup copies of the inputs during the first calls must not count towards the case's peak memory.
        gpu.reset_peak_memory()

    def _make_first_calls(self, inputs: Inputs, pure: bool) -> None:
        """The first calls show what has to be restored before each later call."""
        switches = state.capture(state.PER_CALL)

        def call() -> None:
            state.restore(switches)
            self._reset()
            used = gpu.watch()
            result = self._subject.call()
            self._deferral = deferral_of(result)
            result = finished(result)
            if (index := used([*inputs.tensors, *tensors_in(result)])) is not None:
                self._gpu = index

        if pure:
            call()
        else:
            self._changed = inputs.find_changed(call)
        self._resets[:0] = [saved.restore for saved in self._changed]
        if state.changes(switches):
            self._resets.insert(0, functools.partial(state.restore, switches))
        self._call = finishing(self._subject.call, self._deferral)

    def _choose_timer(self) -> Timer:
        clock = self._calling.clock
        if self._on_gpu:
            timer: Timer = gpu.elapsed
        elif clock is Clock.WALL or torch.get_num_threads() > 1:
            timer = clocks.wall_time
        else:
            timer = clocks.total_time if clock is Clock.TOTAL else clocks.own_time
        return _delayed(timer, self._planted_delay) if self._planted_delay else timer

    def close(self) -> None:
        """Leave the inputs as they were found, since other cases may share them."""
        for restore in [*(saved.restore for saved in self._changed), *self._restore_inputs()]:
            restore()

    def move(self) -> None:
        self._placement.move()
        self._reset()
        self._call()

    def block(self, block: Block) -> BlockTimes:
        self._match(block.footprint)
        call_by_call = block.footprint.resets
        # Discard the overhead recorded before this block, so that we do not subtract it from this block's times.
        collector.take_overhead()
        warm = self._time(block.warm, call_by_call) - collector.take_overhead()
        start = perf_counter_ns()
        timed = self._time(block.timed, call_by_call) - collector.take_overhead()
        # The controller uses `with_resets` to decide how many calls it has time for. So use wall time if `timed` leaves
        # out resets, or is CPU time, which leaves out sleeping and waiting for IO.
        with_resets = perf_counter_ns() - start if call_by_call or self._calling.clock is Clock.TOTAL else timed
        if not self._calling.collector:
            # Automatic garbage collection is off, so collect now. A reference cycle may be keeping a large tensor
            # alive.
            gc.collect(0)
        return BlockTimes(warm, timed, with_resets)

    def _match(self, footprint: Footprint) -> None:
        """Take on the overheads that the other side has."""
        if (shortfall := footprint.reset_size - self._reset_size) > 0:
            target, source = torch.ones(
                2, shortfall, dtype=torch.uint8, device="cpu" if self._gpu is None else f"cuda:{self._gpu}"
            )
            self._resets.insert(0, lambda: target.copy_(source))
            self._reset_size += shortfall
        if footprint.on_gpu and not self._on_gpu:
            self._on_gpu = True
            self._timer = self._choose_timer()
        if footprint.deferral:
            self._call = finishing(self._subject.call, footprint.deferral, keep_items=footprint.eager)

    def resources(self) -> Resources:
        traffic = self._subject.traffic() if self._subject.traffic else None
        if self._gpu is None:
            return Resources(traffic)
        peak, splits = torch.cuda.max_memory_allocated(self._gpu), []
        for _ in range(LAUNCH_SAMPLES):
            if not (split := gpu.launch_and_kernels(self._call, self._reset, self._gpu)):
                return Resources(traffic, peak)
            splits.append(split)
        launch, kernels = map(median, zip(*splits, strict=True))
        return Resources(traffic, peak, (launch, kernels))

    def _time(self, calls: int, call_by_call: bool) -> int:
        if not call_by_call:
            return self._timer(self._call, calls) if calls else 0
        total = 0
        for _ in range(calls):
            self._reset()
            total += self._timer(self._call, 1)
        return total

    def _reset(self) -> None:
        for reset in self._resets:
            reset()


def _delayed(timer: Timer, share: float) -> Timer:
    """Plant a slowdown: after the calls, keep the core busy for a share of their time."""

    def spin(nanoseconds: float) -> None:
        until = perf_counter_ns() + nanoseconds
        while perf_counter_ns() < until:
            pass

    def slowed(call: Callable[[], object], count: int) -> int:
        time = timer(call, count)
        return time + clocks.own_time(lambda: spin(share * time), 1)

    return slowed
