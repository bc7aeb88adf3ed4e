"""Times the cases that were made from unit tests, and writes their rows of the report."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bot.model.report import COMPARED, Case, Verdict, without_number
from bot.model.sides import Side
from bot.suite.derived.deriver import DerivedCase
from bot.suite.matching import Match
from bot.suite.reach import Reaches
from bot.suite.rows import SuiteComparison
from bot.suite.selection import Selection
from bot.worker.protocol.messages import Description
from bot.worker.protocol.reach import Mark

# Nobody chose these cases or their sizes, so they block only for a change that would matter at any size.
MIN_THRESHOLD = 0.10
# Seconds. A call that could not be grown may gain this much from a new check of its arguments, and never blocks for it.
NEGLIGIBLE = 100e-6
HORIZON_SECONDS = 0.5  # Each side's time for showing a rare or growing cost. A written benchmark gets longer.
_KEPT = "cases.json"


def matches_of(
    cases: Sequence[DerivedCase], taken: Collection[str], threads: Sequence[int]
) -> dict[Match, DerivedCase]:
    """A case is named after its function. If the suite has `taken` that name, the function's module is added."""
    matches: dict[Match, DerivedCase] = {}
    for case in cases:
        name = f"{case.module}.{case.name}" if case.name in taken else case.name
        description = Description(case.address, name, "", {}, [], "cpu", "")
        matches |= {Match(description, description, count): case for count in threads}
    return matches


def selected(selection: Selection, suite_names: list[str], matches: Iterable[Match], are_kept: bool) -> set[str]:
    """The names that -k selects. A name stands for all of its function's calls, unless those are kept between runs."""
    names = [match.name for match in matches]
    if are_kept and not selection.unmatched(suite_names + names):
        return selection.matching(suite_names + names)
    patterns = tuple(text if text in suite_names else without_number(text) for text in selection.patterns)
    chosen = dataclasses.replace(selection, patterns=patterns).names([*suite_names, *map(without_number, names)])
    return {name for name in names if without_number(name) in chosen}


def _row(row: Case, case: DerivedCase, threshold: float) -> Case:
    added = (row.head_seconds or 0) - (row.base_seconds or 0)
    negligible = row.verdict is not Verdict.UNCHANGED and 0 < added < NEGLIGIBLE
    return replace(row, origin="test", derivation=replace(case.derivation, threshold=threshold, negligible=negligible))


def derived_rows(
    comparison: SuiteComparison, matches: dict[Match, DerivedCase], threshold: float, reaches: Reaches
) -> tuple[list[Case], dict[Mark, str]]:
    """The rows, and for each of head's marks in a case that failed, the error.

    A failed case gets no row. Its inputs may be invalid, and the test itself reports real failures.
    """
    rows, errors = [], dict[Mark, str]()
    for match, row in comparison.compare(dict.fromkeys(matches, "base")).items():
        case = matches[match]
        if row.verdict not in COMPARED:
            comparison.timed.pop(match.name, None)
            errors |= dict.fromkeys(case.marks[Side.HEAD], f"its test's call failed while it was timed: {row.cause}")
            continue
        rows.append(_row(row, case, threshold))
        if match.name in comparison.timed:
            reaches.add(comparison.timed[match.name], case.marks)
    return rows, errors


def keep(cases: Sequence[DerivedCase], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    (folder / _KEPT).write_bytes(msgspec.json.encode(cases))


def kept_in(folder: Path) -> list[DerivedCase] | None:
    path = folder / _KEPT
    return msgspec.json.decode(path.read_bytes(), type=list[DerivedCase]) if path.exists() else None
