"""A short series of times or ratios as one word of text."""

from collections.abc import Sequence

_BARS = "▁▂▃▄▅▆▇█"
# A series that moves less than this share of its lowest value does not fill the height, so noise stays flat.
_LEAST_SPAN = 0.2


def sparkline(values: Sequence[float]) -> str:
    low = min(values, default=0)
    span = max(max(values, default=0) - low, low * _LEAST_SPAN) or 1
    return "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in values)
