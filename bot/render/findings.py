"""Groups the cases that changed for the same reason, and finds the parameters that they share."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache

from msgspec.structs import replace

from bot.model import gate
from bot.model.report import COMPARED, Case, Finding, Reason, Report, Verdict
from bot.model.report_file import encode_report

MIN_CASES = 3  # The fewest cases in a finding. A smaller group is quicker to read as separate rows.
# How many parameters to try when describing which cases a finding covers. The cost is quadratic in this number.
MAX_PARAMETERS = 10
# A finding's description lists at most this many values of one parameter. More would not help the reader.
MAX_VALUES = 4


def findings(report: Report) -> tuple[Finding, ...]:
    compared = report.having(*COMPARED)
    families: dict[str, list[Case]] = defaultdict(list)
    groups: dict[Hashable, list[Case]] = defaultdict(list)
    for case in compared:
        families[case.family].append(case)
        groups[_group_key(case)].append(case)
    describers = {name: _describer(cases) for name, cases in families.items()}

    def finding(members: list[Case]) -> Finding:
        family = members[0].family
        if family and all(case.family == family for case in members):
            return Finding(_largest_first(members), family, len(families[family]), describers[family](members))
        return Finding(_largest_first(members), "", len(compared))

    return tuple(finding(members) for key, members in groups.items() if key and len(members) >= MIN_CASES)


def report_json(report: Report) -> bytes:
    """The report as JSON, with its findings filled in for other programs to read."""
    return encode_report(replace(report, findings=findings(report)))


def _group_key(case: Case) -> Hashable:
    """Cases with equal keys form a finding. None means that the case belongs to no finding."""
    if not (case.is_news and case.explanation and case.explanation.causes):
        return None
    cause = case.explanation.causes[0]
    # For these reasons, `subject` is the slowest of several new operators.
    # Which one is slowest depends on the input shape, so grouping by it would split cases that have the same cause.
    subject = "" if cause.reason in (Reason.REPLACED, Reason.LOOP) else cause.subject
    # Group only cases of equal severity.
    # Otherwise a case that fails the check, or that returns a different result, could be hidden under a harmless one.
    severity = (
        case.verdict,
        gate.blocks(case),
        case.memory_blocks,
        case.kept is None,
        case.difference is None,
        case.counts_moved,
    )
    # With neither a line nor a subject, only the family suggests that two cases have the same cause.
    family = "" if cause.source or subject else case.family or case.name
    return cause.reason, subject, cause.source, family, severity


def _describer(cases: list[Case]) -> Callable[[Sequence[Case]], dict[str, tuple[str, ...]]]:
    """A function that says what sets some of a family's `cases` apart from the others."""
    # An inconclusive case may or may not have changed, so it is ignored when looking for shared parameters.
    decided = [case for case in cases if case.verdict is not Verdict.INCONCLUSIVE or case.explanation]

    @cache
    def counts_by(names: tuple[str, ...]) -> Counter[tuple[str | None, ...]]:
        return Counter(tuple(map(case.parameters.get, names)) for case in decided)

    def describe(members: Sequence[Case]) -> dict[str, tuple[str, ...]]:
        """The values of one or two parameters that select exactly `members`, if there are such values."""
        names = [name for name in members[0].parameters if all(name in case.parameters for case in members)]
        values = {name: tuple(dict.fromkeys(case.parameters[name] for case in members)) for name in names}
        few = [name for name in names if len(values[name]) <= MAX_VALUES][:MAX_PARAMETERS]
        for chosen in itertools.chain(*(itertools.combinations(few, count) for count in (1, 2))):
            rows = itertools.product(*(values[name] for name in chosen))
            if sum(counts_by(chosen)[row] for row in rows) == len(members) < len(decided):
                return {name: values[name] for name in chosen}
        return {}

    return describe


def _largest_first(cases: list[Case]) -> tuple[str, ...]:
    ordered = sorted(cases, key=lambda case: -max(case.ratio or 1, 1 / (case.ratio or 1)))
    return tuple(case.name for case in ordered)


def scope(finding: Finding) -> str:
    """Describe which cases a finding covers, such as "12 of 40 cases of cat, only dim=2"."""
    count = len(finding.cases)
    if not finding.family:
        return f"{count:,} benchmarks with this cause"
    cases = f"all {count:,} cases" if count == finding.among else f"{count:,} of {finding.among:,} cases"
    where = " and ".join(f"{name}={' or '.join(values)}" for name, values in finding.only.items())
    return f"{cases} of {finding.family}" + (where and f", only {where}")
