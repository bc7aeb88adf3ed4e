"""The diff that a report carries, so that its page can show the changed lines."""

import difflib
from collections.abc import Iterable, Iterator
from pathlib import Path

from bot.model.report import MAX_DIFF_WIDTH, ChangedCode, ChangeKind, DiffLine, FileDiff
from bot.model.sides import Sides

CONTEXT = 2  # Unchanged lines on each side of a change.
MAX_LINES, MAX_FILE_LINES = 3000, 500  # The most lines to keep in all, and of one file.
MAX_BYTES = 1 << 20  # A larger file is probably generated, and would be slow to compare.
_SOURCE = (ChangeKind.FUNCTION, ChangeKind.MODULE, ChangeKind.NATIVE)


def diff_of(changes: Iterable[ChangedCode], roots: Sides[Path]) -> tuple[FileDiff, ...]:
    diffs, room = [], MAX_LINES
    for file in dict.fromkeys(change.file for change in changes if change.kind in _SOURCE):
        base, head = (_read(root, file) for root in roots)
        if base is not None and head is not None:
            diffs.append(_cut(file, _hunks(base, head), min(room, MAX_FILE_LINES)))
            room -= sum(map(len, diffs[-1].hunks))
    return tuple(diffs)


def _read(root: Path, file: str) -> list[str] | None:
    """The file's lines, or None if it is not to be shown. A link must not copy a file from elsewhere into a report."""
    path = (root / file).resolve()
    if not path.is_file():
        return []
    if not path.is_relative_to(root.resolve()) or path.stat().st_size > MAX_BYTES:
        return None
    # Split the bytes, since text is also split at characters that Python does not count as ending a line.
    return [line.decode(errors="replace") for line in path.read_bytes().splitlines()]


def _hunks(base: list[str], head: list[str]) -> Iterator[list[DiffLine]]:
    for edits in difflib.SequenceMatcher(None, base, head).get_grouped_opcodes(CONTEXT):
        hunk = []
        for edit, base_start, base_end, head_start, head_end in edits:
            if edit != "equal":
                hunk += [DiffLine("-", at + 1, base[at][:MAX_DIFF_WIDTH]) for at in range(base_start, base_end)]
            hunk += [
                DiffLine(" " if edit == "equal" else "+", at + 1, head[at][:MAX_DIFF_WIDTH])
                for at in range(head_start, head_end)
            ]
        yield hunk


def _cut(file: str, hunks: Iterable[list[DiffLine]], room: int) -> FileDiff:
    kept, omitted = [], 0
    for hunk in hunks:
        kept.append(tuple(hunk[:room]))
        omitted += len(hunk[room:])
        room -= len(kept[-1])
    return FileDiff(file, tuple(filter(None, kept)), omitted)
