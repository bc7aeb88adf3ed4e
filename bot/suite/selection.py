"""Selects the cases of a suite that a run measures."""

import functools
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from bot.errors import UserError, suggestion
from bot.model.settings import Settings
from bot.project.tree import Tree
from bot.request import Statement
from bot.worker.protocol.messages import CaseFilter, Description, InlineCode, Origin, SuiteFile

EVERY_TAG = "all"


@dataclass(frozen=True)
class Selection:
    settings: Settings
    patterns: tuple[str, ...] = ()
    statement: Statement | None = None
    # Set if cases may be made from unit tests. It holds the project's packages that those tests import.
    tested_packages: tuple[str, ...] | None = None

    @property
    def times_imports(self) -> bool:
        return not self.statement and self.settings.device != "cuda"

    def origins(self, tree: Tree) -> list[Origin]:
        if self.statement:
            return [InlineCode(self.statement.code, self.statement.setup, self.settings.device or "cpu")]
        return [SuiteFile(*file) for suite in tree.suites for file in suite.files(tree.path)]

    @functools.cached_property
    def filter(self) -> CaseFilter:
        tags = self.settings.tag
        return CaseFilter(None if self.statement or EVERY_TAG in tags else frozenset(tags), self.settings.device)

    def wants(self, case: Description) -> bool:
        """Whether to set up a case. A case that is requested by its full name needs no matching tag."""
        wanted = replace(self.filter, tags=None) if case.name in self.patterns else self.filter
        return wanted.accepts(case.tags, case.device)

    def names(self, known: Collection[str]) -> set[str]:
        """Like `matching`, but every pattern must select something."""
        for pattern in self.unmatched(known):
            raise UserError(f"No benchmark matches -k {pattern!r}.{suggestion(pattern, known)}")
        return self.matching(known)

    def matching(self, known: Collection[str]) -> set[str]:
        """Return the names that the patterns select.

        A pattern selects the case with exactly that name, or else every case whose name contains it. `*` is the only
        wildcard.
        """
        if not self.patterns:
            return set(known)
        return {name for pattern in self.patterns for name in _matching(pattern, known)}

    def unmatched(self, known: Collection[str]) -> list[str]:
        return [pattern for pattern in self.patterns if not _matching(pattern, known)]

    def nothing_found(self, unselected: list[Description]) -> UserError:
        if not unselected:
            return UserError(f"No benchmarks are defined in {', '.join(self.settings.suite)}.")
        tags = sorted({tag for case in unselected for tag in case.tags})
        device = f" on {self.settings.device}" if self.settings.device else ""
        return UserError(
            f"No benchmark{device} has the tag {', '.join(self.settings.tag)}. The suite's tags: {', '.join(tags)}."
        )


def _matching(pattern: str, known: Collection[str]) -> list[str]:
    search = re.compile(".*".join(map(re.escape, pattern.split("*")))).search
    return [pattern] if pattern in known else list(filter(search, known))


def display_name(origin: Origin) -> str:
    return origin.statement if isinstance(origin, InlineCode) else Path(Path(origin.suite).name, origin.path).as_posix()
