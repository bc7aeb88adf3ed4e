"""What stored baselines add to `bot compare`: a base to compare with, and the history of flagged cases."""

import contextlib
import dataclasses

from msgspec.structs import replace

from bot.compare import compare
from bot.errors import UserError
from bot.history.conditions import main_condition, plain_condition
from bot.history.format import ratio
from bot.history.history import History, latest
from bot.history.pairing import settings_at
from bot.history.store import Store
from bot.history.stored_times import judge_by_stored_times
from bot.model.notices import Topic, note
from bot.model.report import FLAGGED, Report
from bot.progress import Progress
from bot.render.rows import HISTORY_LENGTH
from bot.request import Request


def compare_with_history(request: Request, progress: Progress, *, baseline: bool) -> Report:
    """Run `compare`, and add the history of flagged cases. With `baseline`, base is the stored baseline."""
    if baseline:
        history = _baseline_for(request)
        return _with_histories(_compare_with_baseline(history, request, progress), history)
    report = compare(request, progress)
    if report.having(*FLAGGED):
        with contextlib.suppress(UserError, OSError):  # A damaged store must not prevent a verdict.
            store = Store.seen_from(request.repository, report.base.commit)
            if key := latest(store, report.base.commit):
                return _with_histories(report, History(store, key, HISTORY_LENGTH))
    return report


def _baseline_for(request: Request) -> History:
    repository = request.repository
    try:
        base = repository.revisions(request.base, request.head)[0].commit
    except UserError:
        if request.base:
            raise
        # A shallow clone may lack the default branch, which is needed to find base. Use HEAD instead.
        base = repository.commit("HEAD")
    # Prefer base's baseline. If it has none yet, fall back to one that the change adds.
    sources = (Store.seen_from(repository, base), base), (Store.open(repository), base if request.base else "HEAD")
    for store, commit in sources:
        if key := latest(store, commit):
            return History(store, key)
    raise UserError(
        f"There is no baseline at or before {base[:7]}. Run `bot baseline refresh`, or fetch the data branch."
    )


def _compare_with_baseline(history: History, request: Request, progress: Progress) -> Report:
    repository, commit = request.repository, history.last.commit
    if request.base and ".." in request.base:
        request = dataclasses.replace(request, head=repository.revisions(request.base, request.head)[1].commit)
    if repository.has(commit):
        report = compare(dataclasses.replace(request, base=commit), progress)
        measured_again = note(Topic.BASELINE, f"Base is the baseline {commit[:7]}, measured again in this run.")
        return replace(report, base=replace(report.base, label="baseline")).with_notices(measured_again)
    head = repository.commit(request.head or "HEAD")
    # Use the baseline's threshold, because head could raise its own threshold to hide a regression.
    overrides = {"threshold": history.last.threshold / 100, **request.overrides}
    flags = {"threshold": f"{history.last.threshold:f}%", **request.flags}
    request = dataclasses.replace(request, base=head, every_case=True, overrides=overrides, flags=flags)
    return judge_by_stored_times(compare(request, progress), history, settings_at(request, head).threads)


def _with_histories(report: Report, history: History) -> Report:
    """Add the history of each flagged case.

    Stored totals cover only the main condition, so a case flagged under a further condition gets no history.
    """
    flagged = {
        case.name: case.renamed_from or case.name
        for case in report.having(*FLAGGED)
        if plain_condition(case.condition) is main_condition(case)
    }
    totals = {
        name: tuple(ratio(point.row.since_first) for point in history.points(stored, HISTORY_LENGTH))
        for name, stored in flagged.items()
    }
    return replace(report, cases=tuple(replace(case, history=totals.get(case.name, ())) for case in report.cases))
