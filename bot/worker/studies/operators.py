"""A case's operators, with their inputs, counts and times."""

from statistics import fmean, median
from typing import Any

from ..entry import Subject
from ._events import Event, Span, recording, settle
from ._operators import CALL, by_call, tabulate
from ._replay import Replay, replaying


def study(subject: Subject, calls: int = 10) -> dict[str, Any]:
    """`operators` holds the rows that `tabulate` describes, and `outside` the seconds a call spends in none."""
    with replaying(subject) as replay:
        replay.first()
        return profile(replay, calls)


def profile(replay: Replay, calls: int, by_mean: bool = False) -> dict[str, Any]:
    return tabulate(record_calls(replay, calls, inputs=True), fmean if by_mean else median)


def record_calls(replay: Replay, calls: int, **options: bool) -> list[Event]:
    spare = min(2, calls // 3)  # The profiler's own first steps are slow.
    with recording(replay.device, **options) as events:
        for _ in range(spare + calls):
            replay.reset()
            settle(replay.device)
            with Span(CALL):
                replay.call()
    return by_call(events)[spare:]
