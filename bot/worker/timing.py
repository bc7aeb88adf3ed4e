"""Times blocks of calls of one case that is set up."""

import gc
import random
from collections.abc import Callable
from time import perf_counter_ns

import torch

from . import heap, state
from .entry import Subject
from .inputs import Inputs, Reset
from .timers import Timer, elapsed_alone, timer_for


class Stopwatch:
    """Making one makes the first calls, which show what a call changes."""

    def __init__(self, subject: Subject, rng: random.Random, delay: float = 0, pure: bool = False) -> None:
        """A case that earlier workers found to be `pure` is not watched, which spares a copy of its inputs."""
        self._call, self._device, self._timer = subject.call, subject.device, timer_for(subject.device)
        if delay:
            self._timer = _delayed(self._timer, delay)
        inputs = Inputs(subject)
        self._placement = heap.Placement(inputs.storages, rng)
        self._resets: list[Reset] = [subject.reset] if subject.reset else []
        switches = state.capture(state.PER_CALL)

        def call() -> None:
            state.restore(switches)
            self._reset()
            self._call()

        self._undo = [] if pure else inputs.rehearse(call)
        if pure:
            call()
        self._resets[:0] = [watch.reset for watch in self._undo]
        if state.changes(switches):
            self._resets.insert(0, lambda: state.restore(switches))
        self._traffic = sum(watch.size for watch in self._undo)
        self.opening = {
            "stateful": bool(self._resets),
            "size": sum(storage.nbytes() for storage in inputs.storages),
            "restored": self._traffic,
        }

    def close(self) -> None:
        """Leave the inputs as they were found, since other cases may share them."""
        for watch in self._undo:
            watch.reset()

    def move(self) -> None:
        """Give the inputs and the temporaries other pages, and touch them."""
        self._placement.move()
        self._reset()
        self._call()

    def block(self, warm: int, count: int, singly: bool, traffic: int = 0) -> tuple[int, int, int]:
        """The time of `warm` calls that fill the caches, of the `count` that follow, and of those with their resets.

        Resets empty the caches, so a side that puts back fewer bytes than `traffic` copies the difference.
        """
        if traffic > self._traffic:
            target, source = torch.ones(2, traffic - self._traffic, dtype=torch.uint8, device=self._device)
            self._resets.insert(0, lambda: target.copy_(source))
            self._traffic = traffic
        warming = self._time(warm, singly)
        start = perf_counter_ns()
        timed = self._time(count, singly)
        spent = perf_counter_ns() - start if singly else timed
        gc.collect(0)  # Collection is off, and a cycle may hold a large tensor.
        return warming, timed, spent

    def _time(self, count: int, singly: bool) -> int:
        if not singly:
            return self._timer(self._call, count) if count else 0
        total = 0
        for _ in range(count):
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
        return time + elapsed_alone(lambda: spin(share * time), 1)

    return slowed
