"""Compares each commit of a range with its parent. A scan that is stopped goes on from there when it is run again."""

import contextlib

from msgspec.structs import replace

from bot.errors import UserError
from bot.history.history import subject
from bot.history.pairing import between
from bot.model import gate
from bot.model.report import FLAGGED, Status
from bot.model.scan import Scan, ScannedCommit
from bot.project.cached_notes import CachedNotes
from bot.project.git import Repository, git
from bot.request import Measure, Request


def scan(request: Request, revisions: str, measure: Measure) -> Scan:
    """Ctrl-C ends the scan, and returns the commits that are done."""
    commits, saved = _commits_in(request.repository, revisions), _saved_progress(request)
    done = saved.notes
    with contextlib.suppress(KeyboardInterrupt):
        for number, commit in enumerate(commits, 1):
            if commit not in done:
                done[commit] = _compare(request, commit, f"{number} of {len(commits)}, {commit[:7]}", measure)
                saved.save()
        # The next scan measures again, as the environment may have changed by then.
        saved.notes = {commit: result for commit, result in done.items() if commit not in commits}
        saved.save()
    return Scan(total=len(commits), commits=tuple(done[commit] for commit in commits if commit in done))


def _commits_in(repository: Repository, revisions: str) -> list[str]:
    """Newest first. A merge stands for its whole branch."""
    start, dots, end = revisions.partition("..")
    if not (start and dots) or end.startswith("."):
        raise UserError(f"Bad range {revisions!r}: expected OLD..NEW, such as v1.0..HEAD or HEAD~20..HEAD.")
    span = f"{repository.commit(start)}..{repository.commit(end or 'HEAD')}"
    if commits := git(repository.root, "rev-list", "--first-parent", "--min-parents=1", span).split():
        return commits
    raise UserError(f"The range {revisions} has no commits. Give the older revision first.")


def _compare(request: Request, commit: str, label: str, measure: Measure) -> ScannedCommit:
    result = ScannedCommit(commit, subject(request.repository, commit), Status.INCOMPLETE)
    try:
        report = measure(between(request, f"{commit}^", commit), label)
    except UserError as error:
        return replace(result, problem=str(error))
    changed = tuple(replace(case, samples=()) for case in report.cases if case.verdict in FLAGGED or gate.blocks(case))
    problem = next(iter(gate.obstacles(report)), None)
    return replace(
        result, status=gate.status(report), changed=changed, changed_code=report.changed_code, problem=problem
    )


def _saved_progress(request: Request) -> CachedNotes[ScannedCommit]:
    project = str(request.repository.root / request.repository.project)
    key = [project, *request.arguments(), request.patterns, request.head_python]
    return CachedNotes("scans", key, dict[str, ScannedCommit])
