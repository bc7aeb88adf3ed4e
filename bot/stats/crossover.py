"""Mann-Whitney as a crossover trial.

Each pair gives d = log(first slot / second slot). Drift cancels within a pair, and an advantage of the first slot
moves the head-first and the base-first values alike. What separates those two groups is twice the log ratio.
"""

import bisect
import functools
import math
from collections.abc import Sequence

# Past this many comparisons the exact distribution is slow, and the normal one errs on the safe side in the tails.
EXACT_UP_TO = 32 * 32


class Crossover:
    """Inference on log(head / base), from each pair's own log ratio, grouped by who had the first slot."""

    def __init__(self, head_first: Sequence[float], base_first: Sequence[float]) -> None:
        self._sizes = len(head_first), len(base_first)
        # In a base-first pair d is minus the log ratio, so the differences between the groups are these sums.
        self._shifts = sorted((one + other) / 2 for one in head_first for other in base_first)

    @property
    def estimate(self) -> float:
        """Half the Hodges-Lehmann shift."""
        count = len(self._shifts)
        return (self._shifts[count // 2] + self._shifts[(count - 1) // 2]) / 2

    def p_above(self, margin: float) -> float:
        """The one-sided p-value for a log ratio above `margin`. Ties count against it."""
        return tail(*self._sizes, bisect.bisect_right(self._shifts, margin))

    def p_below(self, margin: float) -> float:
        return tail(*self._sizes, len(self._shifts) - bisect.bisect_left(self._shifts, margin))

    def interval(self, miss: float) -> tuple[float, float]:
        """The log ratios that the test does not reject. Each end is wrong with probability `miss` at most."""
        u = _critical(*self._sizes, miss)
        return (self._shifts[u], self._shifts[-1 - u]) if u >= 0 else (-math.inf, math.inf)


@functools.cache
def tail(m: int, n: int, u: int) -> float:
    """The chance of a U statistic of `u` or less. It depends on the ranks alone, so each is asked of scipy once."""
    from scipy.stats import mannwhitneyu

    # Against 0, 1, ... n - 1, each of these exceeds just enough values for U to come to u.
    group = [min(max(u - n * index, 0), n) - (1 + index) / (m + 1) for index in range(m)]
    method = "exact" if m * n <= EXACT_UP_TO else "asymptotic"
    return float(mannwhitneyu(group, range(n), alternative="less", method=method).pvalue)


@functools.cache
def _critical(m: int, n: int, miss: float) -> int:
    """The largest U whose tail is within `miss`, or -1."""
    return bisect.bisect_right(range(m * n // 2 + 1), miss, key=lambda u: tail(m, n, u)) - 1
