"""A report as a JSON file."""

from pathlib import Path
from typing import IO

import msgspec

from bot.errors import UserError
from bot.model.notices import Notice, Topic
from bot.model.report import FORMAT, Report

MAX_REPORT_BYTES = 256 << 20  # Well above a report of the largest suite that is allowed.


NOT_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)  # What decoding a damaged file can raise.


class _Version(msgspec.Struct):
    format: int


class _Sentences(msgspec.Struct):
    """The notices as plain text. Every report has these two lists, but reports of version 0.1.0 lack `notices`."""

    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()


def encode_report(report: Report) -> bytes:
    sentences = {"notes": report.notes, "problems": report.problems}
    return msgspec.json.encode(msgspec.structs.asdict(report) | sentences) + b"\n"


def decode_versioned[Document](data: bytes, kind: type[Document], version: int, subject: str) -> Document:
    """Decode JSON whose `format` field must equal `version`. `subject` begins the error message if it does not."""
    text = data.decode("utf-8-sig")
    if (found := msgspec.json.decode(text, type=_Version).format) != version:
        raise UserError(f"{subject} format {found}; this opbench-bot reads {version}. Upgrade it.")
    return msgspec.json.decode(text, type=kind)


def read_report(path: Path, limit: int = MAX_REPORT_BYTES) -> Report:
    try:
        with path.open("rb") as file:
            return decode_report(file, str(path), limit)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def decode_report(file: IO[bytes], name: str, limit: int) -> Report:
    """Read a report of at most `limit` bytes. `name` identifies the file in errors."""
    if len(data := file.read(limit + 1)) > limit:
        raise UserError(f"{name} is larger than a report may be ({limit >> 20} MB).")
    try:
        report = decode_versioned(data, Report, FORMAT, f"{name} is a report of")
        sentences = msgspec.json.decode(data.decode("utf-8-sig"), type=_Sentences)
    except NOT_JSON as error:
        raise UserError(f"{name} is not a report: {error}.") from error
    topics = {notice.text: notice.topic for notice in report.notices}
    notices = (
        Notice(topics.get(text, Topic.OTHER), text, is_problem)
        for texts, is_problem in ((sentences.notes, False), (sentences.problems, True))
        for text in texts
    )
    return msgspec.structs.replace(report, notices=tuple(notices))
