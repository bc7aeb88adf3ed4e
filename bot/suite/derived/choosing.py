"""Chooses which recorded calls to grow, and which grown calls to time. Each case costs seconds, so few are kept."""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bot.model.sides import Side
from bot.suite.derived.goals import Goal
from bot.suite.derived.growth import MIN_SECONDS, Trial
from bot.suite.derived.search import Recorded
from bot.worker.protocol.reach import Mark
from bot.worker.protocol.recording import SavedCall, is_private

MAX_TRIED, MAX_TIMED = 12, 3  # The most calls for one changed function.
SLOW_CALL = 0.5  # Seconds. A slower call is tried only if no other runs its changed lines.
CHANGED_WEIGHT = 10  # A changed line counts as much as this many of the function's other lines.
# Rough ratios count as equal if they are within SAME_RATIO of each other, or both above CLEAR_RATIO. The earlier and
# more ordinary call then wins, which keeps names stable.
SAME_RATIO, CLEAR_RATIO = 1.1, 1.3
CERTAIN_RATIO = 1.6  # Noise alone does not give a rough ratio this high.


class Grown(NamedTuple):
    recorded: Recorded
    call: SavedCall
    path: list[Trial]  # From the test's size to the size to time.

    def marks(self, side: Side) -> set[Mark]:
        return set(self.path[-1].attempts[side].marks)

    @property
    def is_clearly_slower(self) -> bool:
        return self.path[-1].seconds >= MIN_SECONDS and self.path[-1].ratio >= CERTAIN_RATIO

    def diverges(self, goal: Goal) -> bool:
        """Whether the change leads this call through other unchanged lines than before."""
        base, head = (len(self.marks(side) & goal.statements[side] - goal.changed[side]) for side in Side)
        return base != head


def without_inner_helpers(recorded: Sequence[Recorded], goals: Sequence[Goal]) -> list[Recorded]:
    """Drop a test's direct calls of a private function whose caller changed too. Work may have moved between them."""

    def is_inner(found: Recorded) -> bool:
        function = found.recording.calls[0].function
        if not is_private(function.rpartition(".")[2]):
            return False
        own = {mark for goal in goals if goal.name == function for mark in goal.statements[found.side]}
        others = (other.recording for other in recorded if other.side is found.side)
        outer = (set(other.marks) for other in others if other.calls[0].function != function)
        return any(marks & own and marks - own for marks in outer)

    return [found for found in recorded if not is_inner(found)]


def to_grow(recorded: Sequence[Recorded], goals: Sequence[Goal], side: Side, covered: set[Mark]) -> list[Recorded]:
    """For each goal, calls that together run the most lines. Every goal's best call comes before any second one.

    Base's other calls are tried too, as far as the limit allows, since an option or a dtype may show what lines cannot.
    Head's calls are grown only for changed lines that are not yet `covered`.
    """
    by_rank: list[tuple[int, Recorded]] = []
    for goal in goals:
        wanted = goal.statements[side] if side is Side.BASE else goal.changed[side] - covered
        weights = Counter({mark: CHANGED_WEIGHT if mark in goal.changed[side] else 1 for mark in wanted})
        left = [found for found in recorded if found.side is side and not wanted.isdisjoint(found.recording.marks)]
        quick = {mark for found in left if found.recording.seconds < SLOW_CALL for mark in found.recording.marks}
        only_slow = goal.changed[side] - quick if quick else wanted
        left = [found for found in left if found.recording.seconds < SLOW_CALL or only_slow & {*found.recording.marks}]
        for rank in range(min(MAX_TRIED, len(left))):
            best = max(left, key=functools.partial(_merit, weights))
            if side is Side.HEAD and weights.keys().isdisjoint(best.recording.marks):
                break
            left.remove(best)
            by_rank.append((rank, best))
            weights = Counter({mark: weight for mark, weight in weights.items() if mark not in best.recording.marks})
    return list(dict.fromkeys(found for _, found in sorted(by_rank, key=lambda ranked: ranked[0])))


def _merit(weights: Counter[Mark], found: Recorded) -> tuple[int, ...]:
    recording = found.recording
    is_plain = not (recording.backward or recording.unusual_dtype or recording.unusual_switches)
    return sum(weights[mark] for mark in recording.marks), is_plain, not recording.unusual_dtype


def to_time(grown: Sequence[Grown], goals: Iterable[Goal]) -> list[Grown]:
    """For each goal, the call on which head looks worst, one that takes another branch, and any with further lines."""
    chosen: list[Grown] = []
    for goal in goals:
        calls = [call for call in grown if any(call.marks(side) & goal.statements[side] for side in Side)]
        worst = max((call.path[-1].ratio for call in calls), default=0)
        calls.sort(key=lambda call: call.path[-1].ratio < min(worst / SAME_RATIO, CLEAR_RATIO))
        added, notable = 0, calls[:1] + [call for call in calls if call.diverges(goal)][:1]
        for call in calls:
            covered = {(side, mark) for other in chosen for side in Side for mark in other.marks(side)}
            adds_lines = {(side, mark) for side in Side for mark in call.marks(side) & goal.changed[side]} - covered
            if call not in chosen and added < MAX_TIMED and (adds_lines or call in notable):
                chosen.append(call)
                added += 1
    return chosen
