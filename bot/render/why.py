"""Causes, memory and changed results in words. Names are separate words, so that Markdown can mark them as code."""

import re

from bot.model.report import FLAGGED, Case, Cause, Difference, GpuCounts, Kept, Reason, Source
from bot.render import wording
from bot.worker.protocol.probes import RETURNED

_NO_CAUSE_FOUND = "nothing in the profiles accounts for it"
# A frame of a traceback or a crash dump. Only the project's own files have relative paths.
_PROJECT_FRAME = re.compile(r'^ +File "([\w.][^":\n]{0,500})", line ([1-9][0-9]{0,8}),? in ', re.MULTILINE)

_PHRASES = {
    Reason.REPLACED: "{head} in place of {base}",
    Reason.LOOP: "{head} in place of {base}",
    Reason.CALLS: "{head} calls of {subject}, was {base}",
    Reason.DTYPE: "{subject} in {head}, was {base}",
    Reason.SHAPE: "{subject} on {head}, was {base}",
    Reason.LAYOUT: "{subject} gets {head} input, was {base}",
    Reason.ARGUMENT: "{subject} is passed {head}, was {base}",
    Reason.AUTOGRAD: "autograd records {head} operations, was {base}",
    Reason.KERNEL: "{subject} itself went {times}",
    Reason.GRAPH_BREAK: "graph breaks: {head}, was {base}, reason: {subject}",
    Reason.RECOMPILE: "recompiles: {head}, was {base}, reason: {subject}",
    Reason.SYNCHRONISATION: "waits for the GPU: {head}, was {base}, in {subject}",
    Reason.TRANSFER: "copies between devices: {head}, was {base}, in {subject}",
    Reason.PROCESSES: "worker processes: {head}, was {base}",
    Reason.COLLECTIONS: "garbage collections in a call: {head}, was {base}",
    Reason.GRAPHS: "the compiled graphs differ",
    Reason.EDIT: "runs changed code",
}


def why(case: Case, most: int = 2, places: bool = True) -> str:
    """The short explanation: the `most` largest causes, and any news about memory or counts."""
    parts = causes(case, places)[:most]
    if case.memory and case.memory.grew:
        parts.append(f"peak memory +{wording.size(case.memory.head - (case.memory.base or 0))}")
    if case.kept:
        parts.append(keeps(case.kept) + _at(case.kept.source if places else None))
    # If the time changed, the causes above already say which operators were added or removed.
    # In that case, mention the number of launches only if the counts fail the check.
    if case.counts and (counts := _counts(case.counts, case.counts_block or case.verdict not in FLAGGED)):
        parts.append(counts + _at(case.counts.source if places else None))
    return "; ".join(parts)


def _counts(counts: GpuCounts, with_launches: bool) -> str:
    base, head, parts = counts.base, counts.head, []
    if counts.new_synchronisations:
        number = wording.count(head.synchronisations - base.synchronisations, "new synchronisation")
        parts.append(f"{number} ({', '.join(counts.new_synchronisations)})")
    if counts.launches_moved and with_launches:
        parts.append(f"launches {wording.count(head.launches, 'operator')}, was {base.launches:,}")
    return " and ".join(parts)


def keeps(kept: Kept) -> str:
    return f"keeps {wording.size(kept.head)} a call" + (f", was {wording.size(kept.base)}" if kept.base else "")


def causes(case: Case, places: bool = True) -> list[str]:
    explanation = case.explanation
    if explanation is None:
        return []
    if explanation.problem and not explanation.causes:
        return [f"not profiled: {explanation.problem}"]
    if not explanation.causes and case.verdict in FLAGGED:
        return [_NO_CAUSE_FOUND]
    return [phrase(cause) + _at(cause.source if places else None) for cause in explanation.causes]


def phrase(cause: Cause) -> str:
    subject, base, head = cause.subject, cause.base, cause.head
    before, after = cause.seconds or (0, 0)
    times = f"from {wording.time(before)} to {wording.time(after)}"
    match cause.reason:
        case Reason.ADDED:
            return f"new {subject}" + (head and f" on {head}")
        case Reason.REMOVED:
            return f"dropped {subject}" + (base and f" on {base}")
        case Reason.INTERMEDIATE:
            return f"{'smaller' if after < before else 'larger'} intermediate: {subject} on {head}, was {base}"
        case Reason.DISPATCH:
            inside = f"runs {head}" + (base and f" in place of {base}") if head else f"no longer runs {base}"
            return f"{subject} {inside}"
        case Reason.PYTHON:
            where = f"in {subject}()" if subject else "outside the operators"
            return f"Python time {times}, {where}" + ((base or head) and f" calling {base or head}()")
        case Reason.FUNCTION:
            return f"{'module-level code' if subject == '<module>' else f'{subject}()'} went {times}"
    return _outside_operators(cause) or _PHRASES[cause.reason].format(
        subject=subject, base=base, head=head, times=times
    )


def _outside_operators(cause: Cause) -> str:
    subject, base, head = cause.subject, cause.base, cause.head
    match cause.reason:
        case Reason.ALLOCATION:
            return f"{subject} allocates {wording.size(_number(head))}, was {wording.size(_number(base))}"
        case Reason.THREADS:
            threads = wording.count(_number(head or base), "thread")
            return (
                f"sets torch to {threads}" + (base and f", was {base}")
                if head
                else f"no longer sets torch to {threads}"
            )
        case Reason.BACKGROUND:
            return f"{'new' if _number(head) > _number(base) else 'dropped'} background thread {subject}"
        case Reason.WORKERS:
            return f"{'now' if head else 'no longer'} hands work to other threads or processes"
        case Reason.IMPORT:
            return f"{'now' if head else 'no longer'} imports {subject}"
    return ""


def _number(text: str) -> int:
    """Parse a count, or return 0. A report may come from a pull request, so the text can be anything."""
    return int(text) if re.fullmatch("[0-9]{1,18}", text) else 0


def blamed_line(case: Case) -> Source | None:
    """The line at which the case failed, or that of its largest cause, its kept memory or its counts."""
    if case.newly_failed:
        frames = _PROJECT_FRAME.findall(case.output or "")
        # Python lists the innermost frame last after an exception, and first after a crash.
        innermost = -1 if "most recent call last" in (case.output or "") else 0
        return Source(frames[innermost][0], int(frames[innermost][1])) if frames else None
    causes = case.explanation.causes[:1] if case.explanation else ()
    return next((part.source for part in (*causes, case.kept, case.counts) if part and part.source), None)


def place(source: Source | None) -> str:
    return f"{source.file}:{source.line}" if source else ""


def _at(source: Source | None) -> str:
    return f", at {place(source)}" if source else ""


def result(difference: Difference | None) -> str:
    if difference is None:
        return ""
    part, base, head = difference.part, difference.base, difference.head
    # A part is either a path into the returned value, such as result[1], or the name of a gradient.
    part = f"Changed {part}" if part.startswith(RETURNED) else f"Changed result ({part})"
    if difference.aspect == "value":
        share = f"{difference.share * 100:.3g}%" if difference.share >= 0.001 else "under 0.1%"
        return f"{part}: {share} of values differ, at worst {head} where base has {base}"
    return f"{part}: {'now' if difference.aspect == 'structure' else difference.aspect} {head}, was {base}"
