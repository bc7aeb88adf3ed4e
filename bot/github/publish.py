"""Puts a result where people see it: the job summary, the commit status and the comment."""

import math
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from bot.errors import UserError
from bot.github import commits, runner
from bot.github.acceptance import with_acceptances
from bot.github.api import Api, CommitStatus, ForbiddenError
from bot.github.check import MEASURING, NOT_MEASURED, CommitReport, StatusCheck, queued_pull
from bot.github.event import ActionsEvent, current_event
from bot.github.handover import Handover, MeasuringRuns
from bot.github.sticky import write_comment
from bot.github.style import CommentStyle
from bot.model import gate
from bot.model.notices import Topic, problem
from bot.model.report import Acceptance, Report, Status, Verdict
from bot.model.report_file import read_report
from bot.render.headline import headline
from bot.render.markdown import COMMENT_BYTES, SUMMARY_BYTES, CommentContext

_STATES = {Status.PASSED: "success", Status.BLOCKED: "failure", Status.INCOMPLETE: "error"}
_NO_NEWS = (Verdict.UNCHANGED, Verdict.INCONCLUSIVE)


def publish(name: str, file: Path | None, workflow: str | None, *, skipped: bool) -> Status:
    """Publish the report that the current event calls for, and return the job's exit status."""
    event, check = current_event(), StatusCheck(name)
    handed_over = event.payload.workflow_run or event.payload.issue
    if skipped and (file or handed_over):
        raise UserError("--skipped stands in place of a report, in the run that would have measured.")
    if handed_over:
        _publish_handed_over(event, check, workflow, file)
        return Status.PASSED
    if not (file or skipped):
        raise UserError("Name the report to publish: bot publish FILE.")
    return _publish_own(event, check, read_report(file) if file else None)


def set_pending(name: str) -> None:
    """Replace an earlier "not measured", which would let the change be merged while this run measures it."""
    event, check = current_event(), StatusCheck(name)
    api = Api(event)
    # Ignore the error from a read-only token. The later step that posts the verdict warns about it.
    with suppress(ForbiddenError):
        if not _superseded(api.statuses(event.head, check.context), event.link):
            api.set_status(event.head, check.context, CommitStatus("pending", MEASURING, event.link))


def conclude(name: str, file: Path) -> Status:
    """Write the job summary, and return the status that the report would have if every regression were accepted."""
    event, report = current_event(), read_report(file)
    context = CommentContext(name, pull_request=event.pull_number is not None, folder=commits.folder())
    _summarize(CommentStyle(event), context, report)
    if gate.status(report) is not Status.PASSED:
        runner.annotate("error", headline(report))
    accepted = tuple(replace(case, accepted=Acceptance("", math.inf)) for case in report.cases)
    return gate.status(replace(report, cases=accepted))


def _publish_own(event: ActionsEvent, check: StatusCheck, report: Report | None) -> Status:
    """Publish what this run measured. Without a report, the change is marked as not measured."""
    queued = queued_pull(group.head_ref) if (group := event.payload.merge_group) else None
    publisher = _Publisher(event, check, CommitReport(report, event.head, event.link, event.pull_number, queued))
    try:
        publisher.post(unless_superseded=True)
    except ForbiddenError as refusal:
        advice = "A read-only token, such as a fork's, leaves that to a follow-up workflow."
        runner.annotate("warning", f"{refusal} {advice}")
        return _status(publisher.report)  # No commit status could be set, so the exit status reports the verdict.
    return Status.PASSED


def _publish_handed_over(event: ActionsEvent, check: StatusCheck, workflow: str | None, file: Path | None) -> None:
    """Publish what another run measured, after that run started or ended, or after someone commented.

    The runs are listed again after posting, because a job with a newer result may have posted in between.
    """
    api = Api(event)
    handover = Handover(api, check, workflow, file)
    run, issue = event.payload.workflow_run, event.payload.issue
    posted: list[MeasuringRuns] = []
    while (groups := handover.after_run(run) if run else handover.after_comment(issue) if issue else []) != posted:
        for group in groups:
            if (newest := group.runs[0]).ended:
                _Publisher(event, check, handover.result(group)).post()
            else:
                api.set_status(newest.head_sha, check.context, CommitStatus("pending", MEASURING, newest.html_url))
        posted = groups


class _Publisher:
    def __init__(self, event: ActionsEvent, check: StatusCheck, target: CommitReport) -> None:
        self._event, self._check, self._target = event, check, target
        self._style = CommentStyle(event)
        self._context = CommentContext(check.name, target.link, target.number is not None, commits.folder())
        # Clear any acceptances in the report, because the measured code could have forged them.
        self.report = target.report and with_acceptances(target.report, (), lambda _: False)
        if self.report and (shard := self.report.shard) and shard.count > 1:
            alone = f"This is only shard {shard.index}/{shard.count}. Merge them all with `bot report` first."
            self.report = self.report.with_notices(problem(Topic.SHARDS, alone))

    def post(self, *, unless_superseded: bool = False) -> None:
        try:
            api = Api(self._event)
            if self.report and _can_be_accepted(self.report) and (number := self._target.number or self._target.queued):
                self.report = with_acceptances(self.report, api.comments(number), api.can_write)
        finally:
            _summarize(self._style, self._context, self.report)
        sha, link, context = self._target.sha, self._target.link, self._check.context
        earlier = api.statuses(sha, context)
        if unless_superseded and _superseded(earlier, link):
            runner.log("Nothing to post: a later run of this commit took over.")
            return
        verdicts = (status for status in earlier if status.state != "pending" and status.description != NOT_MEASURED)
        if self.report is None and (kept := next(verdicts, None)):
            # This run skipped the change, but an earlier run gave this commit a verdict. Keep that verdict, or anyone
            # could turn a failed check green by removing the label that turns measuring on.
            runner.log("This commit keeps the result that it has.")
            if kept != earlier[0]:
                api.set_status(sha, context, kept)
            return
        try:
            api.set_status(sha, context, CommitStatus(_STATES[_status(self.report)], _description(self.report), link))
        except UserError:
            with suppress(UserError):  # A token that may not set a status may still be allowed to comment.
                self._comment(api)
            raise
        self._comment(api)

    def _comment(self, api: Api) -> None:
        if (number := self._target.number) is not None:
            report, settings = self.report, self._style.settings
            markdown = self._style.render(report, self._context, COMMENT_BYTES)
            create = report is not None and (settings.comment == "always" or _has_news(report))
            write_comment(api, self._check, number, self._target.sha, markdown, settings.comment_author, create=create)


def _summarize(style: CommentStyle, context: CommentContext, report: Report | None) -> None:
    runner.add_summary(style.render(report, context, SUMMARY_BYTES))
    runner.set_outputs(verdict=gate.status(report).name.lower() if report else "skipped")
    runner.log(_description(report))


def _superseded(statuses: list[CommitStatus], link: str) -> bool:
    """Whether a later run than the run at `link` has set a status.

    Run ids are read from the status links, because listing the runs would need another permission.
    """
    runs_url, _, own_id = link.rpartition("/")
    run_ids = (status.link.removeprefix(f"{runs_url}/") for status in statuses)
    return own_id.isdecimal() and any(run_id.isdecimal() and int(run_id) > int(own_id) for run_id in run_ids)


def _status(report: Report | None) -> Status:
    return gate.status(report) if report else Status.PASSED


def _description(report: Report | None) -> str:
    return headline(report) if report else NOT_MEASURED


def _can_be_accepted(report: Report) -> bool:
    return any(gate.too_slow(case) or case.memory_blocks or case.counts_block for case in report.cases)


def _has_news(report: Report) -> bool:
    return gate.status(report) is not Status.PASSED or any(
        case.dropped
        or case.is_news
        or (case.edit and case.edit.verdict not in _NO_NEWS)
        or not (case.verdict in _NO_NEWS or case.same_on_base)
        for case in report.cases
    )
