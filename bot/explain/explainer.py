"""Explains one case by profiling it under the condition that decided its verdict."""

import contextlib
import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from bot.conditions.comparison import CaseResult
from bot.explain import causes, first_call, runtime_causes
from bot.explain.diff import table
from bot.explain.lines import LinePicker
from bot.measure.prober import ProbeError, Prober
from bot.model.report import FLAGGED, Case, Cause, Condition, Explanation, Reason, Source, Verdict
from bot.model.sides import Side, Sides
from bot.runner.launchers import Runtime
from bot.worker.protocol.probes import Line, ListSetUpLines, Profile, SampleFirstCall, TakeProfile

# How long to profile a case, as (target seconds, maximum calls), keyed by the statistic that judged it. A case judged
# by its mean needs many calls, so that the profile includes the rare slow ones.
PROFILE_LENGTHS = {"median": (2e-3, 15), "mean": (1.0, 150)}
MIN_CALLS = 3  # The smallest number of calls whose median ignores an outlier.
LONG_CALL = 0.1  # Seconds. A call that takes this long is steady enough to be profiled once.
RETRY_FACTOR = 4  # If the profiles show no cause, they are taken again with this many times the calls.

_FIRST_CALLS = (Condition.IMPORT, Condition.FIRST_CALL, Condition.FRESH_OBJECT)
# Matches a line of Python that stores a value in a container, an attribute or a running total.
_STORES = r"\.(append|extend|add|insert|update|setdefault|put)\w*\(|\+=|[.\[][^=(]*=(?!=)"


class Explainer:
    def __init__(
        self, case: Case, result: CaseResult, lines: LinePicker, prober: Prober, new_prober: Callable[[Runtime], Prober]
    ) -> None:
        self._case, self._result, self._lines = case, result, lines
        self._prober, self._new_prober = prober, new_prober
        self._seconds = Sides(case.base_seconds or 0, case.head_seconds or 0)
        self._slow = Side.BASE if case.verdict is Verdict.SPEEDUP else Side.HEAD
        self._lines_run = tuple(result.traces.head.lines_run if result.traces else ())
        self._set_up: tuple[Line, ...] | None = None

    def explanation(self) -> Explanation:
        """Explain the change in time or, if the time did not change, the growth in peak memory."""
        flagged = self._case.verdict in FLAGGED
        try:
            found = self._of_first_call() if flagged and self._case.condition in _FIRST_CALLS else self._of_calls()
        except ProbeError as error:
            found = Explanation(problem=str(error))
        named = self._with_traces(found.causes) if flagged else found.causes
        # Profiles are taken under the steady condition, so they may miss a cause that appears only under another. If
        # they found no cause, point to a changed line instead.
        if not (named or found.problem) and flagged and self._case.condition is not Condition.STEADY:
            source = self._lines.changed([self._lines_run, self._lines_skipped()]) or self._set_up_line()
            named = (Cause(Reason.EDIT, source=source),) if source else ()
        return replace(found, causes=tuple(map(self._located, named)))

    def keeping_line(self) -> Source | None:
        """Return the changed line that is most likely to retain memory."""
        lines = [self._lines_run, self._lines_skipped()]
        return self._lines.matching(lines, _STORES) or self._lines.changed(lines) or self._set_up_line()

    def _with_traces(self, profiled: Sequence[Cause]) -> tuple[Cause, ...]:
        if not (traces := self._result.traces) or self._case.condition in _FIRST_CALLS:
            return tuple(profiled)
        parallelism = tuple(runtime_causes.of_parallelism(traces, self._slow, self._result.task.threads, self._lines))
        collections = tuple(runtime_causes.of_collections(traces, self._slow, self._lines))
        if parallelism:  # Profiles cover only the main thread, so they mistake work moved between threads for new work.
            return parallelism + collections
        # Any large new work also triggers garbage collections. So if an operator is to blame, list it before them.
        by_operators = profiled and profiled[0].reason is not Reason.PYTHON
        return (*profiled, *collections) if by_operators else (*collections, *profiled)

    def _of_first_call(self) -> Explanation:
        traces, task = self._result.traces, self._result.task
        if self._case.condition is Condition.FIRST_CALL and traces and traces.base.graphs != traces.head.graphs:
            return Explanation((Cause(Reason.GRAPHS),))
        with self._new_prober(task.runtime) as prober:
            calls = Sides.of(lambda side: prober.run(SampleFirstCall(), task, side))
        named = first_call.of_first_call(calls, self._slow, self._lines)
        sampled = calls.map(lambda call: first_call.seconds_of(call.times))
        return Explanation(causes.scaled_to_call(named, sampled, self._seconds))

    def _of_calls(self) -> Explanation:
        profiles = self._profiles(1)
        named = self._causes(profiles)
        if not named and self._case.verdict in FLAGGED and self._case.condition is Condition.STEADY:
            profiles = self._profiles(RETRY_FACTOR)
            named = self._causes(profiles)
        named = causes.scaled_to_call(named, profiles.map(lambda profile: profile.seconds), self._seconds)
        return Explanation(named, *table(profiles, self._lines), outside=(profiles.base.outside, profiles.head.outside))

    def _profiles(self, effort: int) -> Sides[Profile]:
        case, longest = self._case, max(self._seconds)
        seconds, max_calls = PROFILE_LENGTHS[case.statistic]
        calls = effort * min(max_calls, max(MIN_CALLS if longest < LONG_CALL else 1, int(seconds / longest)))
        skipped = self._result.measurement.after_calls if case.condition is Condition.AFTER_CALLS else 0
        probe = TakeProfile(calls, case.statistic == "mean", skipped, case.condition is Condition.NEW_INPUTS)
        return Sides.of(lambda side: self._prober.run(probe, self._result.steady, side))

    def _causes(self, profiles: Sides[Profile]) -> tuple[Cause, ...]:
        case, lines = self._case, self._lines
        if case.verdict not in FLAGGED:
            assert case.memory
            return causes.of_memory(profiles, case.memory.head - (case.memory.base or 0), lines)
        if case.condition is Condition.DEFAULT_ALLOCATOR:
            return causes.of_allocation(profiles, self._slow, lines) or causes.of_exchange(profiles, lines)
        if case.condition is Condition.ALL_CORES:
            return causes.of_exchange(profiles, lines)
        return causes.of_time(profiles, self._seconds.head - self._seconds.base, lines)

    def _located(self, cause: Cause) -> Cause:
        """Try to point a cause at a changed line.

        That line may be in the set-up, which can decide what the call does.
        """
        by_import = self._case.condition is Condition.IMPORT or cause.reason is Reason.THREADS
        if by_import or (cause.source and cause.source.changed):
            return cause
        # Point only to a line that mentions "thread" or "start". Any other changed line could be unrelated, because an
        # import may have started the thread.
        if cause.reason is Reason.BACKGROUND:
            return replace(cause, source=self._lines.matching([self._lines_run, self._set_up_lines()], "thread|start"))
        # Look for a set-up line that mentions the operator. A module's name often matches its operator's: `nn.Mish()`
        # runs `aten::mish`.
        names = re.findall(r"::_*([a-z]{3,})", f"{cause.subject} {cause.head} {cause.base}")
        source = self._lines.matching([self._set_up_lines()], "|".join(names)) if names else None
        if edited := self._lines.changed([self._lines_run]):
            return replace(cause, source=source or cause.source or edited)
        return replace(cause, source=source or self._set_up_line() or cause.source)

    def _lines_skipped(self) -> tuple[Line, ...]:
        return tuple(self._result.traces.head.lines_skipped if self._result.traces else ())

    def _set_up_line(self) -> Source | None:
        return self._lines.changed([self._set_up_lines()])

    def _set_up_lines(self) -> tuple[Line, ...]:
        if self._set_up is None:
            self._set_up, traces, task = (), self._result.traces, self._result.steady
            # Skip a case that uses torch.compile, which would try to compile our code that records the lines.
            if traces and not traces.head.graphs and (files := self._lines.changed_files()):
                with contextlib.suppress(ProbeError):
                    self._set_up = tuple(self._prober.run(ListSetUpLines(files), task, Side.HEAD))
        return self._set_up
