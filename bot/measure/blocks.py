"""Times one open case. The sides take turns running a block of calls, so machine drift affects both equally.

Times are in nanoseconds.
"""

import itertools
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple, Protocol

from bot.model.sides import Side
from bot.worker.protocol.messages import BlockTimes

# The target time of a block. The sooner the sides swap, the less a change in machine speed can favor one.
BLOCK_TIME = 100e3
LONG_CALL = 50e6  # A call this long needs no untimed calls to warm the caches, and timing it once per pair is enough.
# A short run starts with the rounds that fit in PAIR_TIME a side, within these limits. A median needs at least three
# to ignore an outlier.
PAIR_TIME = 1.2e6
MIN_ROUNDS, USUAL_ROUNDS = 3, 4
MAX_ROUNDS = 40  # On a noisy machine, rounds are added up to this number.
EXTRA_TIME = 2  # The added rounds may take this many times the pair's overhead.
SWITCH_TIME = 50e3  # The approximate time to pass the turn from one side to the other.
LONG_RUN_CALLS = 50  # A long run catches any cost that occurs at least once in this many calls.
# The time limit per side for a long run. It does not apply if a scan found a cost that is rarer than once in
# LONG_RUN_CALLS calls.
LONG_RUN_TIME = 1.5e9
MOVE_TIME = 1.5e6  # The approximate time to move a case's tensors to other memory pages.
# How many different places in memory `moving_run` tries for a case's tensors. Past the maximum, another pair adds more
# precision than more places do.
MIN_PLACEMENTS, MAX_PLACEMENTS = 3, 24
MAX_EXTENSIONS = 5  # The maximum times a calibration is extended, so that it ends even if the case never settles.
# The fewest calls that a scan aims for. They must include a cost that occurs once in 250 calls, with some calls to
# spare on either side of it.
PERIOD_CALLS = 300
SEGMENTS = 10  # A scan is split into this many segments, which leaves each enough rounds for a stable median.
# A log ratio, about 3%. Longer runs are not worth it if the ratio of head to base moves by less than this during a
# scan, or if rare slow calls add less than this.
MIN_SHIFT = 0.03
BRIEF_START_ROUNDS = 6  # The rounds at the start of a scan that are checked for a brief start-up phase.
SPIKE_FACTOR = 2  # A block that takes this many times the usual time is treated as containing a rare cost.


class Timed(Protocol):
    """One side of an open case."""

    def block(self, warm: int, timed: int) -> BlockTimes: ...

    def move(self) -> None:
        """Put the case's tensors in other pages of memory."""

    def set_up_again(self) -> None: ...


class Sample(NamedTuple):
    """What one block measured."""

    calls: int  # `calls` and `total` include the calls that warm the caches at the start of the block.
    total: float
    per_call: float
    cost: float  # The time per call, including the time to restore the case's inputs before it.


Round = dict[Side, Sample]
Costs = Mapping[Side, float]
OpenSides = Mapping[Side, Timed]  # Ordered by whose turn comes first.


@dataclass(frozen=True)
class Calibration:
    costs: Costs
    warm_up: Mapping[Side, int]  # Extra calls that each side needs to become steady, beyond the standard warm-up.
    period: int = LONG_RUN_CALLS  # The estimated calls between rare costs, and at least LONG_RUN_CALLS.
    shifted: bool = False  # The ratio between the sides changed during the warm-up.


@dataclass(frozen=True)
class Run:
    """The timed rounds of one case in one set of workers."""

    rounds: Sequence[Round]
    calibration: Calibration
    long: bool = False  # The run was long enough to catch rare costs, as far as the time limit allowed.

    @property
    def calls(self) -> int:
        return min(_calls(self.rounds, side) for side in self.calibration.costs)

    def blocks(self, side: Side) -> tuple[float, ...]:
        return tuple(round(samples[side].per_call, 1) for samples in self.rounds)

    def mean(self, side: Side) -> float:
        return round(sum(samples[side].total for samples in self.rounds) / _calls(self.rounds, side), 1)


class Horizon(NamedTuple):
    """How many calls to make, and for how long, when looking for rare or late costs."""

    calls: int
    # The time limit per side. A case may take up to twice this long if it needs that to make PERIOD_CALLS calls.
    time: float

    def calls_at(self, cost: float) -> float:
        return min(self.calls, max(self.time / cost, min(PERIOD_CALLS, 2 * self.time / cost)))


class BlockSpec(NamedTuple):
    threads: int = 1
    time: float = BLOCK_TIME


class Effort(NamedTuple):
    """How hard to try for a precise ratio in one pair."""

    noise: float = math.inf  # The standard error of the log ratio that is good enough.
    overhead: float = 0  # What the pair cost before its first round, to start the workers and set the case up.


class BlockPlan:
    """The block sizes and the number of rounds for a case, given each side's cost per call."""

    def __init__(self, costs: Costs, spec: BlockSpec) -> None:
        self.cost = max(costs.values())
        # If the sides' speeds are similar, both make the same number of calls per block. A much faster side makes more,
        # because so few calls would end before its caches were warm.
        paces = {side: self.cost if 2 * cost > self.cost else cost for side, cost in costs.items()}
        self.sizes = {
            side: (_warm_calls(pace, spec.threads), max(1, round(spec.time / pace))) for side, pace in paces.items()
        }
        self.calls = min(map(sum, self.sizes.values()))
        self.round_time = sum(sum(self.sizes[side]) * cost + SWITCH_TIME for side, cost in costs.items())
        # The number of rounds to discard. The first round after set-up is slow, which matters only for short calls.
        self.discarded = int(self.cost < LONG_CALL)
        self.rounds = min(USUAL_ROUNDS, max(MIN_ROUNDS, round(PAIR_TIME / self.cost))) if self.discarded else 1

    def rounds_for(self, calls: int) -> int:
        """Return the rounds needed for `calls` calls, capped by LONG_RUN_TIME but never fewer than in a short run."""
        return max(self.rounds, math.ceil(min(calls, LONG_RUN_TIME / self.cost) / self.calls))

    def run(self, sides: OpenSides, rounds: int) -> list[Round]:
        return [{side: sample(case, *self.sizes[side]) for side, case in sides.items()} for _ in range(rounds)]


def _warm_calls(cost: float, threads: int) -> int:
    """Return how many warming calls start a block: one to refill the caches, or several to also wake a thread pool.

    Slow calls get none.
    """
    if threads == 1:
        return int(cost < 5 * BLOCK_TIME)
    return 4 if cost < 10 * BLOCK_TIME else int(cost < LONG_CALL)


def sample(case: Timed, warm: int, timed: int) -> Sample:
    times = case.block(warm, timed)
    # A coarse clock can read zero, which has no logarithm.
    time, with_resets = max(times.timed, timed), max(times.with_resets, timed)
    return Sample(warm + timed, times.warm + time, time / timed, with_resets / timed)


def warm_up(sides: OpenSides, calibration: Calibration, extra_calls: int = 0) -> None:
    for side, case in sides.items():
        if calls := calibration.warm_up[side] + extra_calls:
            case.block(calls, 0)


def short_run(sides: OpenSides, calibration: Calibration, spec: BlockSpec, effort: Effort) -> Run:
    plan = BlockPlan(calibration.costs, spec)
    warm_up(sides, calibration)
    rounds = plan.run(sides, plan.discarded + plan.rounds)[plan.discarded :]
    return Run(_until_precise(rounds, sides, plan, effort), calibration)


def moving_run(sides: OpenSides, calibration: Calibration, spec: BlockSpec, effort: Effort) -> Run:
    """Run a few rounds at each of several memory placements. This is for cases whose pairs differ widely."""
    plan = BlockPlan(calibration.costs, spec)
    # When a new pair is expensive, it pays to measure longer in this one.
    placements = round(effort.overhead / (len(sides) * MOVE_TIME + MIN_ROUNDS * plan.round_time))
    each = min(plan.rounds, MIN_ROUNDS)
    warm_up(sides, calibration)
    rounds = plan.run(sides, plan.discarded + each)[plan.discarded :]
    for _ in range(min(MAX_PLACEMENTS, max(placements, MIN_PLACEMENTS * plan.discarded)) - 1):
        for case in sides.values():
            case.move()
        rounds += plan.run(sides, each)
    return Run(_until_precise(rounds, sides, plan, effort), calibration)


def _until_precise(rounds: list[Round], sides: OpenSides, plan: BlockPlan, effort: Effort) -> list[Round]:
    """Add rounds while the blocks are noisy, since a round costs far less than another pair."""
    limit = min(MAX_ROUNDS, 2 * plan.rounds + EXTRA_TIME * effort.overhead / plan.round_time)
    while MIN_ROUNDS <= len(rounds) < limit and _noise(rounds) > effort.noise:
        rounds = rounds + plan.run(sides, 1)
    return rounds


def _noise(rounds: Sequence[Round]) -> float:
    """A rough standard error of the log ratio, from the spread of each side's faster blocks.

    It ignores which side is the slower, so stopping on it favours neither.
    """
    count, variance = len(rounds) // 2 + 1, 0.0
    for side in rounds[0]:
        faster = sorted(math.log(samples[side].per_call) for samples in rounds)[:count]
        mean = fmean(faster)
        variance += fmean([(value - mean) ** 2 for value in faster])
    return math.sqrt(variance / (len(rounds) / 2))


def long_run(sides: OpenSides, calibration: Calibration, spec: BlockSpec, rng: random.Random) -> Run:
    """Time a case that is judged by its mean.

    Counters restart in each process, so a fixed range of calls would always hit or always miss a periodic cost. The run
    therefore starts at a random call and has a random length.
    """
    plan = BlockPlan(calibration.costs, spec)
    if (period := calibration.period) > LONG_RUN_CALLS:
        # No time limit is applied here, because the scan already managed this many calls in time.
        offset, rounds = rng.randint(0, period), math.ceil(rng.uniform(1, 2) * period / plan.calls)
    else:
        offset = rng.randint(0, min(period, math.ceil(LONG_RUN_TIME / plan.cost)))
        rounds = plan.rounds_for(rng.randint(2 * period, 4 * period))
    warm_up(sides, calibration, offset)
    return Run(plan.run(sides, plan.discarded + rounds)[plan.discarded :], calibration, long=True)


def calibrate(sides: OpenSides, calls: int, spec: BlockSpec, steady_at_once: bool = False) -> Run:
    """Find the cost per call and the warm-up length, by running until the case has made `calls` steady calls."""
    rounds = BlockPlan(dict.fromkeys(sides, math.inf), spec).run(sides, 1)
    if min(_costs(rounds).values()) < spec.time:  # A short call is much slower the first time, so measure again.
        rounds += BlockPlan(_costs(rounds), spec).run(sides, 1)
    start, plan = 0 if steady_at_once else len(rounds), BlockPlan(_costs(rounds[-1:]), spec)
    for _ in range(MAX_EXTENSIONS):
        steady = rounds[start:]
        enough = min(_calls(steady, side) for side in sides) >= min(calls, LONG_RUN_TIME / plan.cost / 2)
        if enough and len(steady) >= plan.rounds:
            break
        rounds += plan.run(sides, max(1, plan.rounds_for(calls) - len(steady)))
        start = max(start, _first_steady(rounds))
        plan = BlockPlan(_costs(rounds[start:]), spec)
    extra_calls = {side: _calls(rounds[2:start], side) for side in sides}
    return Run(rounds[start:], Calibration(_costs(rounds[start:]), extra_calls), long=True)


def scan(sides: OpenSides, start: Run, horizon: Horizon, spec: BlockSpec) -> Run:
    """Continue `start` to the horizon. Find the period of rare costs and the call at which the ratio settles."""
    plan = BlockPlan(start.calibration.costs, spec)
    rounds = [*start.rounds, *plan.run(sides, math.ceil((horizon.calls_at(plan.cost) - start.calls) / plan.calls))]
    shifted_at = _settled_ratio(rounds)
    settled = max(shifted_at, *(_end_of_early_spikes(rounds, side) for side in sides))
    warm = {side: start.calibration.warm_up[side] + _calls(rounds[:settled], side) for side in sides}
    costs = _costs(rounds[settled:]) if settled else start.calibration.costs
    period = max(_period(rounds[settled:], side) for side in sides)
    return Run(rounds[settled:], Calibration(costs, warm, period, shifted=shifted_at > 0), long=True)


def _settled_ratio(rounds: Sequence[Round]) -> int:
    """Return the round at which the ratio between the sides reaches its final level, or 0 if it never shifts."""
    if (size := len(rounds) // SEGMENTS) < MIN_ROUNDS:
        return 0
    ratios = [math.log(samples[Side.HEAD].per_call / samples[Side.BASE].per_call) for samples in rounds]
    starts = range(len(rounds) % size, len(rounds), size)
    levels = [median(ratios[start : start + size]) for start in starts]
    # Estimate the noise from the differences between neighbouring rounds. A slow trend barely affects those.
    noise = median(abs(later - earlier) for earlier, later in itertools.pairwise(ratios))

    def tolerance(level: float, count: int) -> float:
        """Return about four standard errors, or half of a large change, whose size varies with the machine's state."""
        return max(MIN_SHIFT, 8 * noise / math.sqrt(count), min(abs(level), abs(levels[-1])) / 2)

    def differs_from_the_end(count: int) -> bool:
        level = median(ratios[:count])
        limit = tolerance(level, count)
        return abs(levels[-1] - level) > limit and abs(levels[-2] - level) > limit / 2

    # Compare the end of the scan with its start, in two ways. The whole first segment reveals a slow trend, and the
    # first few rounds reveal a brief start-up phase.
    if not (differs_from_the_end(size) or differs_from_the_end(min(size, BRIEF_START_ROUNDS))):
        return 0
    settled = (
        start for start, level in zip(starts, levels, strict=True) if abs(level - levels[-1]) <= tolerance(0, size) / 2
    )
    # Skip the first settled segment too, because it may begin with the end of the start-up phase.
    return min(next(settled) + size, starts[-1])


def _spikes(rounds: Sequence[Round], side: Side) -> dict[int, float]:
    """Return the extra time of each slow block, keyed by round. The result is empty if the total is negligible."""
    blocks = [samples[side] for samples in rounds]
    usual = median(block.total / block.calls for block in blocks)
    extra = {index: block.total - usual * block.calls for index, block in enumerate(blocks)}
    spikes = {index: time for index, time in extra.items() if time > (SPIKE_FACTOR - 1) * usual * blocks[index].calls}
    return spikes if sum(spikes.values()) >= MIN_SHIFT * usual * _calls(rounds, side) else {}


def _end_of_early_spikes(rounds: Sequence[Round], side: Side) -> int:
    """Return the round after the last start-up spike, or 0 if there is no such spike.

    Spikes count as start-up if they stop before about the middle of the scan. A periodic cost would have recurred.
    """
    spikes = _spikes(rounds, side)
    large = [index for index, time in spikes.items() if time >= max(spikes.values()) / 4]
    return large[-1] + 1 if large and large[-1] < 0.45 * len(rounds) else 0


def _period(rounds: Sequence[Round], side: Side) -> int:
    """Estimate the number of calls between rare costs. Larger spikes carry more weight in the estimate."""
    extra = _spikes(rounds, side).values()
    count = sum(extra) ** 2 / sum(time**2 for time in extra) if extra else math.inf
    return max(LONG_RUN_CALLS, math.ceil(_calls(rounds, side) / count))


def first_calls(sides: OpenSides, set_ups: int) -> Run:
    """Time the first call after each of `set_ups` set-ups. If there are several, the first round is discarded."""
    rounds = []
    for index in range(set_ups):
        for case in sides.values() if index else ():
            case.set_up_again()
        rounds.append({side: sample(case, 0, 1) for side, case in sides.items()})
    return Run(rounds[1:] or rounds, Calibration(_costs(rounds), dict.fromkeys(sides, 0)), long=True)


def _first_steady(rounds: Sequence[Round]) -> int:
    """Return the index of the first round, after round 0, that resembles the last quarter of the rounds.

    In that round each side takes less than 1.5 times its final time, and the ratio is within 10% of its final value. If
    no round qualifies, return the start of the last quarter.
    """
    end = rounds[-max(1, len(rounds) // 4) :]
    levels = {side: median(samples[side].per_call for samples in end) for side in end[0]}
    for index, samples in enumerate(rounds[: -len(end)]):
        excess = [samples[side].per_call / level for side, level in levels.items()]
        if index and max(excess) < 1.5 and max(excess) / min(excess) < 1.1:
            return index
    return len(rounds) - len(end)


def _costs(rounds: Sequence[Round]) -> Costs:
    return {side: median(samples[side].cost for samples in rounds) for side in rounds[0]}


def _calls(rounds: Sequence[Round], side: Side) -> int:
    return sum(samples[side].calls for samples in rounds)
