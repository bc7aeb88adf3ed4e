"""Remembers in the cache which tests ran which functions. That affects only the order in which tests are tried."""

from collections.abc import Iterable
from pathlib import Path

from bot.project.cached_notes import CachedNotes

MAX_TESTS = 3  # Kept for each function.

Test = tuple[str, str]  # A file, and a test's name in it.


class RememberedTests(CachedNotes[list[Test]]):
    def __init__(self, project: Path) -> None:
        super().__init__("tests", str(project), dict[str, list[Test]])

    def of(self, file: str, function: str) -> list[Test]:
        return self.notes.get(f"{file}:{function.rpartition('.')[2]}", [])

    def add(self, test: Test, functions: Iterable[tuple[str, str]]) -> None:
        for file, function in functions:
            known = self.notes.setdefault(f"{file}:{function}", [])
            known[:] = list(dict.fromkeys([*known, test]))[-MAX_TESTS:]
