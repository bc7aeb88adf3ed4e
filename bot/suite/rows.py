"""Times each match under the right definition, and writes its row of the report.

Wherever possible, the same benchmark code times both sides, so editing a benchmark cannot hide or fake a change.
"""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from bot.conditions.comparison import CaseResult, ConditionComparison
from bot.conditions.tracing import Tracer
from bot.measure.task import Target, Task
from bot.model.report import Case, Condition, Definition, Edit, Obstacle, Verdict
from bot.model.sides import Side, Sides
from bot.project.ignored_data import IgnoredData
from bot.runner.client import WorkerError
from bot.stats.verdicts import looks_slower
from bot.suite.discover import Catalogue
from bot.suite.location import Overlays
from bot.suite.matching import Match
from bot.suite.reach import Reaches
from bot.suite.selection import display_name

BASE, HEAD = Side.BASE, Side.HEAD
# For each kind of definition, the side whose suite times base and the side whose suite times head.
_SUITES: dict[Definition, Sides[Side]] = {
    "base": Sides(BASE, BASE),
    "head": Sides(HEAD, HEAD),
    "each": Sides(BASE, HEAD),
}
_OBSTACLES = {
    Obstacle.BUSY_MACHINE: "The sides use the cores differently, and the machine was too busy to time that.",
    Obstacle.GPU_MEMORY: "The sides fit on the GPU only one at a time. Make the case smaller.",
}


class SuiteComparison:
    def __init__(
        self, conditions: ConditionComparison, trees: Overlays, data: IgnoredData, suite_from: Definition | None
    ) -> None:
        self._conditions, self._engine = conditions, conditions.engine
        self._trees, self._data, self._suite_from = trees, data, suite_from
        self.results: dict[str, CaseResult] = {}  # The result behind each row's verdict, keyed by case name.
        self.timed: dict[str, Task] = {}  # For each case name, the most recent task that was timed successfully.

    def import_rows(self, matches: list[Match]) -> Iterator[Case]:
        for match in matches:
            task = _task(match, {side: _target(self._trees, match, side, side) for side in Side})
            result = self.results[match.name] = self._conditions.compare_import(task)
            # If the import fails on base, it may just need the suite to set something up first. Give it no row.
            if BASE not in result.outcome.errors:
                yield replace(_row(match, result), origin="import")

    def rows(self, matches: list[Match], catalogues: Sides[Catalogue]) -> list[Case]:
        parts = {match: match.apart() for match in matches}
        matches = [part for match in matches for part in parts[match]]
        rows = self.compare({match: whose for match in matches if (whose := self._first_definition(match))})
        if self._suite_from is None and self._trees.suites_differ:
            rows |= self.compare(
                {match: "each" for match in rows if match.base and match.head and self._api_changed(match)}
            )
        for match in matches:
            if match not in rows:
                rows[match] = _blank(match, Verdict.ADDED if match.head else Verdict.REMOVED)
            elif not match.head:
                rows[match] = self._dropped(match, rows[match], catalogues.head)
        renamed = [
            match for match in parts if match.tentative and self._is_rename(*(rows[part] for part in parts[match]))
        ]
        rows |= self.compare(dict.fromkeys(renamed, "each"))
        matches = [part for match in parts for part in ([match] if match in renamed else parts[match])]
        rows = {match: rows[match] for match in matches}
        rows |= self._time_added({match: row for match, row in rows.items() if row.verdict is Verdict.ADDED})
        rows |= self._time_edits(
            {match: row for match, row in rows.items() if match.edited and row.definition == "base"}
        )
        return [*(rows[match] for match in matches), *_broken_files(catalogues, rows)]

    def _is_rename(self, dropped: Case, new: Case) -> bool:
        """Whether a dropped case and a new case are one renamed case, because each runs only on its own side."""
        return self._suite_from in (None, "each") and (dropped.verdict, new.verdict) == (Verdict.REMOVED, Verdict.ADDED)

    def _first_definition(self, match: Match) -> Definition | None:
        """Return the definition to try first, or None if no definition can time both sides."""
        if self._suite_from == "each":
            return "each" if match.base and match.head else None
        if self._suite_from == "head":
            return "head" if match.head else None
        return "base" if match.base else "head"

    def compare(self, definitions: Mapping[Match, Definition]) -> dict[Match, Case]:
        if not definitions:
            return {}
        tasks = {
            match: _task(match, {side: _target(self._trees, match, side, _SUITES[whose][side]) for side in Side})
            for match, whose in definitions.items()
        }
        results = self._conditions.compare(list(tasks.values()))
        self.results |= {match.name: results[task] for match, task in tasks.items()}
        self.timed |= {match.name: task for match, task in tasks.items() if results[task].outcome.judgement.ratio}
        rows = {
            match: replace(self._gating_row(match, results[task]), definition=definitions[match])
            for match, task in tasks.items()
        }
        failed = {match: results[task].outcome.errors.values() for match, task in tasks.items()}
        errors = [(error.cause, error.output) for errors in failed.values() for error in errors]
        if self._data.lend_missing(errors, self._trees.made()):
            rows |= self.compare({match: whose for match, whose in definitions.items() if failed[match]})
        return rows

    def _gating_row(self, match: Match, result: CaseResult) -> Case:
        """Build the row. An intermittent failure on base must not hide a slowdown that earlier pairs showed."""
        outcome = result.outcome
        if BASE in outcome.errors and looks_slower(outcome.pairs, self._conditions.rules):
            cause = f"Looked slower, and then failed on base: {outcome.errors[BASE].cause}"
            return replace(_blank(match, Verdict.INCONCLUSIVE), cause=cause, samples=tuple(outcome.pairs))
        return _row(match, result)

    def _api_changed(self, match: Match) -> bool:
        """Whether base's definition raises or skips on head's code.

        A hang or a crash does not count as an API change.
        """
        error = self.results[match.name].outcome.errors.get(HEAD)
        return error is not None and not error.fatal

    def _dropped(self, match: Match, row: Case, head: Catalogue) -> Case:
        if match.latest.address.origin in head.broken:
            return replace(row, dropped=False)
        if row.verdict is Verdict.SKIPPED and row.same_on_base:
            return row
        return (
            replace(row, verdict=Verdict.REMOVED, output=None, skip_blocks=False) if self._api_changed(match) else row
        )

    def _time_added(self, rows: Mapping[Match, Case]) -> Iterator[tuple[Match, Case]]:
        tasks = {
            match: _task(match, {HEAD: _target(self._trees, match, HEAD, HEAD if match.head else BASE)})
            for match in rows
        }
        seconds = self._engine.time_alone(list(tasks.values()))
        for match, task in tasks.items():
            if errors := self._engine.errors(task):
                yield match, _failed(rows[match], errors[HEAD])
            elif task in seconds:
                self.timed[match.name] = task
                yield match, replace(rows[match], head_seconds=seconds[task])
            else:
                yield match, replace(rows[match], verdict=Verdict.INCONCLUSIVE)

    def _time_edits(self, rows: Mapping[Match, Case]) -> Iterator[tuple[Match, Case]]:
        """Measure the effect of editing a benchmark, by timing head's code under base's and head's definitions."""
        tasks = {
            match: _task(match, {suite: _target(self._trees, match, HEAD, suite) for suite in Side})
            for match, row in rows.items()
            if row.samples
        }
        outcomes = self._engine.compare(dict.fromkeys(tasks.values(), self._conditions.rules))
        self._engine.try_once(
            {task: HEAD for task, outcome in outcomes.items() if not (outcome.pairs or outcome.errors)}
        )
        for match, task in tasks.items():
            error = self._engine.errors(task).get(HEAD)
            # Head's edited benchmark fails on head's own code, so mark the case as failed. Once merged, it would fail
            # on both sides of every later comparison and catch no regression.
            if error and not error.skipped:
                yield match, _failed(_blank(match, Verdict.FAILED), error)
            else:
                effect = outcomes[task].measurement(task, self._conditions.rules)
                edit = Edit(effect.verdict, effect.ratio, effect.interval, effect.base_seconds, effect.head_seconds)
                if error or outcomes[task].errors:
                    edit = Edit(Verdict.SKIPPED if error else Verdict.ADDED)
                yield match, replace(rows[match], edit=edit)


def untouched_rows(matches: list[Match], trees: Overlays, reaches: Reaches, tracer: Tracer) -> dict[Match, Case]:
    """Return a row for each match that runs nothing that changed. A case that head adds, edits or drops has none."""
    kept = (match for match in matches if match.base and match.head and not (match.edited or match.tentative))
    tasks = {match: task_under(BASE, match, trees) for match in kept}
    untouched = reaches.untouched(tracer, list(tasks.values()))
    return {match: _untouched(match) for match in tasks if tasks[match] in untouched}


def untouched_imports(matches: list[Match], trees: Overlays, reaches: Reaches, tracer: Tracer) -> dict[Match, Case]:
    found = (match for match in matches if reaches.import_is_untouched(tracer, task_under(BASE, match, trees)))
    return {match: replace(_untouched(match), origin="import") for match in found}


def _untouched(match: Match) -> Case:
    return replace(_blank(match, Verdict.UNCHANGED), ratio=1.0)


def task_under(suite: Side, match: Match, trees: Overlays) -> Task:
    """The task that runs both sides' code with this side's definition."""
    return _task(match, {side: _target(trees, match, side, suite) for side in Side})


def _target(trees: Overlays, match: Match, code: Side, suite: Side) -> Target:
    definition = match.base if suite is BASE and match.base else match.latest
    return Target(trees.get(code, suite), definition.address)


def _task(match: Match, targets: Mapping[Side, Target]) -> Task:
    return Task(targets, match.threads, match.latest.device)


def _blank(match: Match, verdict: Verdict) -> Case:
    return Case(
        name=match.name,
        verdict=verdict,
        definition="base" if match.base else "head",
        renamed_from=match.renamed_from,
        dropped=not match.head,
        family=match.latest.family,
        parameters=match.latest.parameters,
        fingerprint=match.latest.fingerprint,
    )


def _row(match: Match, result: CaseResult) -> Case:
    outcome, measurement = result.outcome, result.measurement
    row = _blank(match, measurement.verdict)
    on_base, on_head = outcome.errors.get(BASE), outcome.errors.get(HEAD)
    if on_head:
        row = replace(row, skip_blocks=on_head.skipped and not on_base and match.base is not None)
        # A new case that fails on both sides still counts as broken by this change.
        return _failed(row, on_head, on_base if match.base or on_head.skipped else None)
    if on_base:
        return replace(row, verdict=Verdict.ADDED, cause=f"Does not run on base: {on_base.cause}")
    late_failure = f"In a longer run, head fails: {outcome.late_error.cause}" if outcome.late_error else None
    only_steady = all(entry.condition is Condition.STEADY for entry in result.measurements)
    return replace(
        row,
        ratio=measurement.ratio,
        interval=measurement.interval,
        p_value=outcome.judgement.p_value,
        pairs=measurement.pairs,
        base_seconds=measurement.base_seconds,
        head_seconds=measurement.head_seconds,
        statistic=outcome.judgement.statistic,
        samples=tuple(outcome.pairs),
        cause=_OBSTACLES[measurement.obstacle] if measurement.obstacle else late_failure,
        condition=measurement.condition,
        conditions=() if only_steady else tuple(result.measurements),
    )


def _failed(row: Case, error: WorkerError, on_base: WorkerError | None = None) -> Case:
    return replace(
        row,
        verdict=Verdict.SKIPPED if error.skipped else Verdict.FAILED,
        cause=error.cause,
        output=error.output or None,
        same_on_base=on_base is not None and on_base.skipped == error.skipped,
    )


def _broken_files(catalogues: Sides[Catalogue], rows: Mapping[Match, Case]) -> Iterator[Case]:
    """Yield a row for each file that head cannot load, unless a row of one of its cases already reports the failure."""
    reported = {
        match.latest.address.origin for match, row in rows.items() if row.verdict is Verdict.FAILED or row.skip_blocks
    }
    for origin, error in catalogues.head.broken.items():
        if origin not in reported:
            row = Case(display_name(origin), Verdict.FAILED, is_file=True)
            yield _failed(row, error, catalogues.base.broken.get(origin))
