"""Makes cases for changed code: records the tests' calls on both sides, grows them, and names those worth timing."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import msgspec

from bot.changes.change import Change
from bot.model.report import Derivation, SizeTrial
from bot.model.sides import Side, Sides
from bot.progress import Progress
from bot.project.layout import is_project_code
from bot.project.snapshot import files_in
from bot.project.tree import Tree
from bot.runner.group import WorkerGroup
from bot.runner.launchers import Cores
from bot.runner.pool import WorkerPool
from bot.suite.derived import choosing, knobs
from bot.suite.derived.choosing import Grown
from bot.suite.derived.goals import Goal, find_goals, marks_of
from bot.suite.derived.ports import FixedPorts
from bot.suite.derived.ranking import SourceIndex
from bot.suite.derived.remembered import RememberedTests
from bot.suite.derived.search import OUT_OF_TIME, Recorded, Search, SearchResult
from bot.suite.derived.trials import Trials
from bot.worker.protocol.messages import Address
from bot.worker.protocol.reach import Mark
from bot.worker.protocol.recording import LIBRARY, RecorderSettings

# The shares of the time budget for running tests, and for growing their calls. The rest is left for the timing.
SEARCH_SHARE, GROWTH_SHARE = 0.1, 0.05
MAX_GOALS = 100  # The most changed functions for which tests are searched.


class DerivedCase(msgspec.Struct, frozen=True):
    name: str
    module: str
    address: Address
    derivation: Derivation
    marks: dict[Side, set[Mark]]  # The marks that the call ran on each side.


class Derived(NamedTuple):
    cases: list[DerivedCase]
    reasons: dict[Change, str]  # Why a change may have got no case, or too few.


class Deriver:
    def __init__(
        self, pool: WorkerPool, trees: Sides[Tree], tests: Sides[list[str]], folder: Path, progress: Progress
    ) -> None:
        """The recorded calls are saved in `folder`, which must be temporary: they may hold the project's data."""
        self._pool, self._trees, self._tests, self._folder, self._progress = pool, trees, tests, folder, progress

    def derive(self, changes: Sequence[Change], project: Path, budget: float) -> Derived:
        all_goals = find_goals(changes, self._trees.map(lambda tree: tree.path))
        if not (goals := all_goals[:MAX_GOALS]):
            return Derived([], {})
        self._progress("Running tests", 0, 0)
        searches = self._search(goals, RememberedTests(project), SEARCH_SHARE * budget)
        recorded = choosing.without_inner_helpers([*searches.base.recorded, *searches.head.recorded], goals)

        self._progress("Growing their calls", 0, 0)
        trials = Trials(self._pool, self._trees, self._folder, goals, searches.head.ran)
        deadline, grown = self._pool.clock() + GROWTH_SHARE * budget, list[Grown]()
        for side in Side:
            chosen = choosing.to_grow(recorded, goals, side, {mark for call in grown for mark in call.marks(side)})
            grown += trials.grow_all(chosen, over=lambda: self._pool.clock() > deadline)

        reasons = {goal.change: "too many functions changed" for goal in all_goals}
        reasons |= {goal.change: _reason(goal, searches.head, trials.failures) for goal in goals}
        return Derived(list(_cases(choosing.to_time(grown, goals), trials)), reasons)

    def _search(self, goals: Sequence[Goal], remembered: RememberedTests, seconds: float) -> Sides[SearchResult]:
        library = find_spec("cloudpickle")
        assert library
        shutil.copytree(Path(str(library.origin)).parent, self._folder / LIBRARY / library.name, dirs_exist_ok=True)
        # The rankings are only guesses, so head's source serves for both sides.
        index = SourceIndex(self._trees.head.path, {*self._tests.base, *self._tests.head}, self._trees.head.packages)
        rankings = {goal: index.rank(goal.file, goal.name, remembered.of(goal.file, goal.name)) for goal in goals}
        ports = FixedPorts(self._trees.head.path, self._tests.head)

        def search(side: Side, cores: Cores) -> SearchResult:
            tree, tests = self._trees[side], set(self._tests[side])
            code = (file for file in files_in(tree.path) - tests if file.endswith(".py") and is_project_code(file))
            settings = RecorderSettings(marks_of(goals, side), frozenset(code), str(self._folder), side is Side.HEAD)
            own = {goal: ranking.among(tests) for goal, ranking in rankings.items() if goal.statements[side]}
            worker = WorkerGroup(self._pool, [tree], cores)
            with ports.claimed(worker) as release_if_unused, worker:
                search = Search(worker, side, settings, remembered, release_if_unused)
                result = search.run(own, self._pool.clock, deadline=self._pool.clock() + seconds)
            tree.restore_files()
            return result

        searches = Sides(*self._pool.map(search, Side))
        remembered.save()
        return searches


def _cases(chosen: Sequence[Grown], trials: Trials) -> Iterator[DerivedCase]:
    uses = Counter[str]()
    for grown in chosen:
        call, growth, (file, test) = grown.call, grown.path[-1].growth, grown.recorded.test
        name = call.function + " with backward" * grown.recorded.recording.backward
        uses[name] += 1
        sizes = tuple(
            SizeTrial(knobs.describe(call.extents, trial.growth.sizes), *(side.seconds for side in trial.attempts))
            for trial in grown.path
        )
        yield DerivedCase(
            name if uses[name] == 1 else f"{name} ({uses[name]})",
            call.module,
            trials.address(call, growth),
            Derivation(f"{file}::{test}", sizes, toggled=growth.toggle and growth.toggle.value),
            {side: grown.marks(side) for side in Side},
        )


def _reason(goal: Goal, search: SearchResult, failures: Mapping[Recorded, str]) -> str:
    if not goal.statements.base:
        return "it is new, and the tests reach this line through no older code"
    if not goal.changed.head <= search.ran or goal.statements.head.isdisjoint(search.ran):
        if goal in search.unfinished:
            return OUT_OF_TIME
        if goal in search.errors and goal.statements.head.isdisjoint(search.ran):
            return search.errors[goal]
        return f"found no test that runs {'it' if goal.statements.head.isdisjoint(search.ran) else 'this line'}"
    own = (text for found, text in failures.items() if goal.statements[found.side] & set(found.recording.marks))
    return next(own, "its tests' calls cannot be repeated")
