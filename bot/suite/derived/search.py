"""Runs one side's tests, the most promising first, until their calls have run the changed lines."""

import random
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from bot.model.sides import Side
from bot.runner.client import WorkerError
from bot.runner.group import WorkerGroup
from bot.suite.derived.goals import Goal
from bot.suite.derived.ranking import Ranking
from bot.suite.derived.remembered import RememberedTests, Test
from bot.worker.clocks import seconds_queued
from bot.worker.protocol.reach import Mark
from bot.worker.protocol.recording import (
    CollectTests,
    RecorderSettings,
    Recording,
    RunTest,
    TestResult,
    without_parameters,
)

# Seconds for which a function's search goes on without reaching a new line. The less is missing, the sooner it ends.
NOT_ENTERED_SECONDS, CHANGED_LINES_LEFT_SECONDS, OTHER_LINES_LEFT_SECONDS, ALL_LINES_SECONDS = 8.0, 3.0, 1.0, 0.2
MAX_STEP_SECONDS = 3.0  # The most that one step counts towards NOT_ENTERED_SECONDS.
# A test's score is multiplied by one of these after each of its parameter sets has run. A test that runs to its end
# without entering the function is unlikely to enter it with other parameters.
RETRY_WEIGHT, MISSED_WEIGHT = 0.6, 0.1
NEW_FILE_WEIGHT = 0.3  # Importing another test file costs as much as many tests.
OUT_OF_TIME = "the time for making cases from tests ended"
HUNG_SECONDS = 20.0  # A test that the recorder cannot stop, such as one that sleeps, is killed after this long.


@dataclass(frozen=True, eq=False)
class Recorded:
    side: Side
    test: Test
    recording: Recording


class SearchResult(NamedTuple):
    recorded: list[Recorded]
    ran: set[Mark]
    errors: dict[Goal, str]  # For each goal, the error of its likeliest test, or of a file that failed to load.
    unfinished: list[Goal]


class _GoalSearch:
    """The tests that are left to try for one function."""

    def __init__(self, goal: Goal, side: Side, ranking: Ranking) -> None:
        self.goal, self.ranking = goal, ranking
        self.statements, self._changed = goal.statements[side], goal.changed[side]
        self.seconds = self.seconds_without_news = 0.0
        self.has_run_a_test = False
        self.files = dict(ranking.files)
        # Each test function's parameter sets with their scores, best last, and a weight for all of them.
        self._tests: dict[Test, list[tuple[float, str]]] = defaultdict(list)
        self._weights: dict[Test, float] = defaultdict(lambda: 1.0)

    def add_file(self, file: str, tests: list[str]) -> None:
        self.files.pop(file, None)
        # Neighbouring parameter sets differ in only one parameter, so a shuffle finds other branches sooner.
        for test in random.Random(0).sample(tests, len(tests)):
            self._tests[_function(file, test)].append((self.ranking.score(file, test), test))
        for scored in self._tests.values():
            scored.sort(key=lambda item: item[0])

    def is_open(self, ran: set[Mark]) -> bool:
        if self.statements.isdisjoint(ran):
            limit = NOT_ENTERED_SECONDS
        elif not self._changed <= ran:
            limit = CHANGED_LINES_LEFT_SECONDS
        else:
            limit = ALL_LINES_SECONDS if self.statements <= ran else OTHER_LINES_LEFT_SECONDS
        return self.seconds_without_news < limit and (
            any(self._tests.values()) or bool(self.files and self.statements - ran)
        )

    def next_step(self, ran: set[Mark]) -> tuple[str, str | None]:
        """The file and the test to run next. With no test, the file has to be collected first."""
        scores = {function: self._weights[function] * left[-1][0] for function, left in self._tests.items() if left}
        function, file = (
            max(scores, key=scores.__getitem__, default=None),
            max(self.files, key=self.files.__getitem__, default=""),
        )
        # Once every line has run, no new file is worth its import.
        if function and (self.statements <= ran or scores[function] >= NEW_FILE_WEIGHT * self.files.get(file, 0)):
            return function[0], self._tests[function].pop()[1]
        return file, None

    def rate(self, test: Test, result: TestResult) -> None:
        self.has_run_a_test |= not result.skipped
        missed = self.statements.isdisjoint(result.marks) and not result.failure
        self._weights[_function(*test)] *= MISSED_WEIGHT if missed else RETRY_WEIGHT


def _function(file: str, test: str) -> Test:
    return file, without_parameters(test)


class Search:
    def __init__(
        self,
        worker: WorkerGroup,
        side: Side,
        settings: RecorderSettings,
        remembered: RememberedTests,
        after_collecting: Callable[[], object] = lambda: None,
    ) -> None:
        self._after_collecting = after_collecting
        self._worker, self._side, self._settings, self._remembered = worker, side, settings, remembered
        self._result = SearchResult([], set(), {}, [])
        self._done: dict[Test, TestResult] = {}

    def run(self, rankings: Mapping[Goal, Ranking], clock: Callable[[], float], deadline: float) -> SearchResult:
        searches = [_GoalSearch(goal, self._side, ranking) for goal, ranking in rankings.items()]
        ran, imported = self._result.ran, False
        while (left := [search for search in searches if search.is_open(ran)]) and clock() < deadline:
            search, start, known = min(left, key=lambda search: search.seconds), self._own_time(clock), set(ran)
            file, test = search.next_step(ran)
            if test is None:
                tests = self._collect(search, file)
                self._after_collecting()
                for other in searches:
                    other.add_file(file, tests)
            else:
                self._run_test(search, (file, test))
            # The first step also imports the project and its conftest.py, which is no fault of this search.
            seconds, imported = max(0, self._own_time(clock) - start) * imported, True
            search.seconds += seconds
            # One slow test must not end the search before any call has been found.
            search.seconds_without_news += (
                min(seconds, MAX_STEP_SECONDS) if search.statements.isdisjoint(ran) else seconds
            )
            for other in searches:
                if not other.statements.isdisjoint(ran - known):
                    other.seconds_without_news = 0
        return self._result._replace(unfinished=[search.goal for search in left])

    def _own_time(self, clock: Callable[[], float]) -> float:
        """The time, less the worker's waits for a core. A busy machine must not make a search give up sooner."""
        return clock() - (seconds_queued(self._worker.clients()[0].process.pid) if self._worker.alive else 0)

    def _collect(self, search: _GoalSearch, file: str) -> list[str]:
        try:
            return self._worker.ask(CollectTests(self._settings, file))
        except WorkerError as error:
            if not search.has_run_a_test:  # A later file is a mere guess, and its error would only mislead.
                self._result.errors.setdefault(search.goal, f"cannot load {file}: {error.cause}")
            return []

    def _run_test(self, search: _GoalSearch, test: Test) -> None:
        if test not in self._done:
            try:
                result = self._worker.ask(RunTest(self._settings, *test), HUNG_SECONDS)
            except WorkerError as error:
                result = TestResult([], [], [], error.cause, skipped=False)
            self._done[test] = result
            if result.failure and not result.skipped and not search.has_run_a_test:
                self._result.errors.setdefault(
                    search.goal, f"found no test that runs it; {test[1]} failed with {result.failure}"
                )
            self._result.recorded.extend(Recorded(self._side, test, recording) for recording in result.recordings)
            self._result.ran.update(result.marks)
            self._remembered.add(test, result.functions)
        search.rate(test, self._done[test])
