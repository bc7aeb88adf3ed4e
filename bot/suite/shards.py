"""Splits a run's cases among several jobs, and puts their reports back together."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, product, zip_longest
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from bot.errors import UserError
from bot.model import gate
from bot.model.notices import Notice, Topic, note
from bot.model.report import Case, ChangedCode, Report, Shard, Verdict
lazy from bot.suite.matching import Match

MAX_SHARDS = 256  # The most jobs that GitHub allows in a matrix.

# The values that all shards of a run must share. Processors may differ, since both sides of a case run on one machine.
_COMMON: dict[str, Callable[[Report], object]] = {
    "the number of shards": lambda report: report.shard and report.shard.count,
    "base": lambda report: report.base.commit,
    "head": lambda report: report.head.commit + ("+changes" if report.head.dirty else ""),
    "the threshold": lambda report: f"{100 * report.method.threshold:g}%",
    "the error rates": lambda report: (report.method.false_alarm_rate, report.method.false_pass_rate),
    "base's torch": lambda report: report.base.environment.torch,
    "head's torch": lambda report: report.head.environment.torch,
    "the allocator": lambda report: report.head.environment.allocator,
    "the cases or the files, by digest": lambda report: report.shard and report.shard.suite,
}


def read_shard(text: str) -> Shard:
    found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= MAX_SHARDS:
        raise UserError(f"Bad value --shard {text!r}: expected I/N, such as 1/3, with 1 ≤ I ≤ N ≤ {MAX_SHARDS}.")
    return Shard(int(found[1]), int(found[2]))


def split(matches: Sequence[Match], shard: Shard | None, changed: Iterable[Path]) -> tuple[list[Match], Shard | None]:
    """Return this shard's cases, and the shard with the run's digest. Taking every Nth name spreads families evenly.

    The digest covers head's `changed` files, because two different working trees can have the same commit.
    """
    if shard is None:
        return list(matches), None
    ordered = sorted(matches, key=lambda match: match.name)
    contents = [hashlib.sha256(file.read_bytes()).hexdigest() for file in changed if file.is_file()]
    digest = hashlib.sha256(json.dumps([contents, [match.name for match in ordered]]).encode()).hexdigest()[:16]
    return ordered[shard.index - 1 :: shard.count], replace(shard, suite=digest)


def merge(reports: Sequence[tuple[str, Report]]) -> Report:
    """Merge the reports of all of a run's shards. Each report comes with its file name, for error messages."""
    _check_one_run(reports)
    parts = sorted((report for _, report in reports), key=lambda report: report.shard.index if report.shard else 0)
    cases: dict[str, Case] = {}
    for case in filter(None, (case for row in zip_longest(*(part.cases for part in parts)) for case in row)):
        # A file that fails to load is in every shard's report. It is listed once, as blocking if any shard says so.
        if case.name not in cases or (case.verdict is Verdict.FAILED and gate.blocks(case)):
            cases[case.name] = case
    seconds = max(part.seconds for part in parts)
    merged = replace(parts[0], cases=tuple(cases.values()), changed_code=tuple(_changed_code(parts)))
    tracked = tuple(value for part in parts for value in part.tracked)
    return replace(merged, tracked=tracked, seconds=seconds, notices=tuple(_notices(parts)), shard=None)


def _changed_code(parts: Sequence[Report]) -> Iterator[ChangedCode]:
    """A change is measured if any shard measured it.

    Shards list a file's changes in the same order. In a monorepo, each lists only the siblings' files that it imported.
    """
    by_file: dict[str, list[list[ChangedCode]]] = defaultdict(list)
    for part in parts:
        for file, changes in groupby(sorted(part.changed_code, key=attrgetter("file")), attrgetter("file")):
            by_file[file].append(list(changes))
    for file, lists in sorted(by_file.items()):
        if len(set(map(len, lists))) > 1:
            raise UserError(f"The reports are not shards of one run. They differ in the changed code of {file}.")
        for versions in zip(*lists, strict=True):
            best = max(versions, key=lambda code: (code.measured, bool(code.cases)))
            yield replace(best, cases=tuple(name for code in versions for name in code.cases))


def _notices(parts: Sequence[Report]) -> Iterator[Notice]:
    for notice in dict.fromkeys(notice for part in parts for notice in part.notices):
        # Keep the notice that no benchmark imports the project only if every shard that has cases reports it.
        if notice.topic is not Topic.NOT_IMPORTED or all(notice in part.notices for part in parts if part.cases):
            yield notice
    processors = dict.fromkeys(part.head.environment.processor for part in parts)
    if len(processors) > 1:
        yield note(Topic.SHARDS, f"The shards ran on different processors, each case on one: {', '.join(processors)}.")


def _check_one_run(reports: Sequence[tuple[str, Report]]) -> None:
    files_by_index, count = defaultdict(list), 0
    for file, report in reports:
        if report.shard is None:
            reason = report.problems[0] if report.problems and not report.cases else "It was made without --shard."
            raise UserError(f"{file} is not the report of a shard. {reason}")
        files_by_index[report.shard.index].append(file)
        count = report.shard.count
    first, reference = reports[0]
    for (what, read), (file, report) in product(_COMMON.items(), reports):
        if read(report) != read(reference):
            values = f"{read(reference)} and {read(report)}"
            raise UserError(f"{first} and {file} are not shards of one run. They differ in {what}: {values}.")
    if not 1 <= min(files_by_index) <= max(files_by_index) <= count <= MAX_SHARDS:
        raise UserError(f"The reports are numbered {', '.join(map(str, files_by_index))} of {count}, which cannot be.")
    for index, files in files_by_index.items():
        if len(files) > 1:
            raise UserError(f"Shard {index}/{count} is repeated: {' and '.join(files)}.")
    if missing := [f"{index}/{count}" for index in range(1, count + 1) if index not in files_by_index]:
        raise UserError(f"Shard {', '.join(missing)} is missing. Name the reports of all {count} shards.")
