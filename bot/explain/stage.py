"""Summarizes every case, and then investigates the cases whose time, memory or result differs."""

import contextlib
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Flag, auto
from typing import NamedTuple

from msgspec.structs import replace

from bot.conditions.comparison import CaseResult
from bot.explain import checks
from bot.explain.checks import CallSummary
from bot.explain.counts import with_counts
from bot.explain.explainer import Explainer
from bot.explain.lines import LinePicker
from bot.measure.prober import ProbeError, Prober
from bot.model.notices import Notice, Topic
from bot.model.report import COMPARED, FLAGGED, Case, Memory, Verdict
from bot.model.settings import Settings
from bot.model.sides import Side, Sides
from bot.project.snapshot import changed_files
from bot.project.tree import Tree
from bot.runner.launchers import Cores, Runtime
from bot.runner.pool import WorkerPool
from bot.worker.protocol.probes import TakeChecksums
from bot.worker.protocol.trace import TakeTrace

MAX_NOTICES = 3  # Only the commonest reasons for a missed check are reported, to keep the report short.


class Check(Flag):
    MEMORY = auto()
    RESULTS = auto()
    BOTH = MEMORY | RESULTS


_CHECK_WORDS = {Check.MEMORY: "Memory was", Check.RESULTS: "Results were", Check.BOTH: "Memory and results were"}


class Explained(NamedTuple):
    cases: tuple[Case, ...]
    notices: tuple[Notice, ...] = ()


def explain(
    cases: Sequence[Case],
    results: Mapping[str, CaseResult],
    pool: WorkerPool,
    settings: Settings,
    over: Callable[[], bool],
) -> Explained:
    """Add explanations and check results to the cases until `over` returns True. Verdicts never change."""
    is_gate = settings.memory == "block"
    if settings.explain == "off" and not is_gate and settings.counts != "block":
        return Explained(tuple(cases))
    groups = defaultdict(list)
    for case in cases:
        if case.name in results and case.head_seconds and (case.origin != "import" or case.verdict in FLAGGED):
            groups[results[case.name].steady.threads, results[case.name].steady.device].append(case)
    stage = _Stage(results, pool, settings, over)
    for (threads, device), group in groups.items():
        stage.run(group, threads, one_lane=device != "cpu")
    checked = sum(case.origin != "import" or name in stage.missed for name, case in stage.finished.items())
    texts = (
        f"{_CHECK_WORDS[check]} not checked for {count} of {checked} cases: {why.rstrip('.')}."
        for (check, why), count in Counter(stage.missed.values()).most_common(MAX_NOTICES)
    )
    # If the settings make memory growth block the change, a run that could not check memory must not pass.
    notices = tuple(Notice(Topic.CHECKS, text, is_problem=is_gate) for text in texts)
    return Explained(tuple(stage.finished.get(case.name, case) for case in cases), notices)


class _Stage:
    def __init__(
        self, results: Mapping[str, CaseResult], pool: WorkerPool, settings: Settings, over: Callable[[], bool]
    ) -> None:
        self._results, self._pool, self._settings, self._over = results, pool, settings, over
        self._summaries: dict[tuple[str, Side], CallSummary] = {}
        self._line_picker = functools.cache(_line_picker)  # Cases share a picker, so each file is diffed once.
        self.finished: dict[str, Case] = {}
        # The check that could not be made and the reason, keyed by case name.
        self.missed: dict[str, tuple[Check, str]] = {}

    def run(self, cases: list[Case], threads: int, one_lane: bool) -> None:
        # The lanes share this queue. Regressions come first, in case the time budget runs out.
        queue = iter(sorted(cases, key=lambda case: case.verdict is not Verdict.REGRESSION))

        def summarize(side: Side, cores: Cores) -> None:
            with Prober(self._pool, cores, threads, self._over) as prober:
                for case in cases:
                    if case.origin != "import" and (side is Side.HEAD or case.verdict in COMPARED):
                        self._summarize(prober, case, side)

        def follow_up(_: int, cores: Cores) -> None:
            new_prober = functools.partial(Prober, self._pool, cores, threads, self._over)
            with new_prober() as prober:
                for case in queue:
                    try:
                        self.finished[case.name] = self._follow_up(prober, case, new_prober)
                    except Exception as error:  # A failure here must not lose the verdicts, which are already decided.
                        self.finished[case.name], self.missed[case.name] = case, (Check.BOTH, repr(error))

        self._pool.map(summarize, Side, threads, one_lane=one_lane)
        self._pool.map(follow_up, range(self._pool.lanes), threads, one_lane=one_lane)

    def _summarize(self, prober: Prober, case: Case, side: Side) -> None:
        task = self._results[case.name].steady
        traces = self._results[case.name].traces
        with self._checking(case, Check.MEMORY):
            trace = traces[side] if traces and traces[side].work else prober.run(TakeTrace(frozenset()), task, side)
            self._summaries[case.name, side] = checks.summarize(trace)
            return
        # We get here only if the probe above failed. The results can still be compared, since that needs no profiler.
        with self._checking(case, Check.BOTH):
            self._summaries[case.name, side] = CallSummary(prober.run(TakeChecksums(), task, side))

    @contextlib.contextmanager
    def _checking(self, case: Case, check: Check) -> Iterator[None]:
        """If a probe fails in the block, record the check as missed and go on."""
        try:
            yield
        except ProbeError as error:
            earlier, _ = self.missed.get(case.name, (check, ""))
            self.missed[case.name] = earlier | check, str(error)

    def _follow_up(self, prober: Prober, case: Case, new_prober: Callable[[Runtime], Prober]) -> Case:
        result = self._results[case.name]
        task = result.steady
        base, head = (self._summaries.get((case.name, side)) for side in Side)
        if head and head.peak is not None:
            case = replace(case, memory=Memory(base.peak if base else None, head.peak))
            if base and base.peak is not None:
                with self._checking(case, Check.MEMORY):
                    case = checks.confirm_growth(prober, case, task, Sides(base.peak, head.peak), self._settings)
        # If each side ran its own version of the benchmark, the inputs may differ, so the results cannot be compared.
        if base and head and base.checksums != head.checksums and case.definition != "each":
            with self._checking(case, Check.RESULTS):
                case = checks.compare_results(prober, case, task, base.checksums, self._pool.scratch.folder)
        if case.verdict not in COMPARED:
            return case
        lines = self._line_picker(Sides.of(lambda side: task.targets[side].tree))
        if result.traces:
            case = with_counts(case, result.traces, lines, self._settings)
            with self._checking(case, Check.MEMORY):
                case = checks.confirm_kept(prober, case, task, result.traces, lines.changes, self._settings)
        explainer = Explainer(case, result, lines, prober, new_prober)
        if case.kept:
            case = replace(case, kept=replace(case.kept, source=explainer.keeping_line()))
        return replace(case, explanation=explainer.explanation()) if case.verdict in FLAGGED or case.peak_grew else case


def _line_picker(trees: Sides[Tree]) -> LinePicker:
    snapshots, suites = trees.map(lambda tree: tree.snapshot), (suite.extent for suite in trees.head.suites)
    return LinePicker(snapshots.map(lambda snapshot: snapshot.path), suites, lambda: changed_files(*snapshots))
