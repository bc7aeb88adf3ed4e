"""The report as an HTML page. Its script inserts the report's strings only as text nodes."""

from statistics import median
from typing import Any

import msgspec

from bot.model import gate
from bot.model.report import (
    FLAGGED,
    Case,
    Condition,
    Counts,
    Explanation,
    GpuCounts,
    Measurement,
    Obstacle,
    Operator,
    Report,
    Timings,
    Usage,
    Verdict,
)
from bot.render import conditions, why, wording
from bot.render.commands import compare_command, selector
from bot.render.curves import curves
from bot.render.diff import annotated_diff
from bot.render.findings import findings, scope
from bot.render.html import render_page
from bot.render.rows import row_of, worst_first
from bot.render.view import view


def page(report: Report) -> str:
    shown, groups, files = view(report), findings(report), annotated_diff(report)
    group_of = {name: index for index, finding in enumerate(groups) for name in finding.cases}
    plotted, curves_of = curves(report.cases)
    cases = sorted(worst_first(report.cases), key=_rank)
    data = {
        "threshold": report.method.threshold,
        "command": compare_command(report),
        "findings": [scope(finding) for finding in groups],
        "curves": plotted,
        "cases": [
            _case(case) | {"finding": group_of.get(case.name), "curves": curves_of.get(case.name, [])} for case in cases
        ],
    }
    return render_page(
        "page.html.j2",
        ("elements", "plots", "overview", "detail", "table"),
        data,
        headline=f"{shown.outcome}: {shown.headline}",
        tone=shown.tone,
        view=shown,
        has_cases=bool(cases),
        unmeasured=report.unmeasured,
        level=wording.percent(report.method.interval_level),
        files=files,
        anchors={
            f"{file.name}:{line.number}": line.anchor
            for file in files
            for hunk in file.hunks
            for line in hunk
            if line.anchor
        },
    )


def _rank(case: Case) -> tuple[bool, ...]:
    is_news = gate.blocks(case) or case.is_news
    return not is_news, not is_news and case.verdict is Verdict.UNCHANGED, case.untouched


def _case(case: Case) -> dict[str, Any]:
    def seconds(timings: Timings) -> float:
        nanoseconds = timings.mean if case.statistic == "mean" or not timings.blocks else median(timings.blocks)
        return float(f"{nanoseconds / 1e9:.5g}")

    explanation, memory = case.explanation, case.memory
    peaks = (memory.base, memory.head) if memory else (None, None)
    edit = case.edit and " ".join(wording.signed_change(case.edit.ratio, case.edit.interval)).strip()
    row = row_of(case)
    return msgspec.structs.asdict(row) | {
        "emphasised": row.emphasised,
        "ratio": None if case.verdict is Verdict.UNCHANGED and not case.interval else case.ratio,
        "range": case.interval,
        "seconds": [case.base_seconds, case.head_seconds],
        "peak": peaks[1],
        "peaks": ["" if peak is None else wording.size(peak) for peak in peaks],
        "grew": case.memory_grew,
        "kept": case.kept and why.keeps(case.kept),
        "conditions": [_condition(measurement, case) for measurement in case.conditions],
        "counts": case.counts and _counts(case.counts),
        "random": case.random,
        "edit": edit,
        "causes": why.causes(case),
        "pairs": [[seconds(pair.base), seconds(pair.head)] for pair in case.samples],
        "history": case.history,
        "operators": _operators(explanation) if explanation else [],
        "selector": selector(case),
        "test": case.derivation and case.derivation.test,
        "omitted": explanation.omitted if explanation else 0,
        "outside": explanation and explanation.outside and _base_to_head(*map(wording.time, explanation.outside)),
    }


def _condition(measurement: Measurement, case: Case) -> dict[str, Any]:
    describe = wording.change if measurement.verdict in FLAGGED else wording.signed_change
    return {
        "name": conditions.label(measurement) or ("import" if measurement.condition is Condition.IMPORT else "steady"),
        "decided": measurement.condition is case.condition,
        "times": [wording.time(measurement.base_seconds), wording.time(measurement.head_seconds)],
        "change": " ".join(describe(measurement.ratio, measurement.interval)).strip(),
        "verdict": "the machine was busy" if measurement.obstacle is Obstacle.BUSY_MACHINE else measurement.verdict,
        "threshold": f"{measurement.threshold:.0%}"
        if measurement.threshold >= 0.1
        else wording.percent(measurement.threshold),
        "pairs": f"{measurement.pairs:,}",
    }


def _counts(counts: GpuCounts) -> str:
    def cells(side: Counts) -> list[str]:
        return [f"{side.launches:,}", f"{side.synchronisations:,}", wording.size(side.bytes_moved), f"{side.flops:,}"]

    columns = zip(
        ("launches", "synchronisations", "moved", "FLOPs"), cells(counts.base), cells(counts.head), strict=True
    )
    return ", ".join(f"{name} {_base_to_head(base, head)}" for name, base, head in columns)


def _operators(explanation: Explanation) -> list[dict[str, Any]]:
    """The operator that the first cause names comes first, and has that cause's line."""
    operators = list(explanation.operators)
    cause = next(iter(explanation.causes), None)
    blamed = next((operator for operator in operators if cause and operator.name == cause.subject), None)
    if not (cause and blamed):
        return list(map(_operator, operators))
    operators.remove(blamed)
    first = _operator(msgspec.structs.replace(blamed, source=cause.source or blamed.source)) | {"blamed": True}
    return [first, *map(_operator, operators)]


def _operator(operator: Operator) -> dict[str, Any]:
    def cells(usage: Usage) -> list[str]:
        times = map(wording.time, (usage.seconds, usage.self_seconds))
        return [f"{usage.calls:.4g}", *times, f"{usage.flops:,.0f}", wording.size(usage.allocated)]

    sides = [cells(usage) for usage in (operator.base, operator.head) if usage]
    return {
        "name": operator.name,
        "inputs": operator.inputs,
        "side": "" if operator.base and operator.head else "added" if operator.head else "removed",
        "source": why.place(operator.source),
        "cells": [_base_to_head(*column) for column in zip(*sides, strict=True)],
    }


def _base_to_head(*texts: str) -> str:
    return " → ".join(dict.fromkeys(texts))
