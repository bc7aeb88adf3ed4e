"""The quick look that every case gets: its peak memory, and checksums of its result."""

from typing import Any

from ..entry import Subject
from ._events import peak_bytes, recording
from ._replay import Replay, replaying
from ._results import result_of


def study(subject: Subject) -> dict[str, Any]:
    with replaying(subject) as replay:
        # With no checksums from before the call, every input of a case that returns nothing counts.
        checksums = result_of(replay.first(), replay, []).checksums()
        return {"checksums": checksums, "peak": peak(replay)}


def peak(replay: Replay) -> int:
    """Of a call after the first, which may also build what the case then keeps."""
    replay.reset()
    with recording(replay.device, memory=True) as events:
        replay.call()
    return peak_bytes(events, replay.device)
