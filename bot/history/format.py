"""The stored format: one JSON file for each baseline and each acceptance, written once and never changed.

Files with different names never conflict in git. Each baseline has running totals, so readers can skip old files.
Stored files must open in every later release: a new field needs a default, and a new column goes last.
"""

import math
import re
import time
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from bot.errors import UserError
from bot.model.report import Condition, Environment, Measurement
from bot.model.report_file import NOT_JSON, decode_versioned

FORMAT = 1
MAX_FILE_BYTES = 32 << 20  # A thousand cases take under 100 KB, so a file this large cannot be a baseline.
# How many hex digits of a benchmark's fingerprint (a digest of its code) to store. Six are enough to detect an edit.
FINGERPRINT_LENGTH = 6

_KEY = r"(\d{4}-\d\d-\d\dT\d{6}Z)-(\d{1,9})-([0-9a-f]{40}|[0-9a-f]{64})"
_FILE = re.compile(rf"{_KEY}(\.accepted)?\.json")

Percent = Annotated[float, Meta(gt=-100)]
KeyText = Annotated[str, Meta(pattern=f"^{_KEY}$")]


def percent(ratio: float) -> float:
    """Convert a ratio to a stored percent change, rounded to 0.1. Ratios near zero keep more digits for accuracy."""
    return round((ratio - 1) * 100, 1 + max(0, math.floor(-math.log10(ratio) + 0.7))) + 0.0


def ratio(percent: float) -> float:
    return round(1 + percent / 100, 12)


class Key(NamedTuple):
    """Identifies a baseline. Keys sort in commit order, regardless of which job finished first."""

    time: str  # The commit's time, in UTC.
    # The number of commits in this commit's history. It breaks ties between commits made in the same second.
    depth: int
    commit: str

    def __str__(self) -> str:
        return f"{self.time}-{self.depth}-{self.commit}"

    @classmethod
    def at(cls, seconds: int, depth: int, commit: str) -> Key:
        return cls(time.strftime("%Y-%m-%dT%H%M%SZ", time.gmtime(seconds)), depth, commit)

    @classmethod
    def parse(cls, text: str) -> Key:
        moment, depth, commit = text.rsplit("-", 2)
        return cls(moment, int(depth), commit)


class StoredFile(NamedTuple):
    key: Key
    accepted: bool = False

    @property
    def name(self) -> str:
        return f"{self.key}{'.accepted' if self.accepted else ''}.json"

    @classmethod
    def named(cls, name: str) -> StoredFile | None:
        match = _FILE.fullmatch(name)
        return cls(Key(match[1], int(match[2]), match[3]), bool(match[4])) if match else None


class Marks(Struct, frozen=True, omit_defaults=True, gc=False):
    # The confidence interval of the change since the anchor. None unless that change exceeds the threshold.
    drifted: tuple[Percent, Percent] | None = None
    renamed_from: str | None = None
    # True if the benchmark's own code was edited since the previous baseline.
    edited: bool = False
    # The condition under which all of this row's numbers were measured. Running totals must not mix conditions.
    condition: Condition = Condition.STEADY
    # The measurements that gave the verdicts on the change since the previous baseline (step) and since the anchor
    # (drift). Each is set only if its condition differs from `condition`.
    step_under: Measurement | None = None
    drift_under: Measurement | None = None
    # The merge changed nothing that the case runs, so it was not timed. The row repeats the previous row's time.
    untouched: bool = False


class StoredCase(Struct, frozen=True, array_like=True, gc=False):
    """One case at one baseline. A case that could not be measured keeps its totals and has no time."""

    name: str
    # The change since the previous baseline. Both commits were timed side by side in the same job.
    step: Percent | None = None
    low: Percent | None = None
    high: Percent | None = None
    since_anchor: Percent = 0.0
    since_first: Percent = 0.0
    nanoseconds: Annotated[int, Meta(gt=0)] | None = None  # The median time per call across processes.
    spread: float | None = None  # The standard deviation across processes, in percent.
    pairs: int = 0
    fingerprint: str = ""
    marks: Marks = Marks()

    @property
    def seconds(self) -> float | None:
        return self.nanoseconds and self.nanoseconds / 1e9


class _Stored(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    key: KeyText

    @property
    def file(self) -> StoredFile:
        return StoredFile(Key.parse(self.key), accepted=isinstance(self, Accepted))


class Baseline(_Stored, frozen=True, kw_only=True):
    subject: str = ""
    previous: KeyText | None = None
    environment: Environment
    threads: tuple[int, ...]
    threshold: Annotated[float, Meta(gt=0)]  # In percent.
    problems: tuple[str, ...] = ()  # Why the commit could not be checked fully.
    notes: tuple[str, ...] = ()
    # The column names, written only for people who read the file. The code relies on the columns' fixed order.
    columns: tuple[str, ...] = StoredCase.__struct_fields__
    cases: dict[KeyText, list[StoredCase]]  # Grouped by the key of each case's anchor baseline.

    @property
    def commit(self) -> str:
        return self.file.key.commit

    def rows(self) -> dict[str, StoredCase]:
        return {row.name: row for rows in self.cases.values() for row in rows}


class Accepted(_Stored, frozen=True, kw_only=True):
    """A maintainer's acceptance of a baseline's drift, which makes that baseline the anchor."""

    by: str = ""
    reason: str = ""


def encode(document: Baseline | Accepted) -> bytes:
    """Encode as JSON with one line per field and per case, so that files diff well."""

    def line(row: StoredCase) -> bytes:
        cells = msgspec.structs.astuple(row)
        return msgspec.json.encode(cells[:-1] if row.marks == Marks() else cells)

    fields = {name: msgspec.json.encode(value) for name, value in msgspec.structs.asdict(document).items()}
    if isinstance(document, Baseline):
        groups = (
            b'"%s": [\n%s\n]' % (anchor.encode(), b",\n".join(map(line, sorted(rows, key=lambda row: row.name))))
            for anchor, rows in sorted(document.cases.items())
        )
        fields["cases"] = b"{\n%s}" % b",\n".join(groups)
    return b"{\n%s\n}\n" % b",\n".join(b'"%s": %s' % (name.encode(), value) for name, value in fields.items())


def decode[Document: (Baseline, Accepted)](data: bytes, kind: type[Document], file: StoredFile, where: str) -> Document:
    try:
        document = decode_versioned(data, kind, FORMAT, f"{where} has")
    except NOT_JSON as error:
        fault = "holds a merge conflict" if re.search(rb"(?m)^<{7}", data) else f"is damaged ({error})"
        raise UserError(f"{where} {fault}. Restore it from git, or delete it.") from error
    if document.file != file:
        raise UserError(f"{where} holds another baseline, {document.key}. Restore it from git, or delete it.")
    return document
