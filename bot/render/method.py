"""The sentences under "How this was measured"."""

from collections.abc import Iterator

from bot.model.report import Condition, Environment, Report, Revision
from bot.render import wording


def method_lines(report: Report) -> tuple[str, ...]:
    pairs = [case.pairs for case in report.cases if case.pairs]
    if not pairs:
        return ()
    method = report.method
    span = " to ".join(f"{number:,}" for number in sorted({min(pairs), max(pairs)}))
    machines = [_machine(side.environment) for side in (report.base, report.head)]
    if machines[0] != machines[1]:
        machines = [f"{side} ran on {machine}" for side, machine in zip(("Base", "Head"), machines, strict=True)]
    return (
        f"Base is {_revision(report.base)} and head is {_revision(report.head)}",
        f"Each benchmark ran in {span} pairs of fresh processes that took turns; "
        f"the whole run took {wording.time(report.seconds)}",
        f"A change counts from {wording.percent(method.threshold)}; "
        f"the range after it is a {wording.percent(method.interval_level)} interval",
        f"The test allows a false alarm in {wording.percent(method.false_alarm_rate)} of runs, and calls at most "
        f"{wording.percent(method.false_pass_rate)} of changes as large as the threshold unchanged",
        *_default_allocator(report),
        *filter(None, dict.fromkeys(machines)),
    )


def _default_allocator(report: Report) -> Iterator[str]:
    """A row mentions this timing only if it tells another story, so say here that it was made."""
    timings = (entry for case in report.cases for entry in case.conditions if entry.ratio)
    if number := sum(entry.condition is Condition.DEFAULT_ALLOCATOR for entry in timings):
        yield f"{wording.count(number, 'benchmark')} also ran with the default allocator, which most programs use"


def _revision(side: Revision) -> str:
    return f"the working tree on {wording.commit(side.commit)}" if side.dirty else wording.commit(side.commit)


def _machine(environment: Environment) -> str:
    parts = (
        environment.processor,
        environment.system,
        environment.python and f"Python {environment.python}",
        environment.torch and f"torch {environment.torch}",
        environment.allocator and f"allocator: {environment.allocator}",
    )
    return ", ".join(filter(None, parts))
