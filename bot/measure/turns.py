"""One case in one set of workers: they take turns, block by block, so that the machine's drift falls on all alike."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from statistics import median
from typing import NamedTuple, Protocol

LONG_RUN = 50  # This many calls meet a cost that comes as rarely.
# Times are in nanoseconds.
BLOCK = 100e3  # Short turns cancel the most drift.
LONG_CALL = 50e6  # One such call is a sample in itself, and needs no warming.
TURNS = 1.2e6  # A side's timed work in an ordinary pair. Past this, another pair is worth more than more blocks.
LONG_TURNS = 1.5e9  # The most that a side spends on a long run.
MOVE = 1.5e6  # About what it costs to move a case in memory.
MOST_BLOCKS = 6
LAP_BLOCKS = 3
FEWEST_LAPS, MOST_LAPS = 3, 24
MOST_EXTENSIONS = 5

Costs = Mapping[int, float]  # Of one call with its reset, by side.


class Player(Protocol):
    def block(self, warm: int, count: int) -> Sequence[int]:
        """Make `warm` calls and then `count` more. Returns the time of each lot, and of the second with its resets."""

    def move(self) -> None:
        """Put the case in other pages of memory."""


class Run(Enum):
    SHORT = auto()
    THOROUGH = auto()  # Several laps, each in other memory, for a case whose pairs differ widely.
    SCOUT = auto()  # Long, to learn the case's pace and to meet rare costs.
    LONG = auto()  # Longer, from a random call on, to measure rare costs.
    REPLAY = auto()  # Untimed: as many calls as the other side had made when it failed.


@dataclass(frozen=True)
class Pace:
    costs: Costs
    lead_in: Mapping[int, int]  # Calls before the case is steady, beyond those that every case gets.


class Block(NamedTuple):
    calls: int
    total: float
    per_call: float  # The warm calls aside.
    cost: float


Round = dict[int, Block]  # By side.


@dataclass(frozen=True)
class Turns:
    rounds: list[Round]
    pace: Pace
    run: Run

    @property
    def long(self) -> bool:
        """Whether it has met rare costs, as far as time allows."""
        return self.run in (Run.SCOUT, Run.LONG) or self.calls >= LONG_RUN

    @property
    def calls(self) -> int:
        return min(_calls(self.rounds, side) for side in self.pace.costs)

    def blocks(self, side: int) -> tuple[float, ...]:
        return tuple(round(one[side].per_call, 1) for one in self.rounds)

    def mean(self, side: int) -> float:
        return round(sum(one[side].total for one in self.rounds) / _calls(self.rounds, side), 1)


class Rhythm:
    """How to cut calls of these costs into blocks."""

    def __init__(self, costs: Costs, threads: int) -> None:
        self.cost = max(costs.values())
        # Alike sides get alike blocks. A far faster one would be timed cold in the other's.
        self.shapes = {
            side: _shape(self.cost if 2 * cost > self.cost else cost, threads) for side, cost in costs.items()
        }
        self.calls = min(map(sum, self.shapes.values()))
        self.cold = int(self.cost < LONG_CALL)  # The first block after set-up runs slow.
        self.usual = min(MOST_BLOCKS, max(3, round(TURNS / self.cost))) if self.cold else 1

    def rounds_for(self, calls: int) -> int:
        """The usual number, or enough for `calls` as far as time allows."""
        return max(self.usual, math.ceil(min(calls, LONG_TURNS / self.cost) / self.calls))

    def laps_in(self, time: float) -> int:
        laps = round(time / (MOVE + LAP_BLOCKS * self.calls * self.cost))
        return min(MOST_LAPS, max(laps, FEWEST_LAPS if self.cold else 0))


def _shape(cost: float, threads: int) -> tuple[int, int]:
    """A block's warm calls and timed calls. Refilling the caches is nothing to a long call; waking a pool is more."""
    warm = cost < 5 * BLOCK if threads == 1 else 4 if cost < 10 * BLOCK else cost < LONG_CALL
    return int(warm), max(1, round(BLOCK / cost))


def take_turns(
    players: Mapping[int, Player], run: Run, pace: Pace | None, threads: int, rng: random.Random, spare: float
) -> Turns:
    """`players` is by side, in the order of their slots. A thorough run may take each of them `spare` time."""
    if pace is None or run is Run.SCOUT:
        return _scout(players, rng.randint(LONG_RUN, LONG_RUN + 8), threads)
    rhythm = Rhythm(pace.costs, threads)
    offset, wanted = 0, min(rhythm.usual, LAP_BLOCKS) if run is Run.THOROUGH else rhythm.usual
    if run is Run.LONG:
        # Counters restart in each process, so a fixed window would always meet or always miss a periodic cost.
        offset = rng.randint(0, min(LONG_RUN, math.ceil(LONG_TURNS / rhythm.cost)))
        wanted = rhythm.rounds_for(rng.randint(100, 200))
    for side, player in players.items():
        if lead_in := pace.lead_in[side] + offset:
            player.block(lead_in, 0)
    rounds = [_play(players, rhythm) for _ in range(rhythm.cold + wanted)][rhythm.cold :]
    for _ in range(rhythm.laps_in(spare) - 1 if run is Run.THOROUGH else 0):
        for player in players.values():
            player.move()
        rounds += [_play(players, rhythm) for _ in range(wanted)]
    return Turns(rounds, pace, run)


def _play(players: Mapping[int, Player], rhythm: Rhythm) -> Round:
    blocks = {}
    for side, player in players.items():
        warm, count = rhythm.shapes[side]
        # A coarse clock can read zero.
        warming, timed, spent = (
            max(time, calls) for time, calls in zip(player.block(warm, count), (0, count, count), strict=True)
        )
        blocks[side] = Block(warm + count, warming + timed, timed / count, spent / count)
    return blocks


def _scout(players: Mapping[int, Player], calls: int, threads: int) -> Turns:
    """Go on until enough of the run is steady: start-up may take many calls, and calls get shorter as it ends."""
    rounds = [_play(players, Rhythm(dict.fromkeys(players, math.inf), threads))]
    start = 1
    if min(_costs(rounds).values()) < BLOCK:  # The first calls are far slower than the rest.
        rounds.append(_play(players, Rhythm(_costs(rounds), threads)))
        start = 2
    rhythm = Rhythm(_costs(rounds[-1:]), threads)
    for _ in range(MOST_EXTENSIONS):
        steady = rounds[start:]
        enough = min((_calls(steady, side) for side in players), default=0) >= min(calls, LONG_TURNS / rhythm.cost / 2)
        if enough and len(steady) >= rhythm.usual:
            break
        wanted = max(1, rhythm.rounds_for(calls) - len(steady))
        rounds += [_play(players, rhythm) for _ in range(wanted)]
        start = max(start, _unsteady(rounds))
        rhythm = Rhythm(_costs(rounds[start:]), threads)
    lead_in = {side: _calls(rounds[2:start], side) for side in players}
    return Turns(rounds[start:], Pace(_costs(rounds[start:]), lead_in), Run.SCOUT)


def _unsteady(rounds: list[Round]) -> int:
    """How many rounds at the start are unlike those at the end, in their times or in the ratio between them."""
    end = rounds[-max(1, len(rounds) // 4) :]
    levels = {side: median(one[side].per_call for one in end) for side in end[0]}
    for index, one in enumerate(rounds[: -len(end)]):
        excess = [one[side].per_call / level for side, level in levels.items()]
        if index and max(excess) < 1.5 and max(excess) / min(excess) < 1.1:
            return index
    return len(rounds) - len(end)


def _costs(rounds: Sequence[Round]) -> Costs:
    return {side: median(one[side].cost for one in rounds) for side in rounds[0]}


def _calls(rounds: Sequence[Round], side: int) -> int:
    return sum(one[side].calls for one in rounds)
