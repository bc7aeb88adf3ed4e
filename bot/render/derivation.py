"""Where a case from a unit test came from, and how its change depends on its size, in words."""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import PurePosixPath

from bot.model.report import Case, SizeTrial, Verdict
from bot.render import wording

# The trials at other sizes are rough, so their ratios are mentioned only beyond this factor.
CLEAR = 1.25


def size(case: Case) -> str:
    return case.derivation.sizes[-1].size if case.derivation and case.derivation.sizes else ""


def marks(case: Case) -> Iterator[str]:
    if not (case.derivation and case.derivation.sizes):
        return
    sizes = case.derivation.sizes
    file, _, test = case.derivation.test.partition("::")
    # The folder, the class and the parameters would make the row too wide. The page and the JSON have them.
    yield f"from {PurePosixPath(file).name}::{test.partition('[')[0].rpartition('::')[2]}"
    if toggled := case.derivation.toggled:
        yield f"with {toggled} mode switched"
    small = sizes[0]
    # One rough trial may be noise, so the next size has to agree, unless it is the last.
    faster_when_small = _ratio(small) < 1 / CLEAR and all(_ratio(trial) < 1 for trial in sizes[1:-1][:1])
    if case.verdict is Verdict.REGRESSION and faster_when_small:
        slower = takewhile(lambda trial: _ratio(trial) > CLEAR, reversed(sizes[:-1]))
        yield f"faster on small inputs, slower from {[sizes[-1], *slower][-1].size}"
    elif case.verdict is not Verdict.REGRESSION and _ratio(small) > CLEAR and len(sizes) > 1:
        added = float(f"{small.head_seconds - small.base_seconds:.1g}")
        yield f"about {wording.time(added)} more on the test's own input"
    if case.negligible and case.verdict is Verdict.REGRESSION:
        yield "too few microseconds to block"
    if case.difference and case.verdict is Verdict.REGRESSION:
        yield "the result changed too, so this may be the cost of a fix"


def _ratio(trial: SizeTrial) -> float:
    return trial.head_seconds / (trial.base_seconds or 1)
