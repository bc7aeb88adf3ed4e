"""Two revisions and settings in, a report out."""

import importlib
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from bot.explain.inquiry import explain
from bot.measure.discover import discover
from bot.measure.engine import Engine, Progress, silent
from bot.measure.janitor import Janitor
from bot.measure.lab import Lab
from bot.records import FORMAT, Method, Report, Shard
from bot.settings import Settings, differences, override, read_settings
from bot.sides.git import Repository
from bot.sides.prepare import prepare_both
from bot.sides.side import Side, Tree, changed_files, check_out
from bot.sides.unseen import unseen_changes
from bot.stats.verdicts import Rules
from bot.suite.location import Overlays, borrowed, require_suites, tree_with_suite
from bot.suite.matching import match
from bot.suite.selection import Selection, Statement
from bot.suite.shards import split
from bot.suite.trial import Trial


@dataclass(frozen=True)
class Request:
    repository: Repository
    base: str | None = None  # By default, the merge base with the default branch.
    head: str | None = None  # By default, the working tree.
    flags: Mapping[str, object] = field(default_factory=dict)  # Settings to override, as users write them.
    patterns: tuple[str, ...] = ()
    statement: Statement | None = None
    shard: Shard | None = None
    base_python: str | None = None
    head_python: str | None = None
    settings: Settings | None = None  # To judge by instead of base's, between commits that are already merged.
    precision: float | None = None  # Go on with a case that moved by more than this, until it is known within this.
    planted_delay: float = 0  # Slow head by this share of each call, to test the bot itself.


def compare(request: Request, progress: Progress = silent) -> Report:
    started = time.monotonic()
    repository = request.repository
    revisions = repository.revisions(request.base, request.head)
    with Janitor() as janitor:
        base = check_out(repository, revisions[0], janitor.folder / "base", request.base_python)
        head = check_out(repository, revisions[1], janitor.folder / "head", request.head_python)
        # Base's settings decide, or a change could waive itself. Head's only say where its own suite is.
        settings, proposed = (_settings(side, request) for side in (base, head))
        if request.settings:
            settings = replace(request.settings, suite=settings.suite)
        selection = Selection(settings, request.patterns, request.statement)
        method = Method(settings.threshold, memory_threshold=settings.memory_threshold)
        changed = changed_files(base, head)
        installs = settings.install, proposed.install
        base, head = prepare_both(repository, (base, head), installs, changed, lambda stage: progress(stage, 0, 0))
        deadline = time.monotonic() + settings.budget  # A long build is not taken out of the measuring.

        with Lab(janitor, {base.python, head.python}, settings) as lab:
            threading.Thread(target=importlib.import_module, args=["scipy.stats"]).start()  # While torch loads.
            progress("Finding benchmarks", 0, 0)
            trees = _trees(request, (base, settings), (head, proposed))
            catalogues = lab.each(
                lambda tree, cores: discover(lab, tree, selection.files(tree), selection.wants, cores), trees
            )
            matches = match(catalogues[0].cases, catalogues[1].cases, selection)
            if not matches and not catalogues[1].broken:
                raise selection.nothing_found(catalogues[0].passed_over + catalogues[1].passed_over)

            engine = Engine(lab, deadline, progress, planted_delay=request.planted_delay)
            rules = Rules(method, len(matches), request.precision)
            trial = Trial(engine, Overlays(*trees, changed), rules, settings.suite_from)
            share, shard = split(matches, request.shard, (head.path / file for file in changed))
            cases = trial.run(share, catalogues)
            progress("Explaining", 0, 0)
            explained = explain(cases, trial.tasks, lab, settings, janitor.folder, engine.over)

        return Report(
            format=FORMAT,
            base=replace(base.revision, environment=lab.environment(base.python)),
            head=replace(head.revision, environment=lab.environment(head.python)),
            cases=explained.cases,
            method=replace(method, launcher=lab.launcher.name),
            seconds=round(time.monotonic() - started, 1),
            arguments=tuple(_arguments(request)),
            notes=(*_notes(settings, proposed, changed, base, head), *borrowed(trees[0], repository), *explained.notes),
            problems=(*(unseen_changes(*trees, changed, lab.imported) if share else ()), *explained.problems),
            shard=shard,
        )


def _settings(side: Side, request: Request) -> Settings:
    return override(read_settings(side.path, f"pyproject.toml ({side.revision.label})"), request.flags)


def _trees(request: Request, *sides: tuple[Side, Settings]) -> tuple[Tree, Tree]:
    base, head = (
        tree_with_suite(request.repository, side, other, () if request.statement else own.suite, own.pytest_args)
        for (side, own), (other, _) in (sides, sides[::-1])
    )
    if any((base.path / suite.path).exists() for suite in base.suites):
        require_suites(base, head)
    else:  # Head brings the project's first suite, wherever base would have looked for one.
        require_suites(head)
    return base, head


def _arguments(request: Request) -> Iterator[str]:
    flags = {**request.flags}
    if request.statement:
        flags |= {"stmt": request.statement.code, "setup": request.statement.setup}
    if request.base_python != request.head_python:
        flags |= {"base-python": request.base_python, "head-python": request.head_python}
    for flag, values in flags.items():
        for value in filter(None, values if isinstance(values, list | tuple) else [values]):
            yield from (f"--{flag.replace('_', '-')}", str(value))


def _notes(settings: Settings, proposed: Settings, changed: list[str], base: Side, head: Side) -> Iterator[str]:
    yield from base.notes + head.notes
    if keys := differences(settings, proposed):
        yield f"Head changes these settings: {', '.join(keys)}. This run was judged by base's."
    if base.python == head.python and not changed:
        yield "Base and head have the same files."
