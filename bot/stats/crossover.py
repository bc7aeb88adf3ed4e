"""The Mann-Whitney test on the period differences of a two-period crossover trial.

The two slots of a pair are the periods, and each pair gives d = log(first slot / second slot). Drift cancels within
a pair. An advantage of the first slot moves the head-first and the base-first values of d alike, so the shift between
those two groups is twice the log ratio of head to base.

The test: Koch (1972), Biometrics 28, 577-584.
The estimate and its interval: Hodges and Lehmann (1963), "Estimates of location based on rank tests", Annals of
Mathematical Statistics 34, 598-611. The interval holds the shifts that the test does not reject.
"""

import bisect
import functools
import math
from collections.abc import Sequence
from statistics import median

lazy from scipy.stats import mannwhitneyu

# Use the exact distribution of the Mann-Whitney statistic U while the product of the two groups' sizes is at most this.
# Beyond that it is slow to compute, so use the normal approximation, which errs toward larger p-values.
EXACT_UP_TO = 32 * 32


class Crossover:
    """Inference on log(head / base) from the pairs' log ratios, grouped by which side ran first."""

    def __init__(self, head_first: Sequence[float], base_first: Sequence[float]) -> None:
        self._sizes = len(head_first), len(base_first)
        # The test needs each head-first d minus each base-first d (see the module's docstring). In a base-first pair, d
        # is minus the log ratio, so each difference is a sum of log ratios. Half of it estimates log(head / base).
        self._shifts = sorted((first + second) / 2 for first in head_first for second in base_first)
        self.estimate = median(self._shifts)  # Half the Hodges-Lehmann shift.

    def p_above(self, margin: float) -> float:
        """The one-sided p-value for a log ratio above `margin`. Ties count as evidence against."""
        return tail(*self._sizes, bisect.bisect_right(self._shifts, margin))

    def p_below(self, margin: float) -> float:
        return tail(*self._sizes, len(self._shifts) - bisect.bisect_left(self._shifts, margin))

    def interval(self, miss: float) -> tuple[float, float]:
        """The log ratios that the test does not reject. Each end is wrong with probability `miss` at most."""
        u = _critical(*self._sizes, miss)
        return (self._shifts[u], self._shifts[-1 - u]) if u >= 0 else (-math.inf, math.inf)


@functools.cache
def tail(m: int, n: int, u: int) -> float:
    """P(U <= u) for groups of sizes `m` and `n`. Only the ranks matter, so the result can be cached."""
    # scipy computes U from samples and does not accept it directly. So build a sample whose U, when compared with the
    # sample 0, 1, ..., n - 1, is exactly `u`.
    group = [min(max(u - n * index, 0), n) - (1 + index) / (m + 1) for index in range(m)]
    method = "exact" if m * n <= EXACT_UP_TO else "asymptotic"
    return float(mannwhitneyu(group, range(n), alternative="less", method=method).pvalue)


@functools.cache
def _critical(m: int, n: int, miss: float) -> int:
    """The largest U whose tail probability is at most `miss`, or -1 if there is none."""
    return bisect.bisect_right(range(m * n // 2 + 1), miss, key=lambda u: tail(m, n, u)) - 1
