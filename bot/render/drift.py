"""The default branch's drift, for the terminal, for the job summary and as a page."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from bot.model.drift import Contribution, DriftSummary, Trend
from bot.model.report import Condition, Status
from bot.render import conditions, wording
from bot.render.escape import code, plain, prose, shell_word
from bot.render.html import TONES, render_page

# List at most this many benchmarks that drifted. A longer list would bury the worst, and might not fit a job summary.
MOST_DRIFTS = 50
_LIGHTS = {Status.PASSED: "🟢", Status.BLOCKED: "🔴", Status.INCOMPLETE: "🟡"}
_ACCEPT = "git pull && bot baseline accept && bot baseline push"


def headline(summary: DriftSummary) -> str:
    slower = sum(case.blocks for case in summary.cases)
    faster = sum(case.drifted for case in summary.cases) - slower
    among = wording.count(len(summary.cases), "benchmark")
    if found := " and ".join(f"{count:,} {way}" for count, way in ((slower, "slower"), (faster, "faster")) if count):
        return f"Drift at {summary.commit[:7]}: {found} of {among}"
    if summary.problems:
        return f"Could not check {summary.commit[:7]} fully for drift"
    if summary.baselines == 1:
        return f"First baseline at {summary.commit[:7]}, with {among}"
    return f"No drift past {wording.percent(summary.threshold)} in {among} at {summary.commit[:7]}"


def drift_lines(summary: DriftSummary) -> Iterator[str]:
    yield headline(summary)
    drifted = [case for case in summary.cases if case.drifted]
    for case in drifted[:MOST_DRIFTS]:
        name = ", ".join([plain(case.name), *_labels(case)])
        yield f"  {name}  {_drift(case)} since {case.anchor[:7]}  {_drift_sparkline(case)}".rstrip()
        for merge in case.contributors:
            yield f"    {_signed(merge.ratio):>7}  {merge.commit[:7]}  {plain(merge.subject)}"
    if len(drifted) > MOST_DRIFTS:
        yield f"  and {len(drifted) - MOST_DRIFTS:,} more"
    yield from (plain(f"Problem: {problem}") for problem in summary.problems)
    yield from (plain(f"Note: {note}") for note in summary.notes)
    if drifted:
        yield f"Find the commit: {plain(_bisect_command(summary))}"
    if summary.status is Status.BLOCKED:
        yield f"Accept the drift and move the anchor: {_ACCEPT}"


def history_lines(summary: DriftSummary) -> Iterator[str]:
    yield _span(summary)
    yield ""
    header = "Benchmark", "Time", "Since first", "Since anchor", "History"
    yield from _table([header, *map(_history_row, summary.cases)])
    yield ""
    yield from drift_lines(summary)


def markdown(summary: DriftSummary) -> str:
    blocks = [f"### {_LIGHTS[summary.status]} {headline(summary)}", *map(prose, summary.problems)]
    if drifted := [case for case in summary.cases if case.drifted]:
        rows = ["| Benchmark | Drift | Since | History | Merges that contributed most |", "|---|--:|---|---|---|"]
        for case in drifted[:MOST_DRIFTS]:
            merges = "<br>".join(map(_merge_line, case.contributors))
            name = "<br>".join([code(case.name), *_labels(case)])
            cells = name, f"**{_drift(case)}**", case.anchor[:7], _drift_sparkline(case), merges
            rows.append(f"| {' | '.join(cells)} |")
        blocks.append("\n".join(rows))
        if len(drifted) > MOST_DRIFTS:
            blocks.append(f"And {len(drifted) - MOST_DRIFTS:,} more, which `bot baseline show` lists.")
        blocks.append(f"Find the commit: {code(_bisect_command(summary))}")
    if summary.status is Status.BLOCKED:
        blocks.append(f"Accept the drift and move the anchor: `{_ACCEPT}`")
    return "\n\n".join([*blocks, *map(prose, summary.notes)]) + "\n"


def history_page(summary: DriftSummary) -> str:
    trends = [
        {
            "name": case.name,
            "drift": f"{_drift(case)} since {case.anchor[:7]}" if case.drifted else "",
            "colour": "regression" if case.blocks else "speedup",
            "remarks": "; ".join(filter(None, (wording.time(case.seconds), *_marks(case)))),
            "merges": [f"{_signed(merge.ratio)} {merge.commit[:7]} {merge.subject}" for merge in case.contributors],
        }
        for case in summary.cases
    ]
    histories = [
        {"ratios": [step.drift for step in case.history], "commits": [step.commit[:7] for step in case.history]}
        for case in summary.cases
    ]
    return render_page(
        "history.html.j2",
        ("elements", "plots", "history"),
        {"threshold": summary.threshold, "histories": histories},
        headline=headline(summary),
        tone=TONES[summary.status],
        span=_span(summary),
        summary=summary,
        bisect=_bisect_command(summary) if any(case.drifted for case in summary.cases) else "",
        trends=trends,
    )


def _span(summary: DriftSummary) -> str:
    return f"{wording.count(summary.baselines, 'baseline')}, from {summary.oldest[:7]} to {summary.commit[:7]}"


def _merge_line(merge: Contribution) -> str:
    return f"{_signed(merge.ratio)} {merge.commit[:7]} {code(merge.subject)}"


def _drift(case: Trend) -> str:
    return " ".join(wording.change(case.since_anchor, case.interval)).strip()


def _signed(ratio: float) -> str:
    return wording.signed_change(ratio, None)[0]


def _sparkline(case: Trend) -> str:
    return wording.sparkline([step.drift for step in case.history])


def _drift_sparkline(case: Trend) -> str:
    """The sparkline, or nothing for a drift under a further condition, which the stored totals do not include."""
    return _sparkline(case) if not case.measurement or case.condition is Condition.AFTER_CALLS else ""


def _labels(case: Trend) -> list[str]:
    return [conditions.label(case.measurement)] if case.measurement else []


def _marks(case: Trend) -> list[str]:
    marks = [f"since anchor: {label}" for label in _labels(case)]
    marks += [f"renamed from {plain(step.renamed_from)}" for step in case.history if step.renamed_from][-1:]
    marks += [f"edited at {step.commit[:7]}" for step in case.history if step.edited][-1:]
    return marks if case.seconds else [*marks, "not measured"]


def _history_row(case: Trend) -> tuple[str, ...]:
    history = f"{_sparkline(case)}  {'; '.join(_marks(case))}"
    return plain(case.name), wording.time(case.seconds), _signed(case.drift), _signed(case.since_anchor), history


def _bisect_command(summary: DriftSummary) -> str:
    worst = summary.cases[0]
    return f"bot bisect {worst.anchor[:7]} {summary.commit[:7]} -k {shell_word(worst.name)}"


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Align names left and numbers right. No line is wrapped, so that a name can be copied whole for -k."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for name, *numbers, rest in rows:
        cells = (number.rjust(width) for number, width in zip(numbers, widths[1:], strict=False))
        yield "  ".join(["", name + " " * (widths[0] - cell_len(name)), *cells, rest]).rstrip()
