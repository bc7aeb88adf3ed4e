"""Numbers as text, the same in every rendering."""

import re
from collections.abc import Sequence

from bot.model.report import Interval

_UNITS = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"))
# Beyond these ratios, a factor is easier to read than a percentage.
_MUCH_SLOWER = 2
_MUCH_FASTER = 1 / 1.5
_BARS = "▁▂▃▄▅▆▇█"
# A sparkline's smallest vertical range, as a share of the lowest value, so that noise looks flat.
_LEAST_SPAN = 0.2


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def commit(name: str) -> str:
    return name[:7] if re.fullmatch("[0-9a-f]{40,64}", name) else name


def percent(share: float) -> str:
    return f"{share * 100:g}%"


def time(seconds: float | None) -> str:
    if seconds is None:
        return ""
    rounded = float(f"{seconds:.3g}")  # Rounding comes before the choice of unit, so that 999.7 µs becomes 1 ms.
    size, unit = next(((size, unit) for size, unit in _UNITS if rounded >= size), (1e-9, "ns"))
    return f"{rounded / size:g} {unit}"


def size(number: float) -> str:
    """A number of bytes in binary units: 1 MB is 1,024 KB."""
    power = next((power for power in (3, 2, 1) if number >= 1000 * 1024 ** (power - 1)), 0)
    scaled = number / 1024**power
    return f"{scaled:,.{1 if power and scaled < 9.95 else 0}f} {('B', 'KB', 'MB', 'GB')[power]}"


def change(ratio: float | None, interval: Interval | None) -> tuple[str, str]:
    """A ratio and its interval, such as "31% slower" and "(28 to 34)". Percentages are of base's time."""
    if ratio is None:
        return "", ""
    ratios = (ratio, *(interval or ()))
    if ratio >= _MUCH_SLOWER:
        unit, sizes = "× slower", list(ratios)
    elif ratio >= 1:
        unit, sizes = "% slower", [(value - 1) * 100 for value in ratios]
    elif ratio > _MUCH_FASTER:
        unit, sizes = "% faster", [(1 - value) * 100 for value in ratios]
    else:
        unit, sizes = "× faster", [1 / value for value in ratios]
    # If both ends of the interval round to the same integer, show a decimal to avoid printing "13 to 13".
    narrow = interval is not None and round(sizes[1]) == round(sizes[2])
    return _estimate(sizes, unit, ",.1f" if sizes[0] < 9.95 or narrow else ",.0f")


def signed_change(ratio: float | None, interval: Interval | None) -> tuple[str, str]:
    """Like `change`, for a difference that may be noise. It gets a sign, and is not called slower or faster."""
    if ratio is None:
        return "", ""
    return _estimate([(value - 1) * 100 for value in (ratio, *(interval or ()))], "%", "+,.1f")


def sparkline(values: Sequence[float]) -> str:
    """A short series of times or ratios as one word of text."""
    low = min(values, default=0)
    span = max(max(values, default=0) - low, low * _LEAST_SPAN) or 1
    return "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in values)


def _estimate(sizes: list[float], unit: str, style: str) -> tuple[str, str]:
    size, *ends = sizes
    span = " to ".join(format(end, style) for end in sorted(ends))
    return f"{size:{style}}{unit}".replace("-", "−"), f"({span})".replace("-", "−") if ends else ""
