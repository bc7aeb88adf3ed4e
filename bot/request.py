"""What a user asks to have measured."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bot.model.report import Report, Shard
from bot.model.settings import (
    BUNDLED,
    DEFAULT_SUITE,
    NO_TESTS,
    Settings,
    dashed,
    override,
    parse_settings,
    read_settings,
)
from bot.project.asv_config import asv_folder
from bot.project.git import Repository


@dataclass(frozen=True)
class Statement:
    code: str
    setup: str = ""


@dataclass(frozen=True)
class Request:
    repository: Repository
    base: str | None = None  # By default, the merge base with the default branch.
    head: str | None = None  # By default, the working tree.
    overrides: Mapping[str, Any] = field(default_factory=dict)  # Parsed values of `Settings` fields, by field name.
    patterns: tuple[str, ...] = ()
    every_case: bool = False  # Also time the cases that run nothing that changed.
    statement: Statement | None = None
    shard: Shard | None = None
    base_python: str | None = None
    head_python: str | None = None
    # If set, these are used in place of base's settings. Set when comparing two commits that are already merged.
    settings: Settings | None = None
    # The relative precision to aim for, such as 0.01 for ±1%. A case that changed by more than this gets extra pairs,
    # to narrow its confidence interval to that width.
    precision: float | None = None
    # A temporary folder in which the first comparison leaves its cases from unit tests, for later ones to time again.
    derived_cases: Path | None = None
    planted_delay: float = 0  # Slows each call on head by this fraction, to test the bot itself.
    # The overrides as the user typed them, kept so that `arguments` can repeat them.
    flags: Mapping[str, Any] = field(default_factory=dict)

    def with_flags(self, **flags: object) -> Request:
        """Return a copy with these settings added, both as the user typed them and in parsed form."""
        return replace(self, overrides={**self.overrides, **parse_settings(flags)}, flags={**self.flags, **flags})

    def settings_in(self, root: Path, source: str = "pyproject.toml", lenient: bool = False) -> Settings:
        """The settings in the copy of the repository at `root`, with the overrides. `source` names them in errors."""
        project = root / self.repository.project
        settings = read_settings(project, source, lenient)
        if settings.suite == (DEFAULT_SUITE,) and not (project / DEFAULT_SUITE).exists():
            settings = override(settings, {"suite": (asv_folder(project) or DEFAULT_SUITE,)})
        return self.applied_to(settings)

    def applied_to(self, settings: Settings) -> Settings:
        """Make the project's paths relative to the repository's root, and apply the overrides."""

        def from_root(paths: tuple[str, ...], word: str) -> tuple[str, ...]:
            return tuple(path if path == word or path[0] == "~" else self.repository.in_project(path) for path in paths)

        paths = {"suite": from_root(settings.suite, BUNDLED), "tests": from_root(settings.tests, NO_TESTS)}
        return override(settings, {**paths, **self.overrides})

    def arguments(self) -> Iterator[str]:
        """The command-line flags that reproduce this request, without the revisions and -k."""
        flags = {**self.flags}
        yield from ["--all"] * self.every_case
        if self.statement:
            flags |= {"stmt": self.statement.code, "setup": self.statement.setup}
        if self.base_python != self.head_python:
            flags |= {"base-python": self.base_python, "head-python": self.head_python}
        for flag, values in flags.items():
            for value in filter(None, values if isinstance(values, list | tuple) else [values]):
                yield from (f"--{dashed(flag)}", str(value))


# A function that runs a comparison. Its second argument is the label for the progress bar.
Measure = Callable[[Request, str], Report]
