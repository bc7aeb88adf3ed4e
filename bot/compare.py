"""Compares two revisions and returns a report."""

import importlib
import math
import os
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from bot.changes.change import Change
from bot.changes.diff import diff_of
from bot.changes.files import ChangedFiles
from bot.changes.lines import ChangedLines
from bot.conditions.comparison import ConditionComparison
from bot.conditions.plan import HORIZON_SECONDS, Context
from bot.conditions.tracing import Tracer
from bot.explain.stage import explain
from bot.measure.engine import Engine
from bot.measure.scheduler import Scheduler
from bot.model.notices import Notice, Topic, note
from bot.model.report import FORMAT, Case, ChangedCode, Definition, Method, Report
from bot.model.settings import Settings, differences
from bot.model.sides import Side, Sides
from bot.progress import Progress, silent
from bot.project.ignored_data import IgnoredData
from bot.project.layout import is_native, is_torch
from bot.project.prepare import prepare_both
from bot.project.snapshot import Snapshot, check_out
from bot.project.tree import Tree
from bot.project.unmeasurable import unmeasurable_changes
from bot.request import Request
from bot.runner.cleanup import Scratch
from bot.runner.pool import WorkerPool
from bot.runner.side_parents import SLOW_IMPORT
from bot.stats.verdicts import Rules
from bot.suite.configuration import read_configuration
from bot.suite.derived import rows as derived
from bot.suite.derived.deriver import DerivedCase, Deriver
from bot.suite.discover import Catalogue, discover_both
from bot.suite.location import Overlays, trees_with_suites, uncommitted_suites
from bot.suite.matching import Match, match_cases
from bot.suite.packages import tested_packages
from bot.suite.reach import Reaches
from bot.suite.rows import SuiteComparison, untouched_imports, untouched_rows
from bot.suite.selection import Selection
from bot.suite.shards import split
from bot.suite.tracked import tracked_values
from bot.worker.protocol.reach import import_mark, read_mark

# The share of the false alarm budget for cases from unit tests. With no suite, they get the rest instead.
TESTS_SHARE = 0.25

_NO_CODE = "Only documentation, comments or layout changed, so nothing was run. --all times every benchmark anyway."


def compare(request: Request, progress: Progress = silent) -> Report:
    started = time.monotonic()
    repository = request.repository
    revisions = Sides(*repository.revisions(request.base, request.head))
    pythons = Sides(request.base_python, request.head_python)
    with Scratch() as scratch:
        snapshots = Sides.in_parallel(
            lambda side: check_out(repository, revisions[side], scratch.folder / side.value, pythons[side])
        )
        declared, tests, mistakes = read_configuration(request, snapshots)
        settings = declared.base
        files = ChangedFiles(snapshots)
        changed = files.names
        method = Method(settings.threshold, memory_threshold=settings.memory_threshold)
        report = Report(FORMAT, revisions.base, revisions.head, (), method, arguments=tuple(request.arguments()))

        if _can_end_early(request, snapshots, settings, files):
            _, shard = split([], request.shard, (snapshots.head.path / file for file in changed))
            report = replace(report, notices=(note(Topic.NO_CODE, _NO_CODE),), shard=shard)
        else:
            installs = declared.map(lambda own: own.install)
            snapshots = prepare_both(repository, snapshots, installs, changed, lambda stage: progress(stage, 0, 0))
            with WorkerPool(scratch, {snapshot.python for snapshot in snapshots}, settings, len(Side)) as pool:
                # Import scipy in the background while the workers' parent imports torch.
                threading.Thread(target=importlib.import_module, args=["scipy.stats"]).start()
                progress("Finding benchmarks", 0, 0)
                trees = trees_with_suites(repository, snapshots, declared)
                report = _Run(report, request, settings, pool, trees, tests, files, progress).report()
            report = report.with_notices(*mistakes, *_notes(declared, snapshots, changed))
    return replace(report, seconds=round(time.monotonic() - started, 1))


class _Run:
    """Finds or makes the cases, times those that the change can affect, and explains the results."""

    def __init__(
        self,
        report: Report,
        request: Request,
        settings: Settings,
        pool: WorkerPool,
        trees: Sides[Tree],
        tests: Sides[list[str]],
        files: ChangedFiles,
        progress: Progress,
    ) -> None:
        self._report, self._request, self._settings = report, request, settings
        self._pool, self._trees, self._progress = pool, trees, progress
        benchmarks = {file for tree in trees for suite in tree.suites for file in suite.pytest_files}
        self._tests = tests = tests.map(lambda files: [file for file in files if file not in benchmarks])
        self._snapshots, self._changed = trees.map(lambda tree: tree.snapshot), files.names
        self._overlays, self._data = Overlays(trees, self._changed), IgnoredData(request.repository.root)
        packages = tested_packages(trees.head, tests.head) if any(tests) else None
        self._selection = Selection(settings, request.patterns, request.statement, packages)
        self._changes = list(files.changes(trees))
        self._reaches = Reaches(self._changes)
        self._scheduler = Scheduler(pool, settings.budget, progress, pool.clock, request.planted_delay)
        self._engine, self._tracer = Engine(self._scheduler), Tracer(pool, self._changed, self._scheduler.over)
        self._method = replace(report.method, launcher=pool.launcher.name)
        self._comparisons: list[SuiteComparison] = []
        self._reasons: dict[Change, str] = {}  # Why the unit tests may not have measured a change.

    def report(self) -> Report:
        request, pool, trees = self._request, self._pool, self._trees
        catalogues = discover_both(pool, trees, self._selection, self._data)
        if self._settings.suite and not (catalogues.base.cases or catalogues.head.cases or catalogues.head.broken):
            raise self._selection.nothing_found(catalogues.base.unselected + catalogues.head.unselected)
        matches = match_cases(catalogues, self._selection)
        share, shard = split(matches, request.shard, (self._snapshots.head.path / file for file in self._changed))

        # The run has one false alarm budget. If cases may be made from tests, a part of it is set aside for them.
        may_derive = any(self._tests) and (request.derived_cases or any(change.listed for change in self._changes))
        has_suite = any(not match.is_import for match in matches)
        for_tests = (TESTS_SHARE if has_suite else 1 - TESTS_SHARE) if may_derive else 0
        tracks = [match for match in share if match.latest.tracks]
        judged = [match for match in share if not match.latest.tracks]
        rows = self._suite_rows(judged, catalogues, _size(matches) / (1 - for_tests))
        names = [name for match in matches for name in match.names]
        if may_derive and (shard is None or shard.index == 1):
            rows += self._derived_rows(names, catalogues, for_tests)
        elif shard is None:
            self._selection.names(names)  # Refuses a pattern that matches nothing.

        self._progress("Explaining", 0, 0)
        reports_code = request.settings is None and not is_torch(self._snapshots.head.path)
        changed_code = self._changed_code() if reports_code else {}
        results = {name: result for comparison in self._comparisons for name, result in comparison.results.items()}
        explained = explain(rows, results, pool, self._settings, self._scheduler.over)
        problems = unmeasurable_changes(trees, self._changed, pool.imported, pool.installed) if share else ()
        uncommitted = uncommitted_suites(trees.base, request.repository)
        return replace(
            self._report,
            base=replace(self._report.base, environment=pool.environment(self._snapshots.base.python)),
            head=replace(self._report.head, environment=pool.environment(self._snapshots.head.python)),
            cases=explained.cases,
            method=self._method,
            notices=(*self._data.notices(), *uncommitted, *problems, *explained.notices),
            shard=shard,
            tracked=tuple(tracked_values(tracks, self._overlays, self._tracer)),
            changed_code=tuple(changed_code.values()),
            diff=diff_of(changed_code.values(), self._snapshots.map(lambda snapshot: snapshot.path)),
            unmeasured_blocks=self._settings.unmeasured == "block",
        )

    def _suite_rows(self, matches: list[Match], catalogues: Sides[Catalogue], size: float) -> list[Case]:
        """`size` is the number of equal parts into which the false alarm budget is divided."""
        cases = [match for match in matches if not match.is_import]
        loaded = [*catalogues.base.imports, *catalogues.head.imports]
        one_suite = self._settings.suite_from in (None, "base") or not self._overlays.suites_differ
        affect_all = self._reaches.affect_every_case([file for worker in loaded for file in worker.own])
        may_skip = one_suite and not affect_all and _may_skip(self._request, self._snapshots, self._changed)
        self._pool.share(loaded)
        import_rows = self._import_rows([match for match in matches if match.is_import], size, may_skip)
        self._pool.side_parents.enabled = max(catalogue.load_seconds for catalogue in catalogues) >= SLOW_IMPORT

        self._progress("Tracing", 0, 0)
        untouched = untouched_rows(cases, self._overlays, self._reaches, self._tracer) if may_skip else {}
        timed = [match for match in cases if match not in untouched]
        # Untouched cases are not timed and cannot raise an alarm, so their parts of the budget go to the timed cases.
        size *= _size(timed) / _size(cases)
        suite = self._comparison(len(timed), size, self._method, self._settings.suite_from)
        return [*suite.rows(timed, catalogues), *untouched.values(), *import_rows]

    def _import_rows(self, matches: list[Match], size: float, may_skip: bool) -> list[Case]:
        # A baseline records every import's time, since imports grow by many small steps.
        may_skip = may_skip and self._request.settings is None
        untouched = untouched_imports(matches, self._overlays, self._reaches, self._tracer) if may_skip else {}
        comparison = self._comparison(len(matches), size, self._method, self._settings.suite_from)
        return [*comparison.import_rows([match for match in matches if match not in untouched]), *untouched.values()]

    def _derived_rows(self, names: list[str], catalogues: Sides[Catalogue], budget_share: float) -> list[Case]:
        if self._selection.patterns and not self._selection.unmatched(names):
            return []
        taken = {case.name for catalogue in catalogues for case in catalogue.cases + catalogue.unselected}
        matches = derived.matches_of(self._derived_cases(), taken, self._settings.threads)
        chosen = derived.selected(self._selection, names, matches, are_kept=bool(self._request.derived_cases))
        matches = {match: case for match, case in matches.items() if match.name in chosen}
        method = replace(self._method, threshold=max(self._method.threshold, derived.MIN_THRESHOLD))
        comparison = self._comparison(
            len(matches), len(matches) / budget_share, method, "base", derived.HORIZON_SECONDS
        )
        rows, errors = derived.derived_rows(comparison, matches, method.threshold, self._reaches)
        for change in self._changes:
            if failed := change.marks(Side.HEAD) & errors.keys():
                self._reasons[change] = errors[min(failed)]
        return rows

    def _derived_cases(self) -> list[DerivedCase]:
        kept = self._request.derived_cases
        if kept and (cases := derived.kept_in(kept)) is not None:
            return cases
        unmeasured = [change for change, code in self._changed_code().items() if not code.measured]
        folder = kept or self._pool.scratch.folder / "calls"
        deriver = Deriver(self._pool, self._trees, self._tests, folder, self._progress)
        cases, self._reasons = deriver.derive(unmeasured, self._request.repository.root, self._settings.budget)
        if kept:
            derived.keep(cases, kept)
        return cases

    def _changed_code(self) -> dict[Change, ChangedCode]:
        # A spent budget must not make measured code look unmeasured.
        unhurried = self._tracer.unhurried()
        timed = {name: task for comparison in self._comparisons for name, task in comparison.timed.items()}
        known = {*map(read_mark, self._trees.head.compiled), *map(import_mark, self._pool.imported)}
        found = self._reaches.changed_code(unhurried, timed, frozenset(known))
        return {
            change: code if code.measured else replace(code, reason=self._reasons.get(change))
            for change, code in found.items()
            # In a monorepo, a sibling's code counts only if this project uses it.
            if Path(code.file).is_relative_to(self._request.repository.project) or code.file in self._pool.imported
        }

    def _comparison(
        self, cases: int, size: float, method: Method, suite_from: Definition | None, horizon: float = HORIZON_SECONDS
    ) -> SuiteComparison:
        context = _context(self._pool, self._settings, self._snapshots, self._changed, cases, horizon)
        rules = Rules(method, max(1, math.ceil(size)), self._request.precision)
        conditions = ConditionComparison(self._engine, self._tracer, context, rules)
        self._comparisons.append(SuiteComparison(conditions, self._overlays, self._data, suite_from))
        return self._comparisons[-1]


def _may_skip(request: Request, snapshots: Sides[Snapshot], changed: list[str]) -> bool:
    """Whether the changed files are all that differs between the sides. With none, the user wants to see the noise."""
    base, head = snapshots
    same_environment = (base.python, base.missing_submodules) == (head.python, head.missing_submodules)
    return bool(changed) and same_environment and not (request.every_case or is_torch(head.path))


def _can_end_early(request: Request, snapshots: Sides[Snapshot], settings: Settings, files: ChangedFiles) -> bool:
    """Whether only documentation changed, and nothing needs a list of the cases."""
    # We search only the repository's code for the names of changed documents. A suite stored elsewhere might read one
    # of them unnoticed, so such a suite always runs.
    own_suite = not any(
        Path(path).is_absolute() or not (snapshots.base.path / path).exists() for path in settings.suite
    )
    wants_rows = request.patterns or request.statement or request.settings
    return own_suite and not wants_rows and _may_skip(request, snapshots, files.names) and files.only_documentation()


def _size(matches: Iterable[Match]) -> int:
    return max(1, sum(len(match.apart()) for match in matches))


def _context(
    pool: WorkerPool, settings: Settings, snapshots: Sides[Snapshot], changed: list[str], cases: int, horizon: float
) -> Context:
    base, head = snapshots
    own_requirements = any(notice.topic is Topic.REQUIREMENTS for notice in base.notices + head.notices)
    return Context(
        ChangedLines(Sides(base.path, head.path)),
        # A user who lists thread counts gets exactly those. Claiming one core turns the all-cores condition off.
        cores=pool.cores if settings.threads == (1,) else 1,
        torch_uses_cores=os.environ.get("OMP_NUM_THREADS") != "1",
        steady_heap=pool.steady_heap,
        kernels_differ=base.python != head.python or own_requirements or any(map(is_native, changed)),
        # The time limit for one scan. Keep it far below the timeout and the case's share of the budget, because each
        # side may be scanned several times, and a scan may run for twice its limit.
        horizon_seconds=min(horizon, settings.timeout / 10, settings.budget / (10 * max(1, cases))),
    )


def _notes(declared: Sides[Settings], snapshots: Sides[Snapshot], changed: list[str]) -> Iterator[Notice]:
    yield from (notice for snapshot in snapshots for notice in snapshot.notices if not notice.is_problem)
    if keys := sorted(differences(*declared)):
        yield note(Topic.SETTINGS, f"Head changes these settings: {', '.join(keys)}. This run was judged by base's.")
    if snapshots.base.python == snapshots.head.python and not changed:
        yield note(Topic.FILES, "Base and head have the same files.")
