"""Takes a report over from the job that ran a pull request's code.

That job's artifact is untrusted data. Which pull request and commit it belongs to is learnt from GitHub alone.
"""

import re
import zipfile
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.errors import UserError
from bot.github import runner
from bot.github.api import Api, Artifact
from bot.github.check import REPORT_FILE, SKIPPED_FILE, Check, Result, could_not_compare, queued_pull
from bot.github.event import Issue, WorkflowRun
from bot.records import Report, read_report

MAX_BYTES = 128 << 20
MAX_CASES = 100_000


class Handover:
    def __init__(self, api: Api, check: Check, workflow: str | None, file: Path | None) -> None:
        """`workflow` is the path of the measuring workflow, and `file` its report if that is downloaded already."""
        self._api, self._check, self._workflow, self._file = api, check, workflow, file

    def after_run(self, run: WorkflowRun) -> Result | None:
        if not self._expected(run) or run.event not in ("pull_request", "merge_group"):
            runner.log(f"Nothing to post: this was a {run.event} run of {run.path}.")
            return None
        if run.conclusion == "action_required":
            runner.log("Nothing to post: the run is waiting for a maintainer's approval.")
            return None
        if run.conclusion == "cancelled" and self._api.latest_run_like(run) > run.id:
            runner.log("Nothing to post: a later run of this commit took over.")
            return None
        numbers: list[int | None] = [None]
        if run.event == "pull_request":
            owner = run.head_repository.full_name.partition("/")[0] if run.head_repository else ""
            numbers = [pull.number for pull in self._api.open_pulls(owner, run.head_branch or "") if run.ran_on(pull)]
        if not numbers:
            runner.log(f"Nothing to post: {run.head_sha[:7]} is no longer the head of an open pull request.")
            return None
        # One branch can have several pull requests. The artifact's name only chooses among them.
        artifacts = {} if self._file else {each.name: each for each in reversed(self._api.artifacts_of(run.id))}
        number = next((number for number in numbers if self._check.artifact(number) in artifacts), numbers[0])
        return self._result(run, number, artifacts.get(self._check.artifact(number)))

    def after_comment(self, issue: Issue) -> Result | None:
        """The latest result for the pull request's present head, to be judged again with the new acceptances."""
        if issue.pull_request is None:
            runner.log("Nothing to post: the comment is not on a pull request.")
            return None
        pull = self._api.pull(issue.number)
        for artifact in self._api.artifacts_named(self._check.artifact(pull.number)):
            if artifact.head_sha == pull.head.sha:
                run = self._api.run(artifact.run)
                if self._expected(run) and run.ran_on(pull):
                    return self._result(run, pull.number, artifact)
        runner.log(f"No report of {pull.head.sha[:7]} is stored. An acceptance will count when the next run ends.")
        return None

    def _expected(self, run: WorkflowRun) -> bool:
        return not self._workflow or Path(run.path.partition("@")[0]).name == Path(self._workflow).name

    def _result(self, run: WorkflowRun, number: int | None, artifact: Artifact | None) -> Result:
        try:
            report = self._report(run, artifact)
        except UserError as error:
            report = could_not_compare(str(error), run.head_sha)
        queued = queued_pull(run.head_branch or "") if run.event == "merge_group" else None
        return Result(report, run.head_sha, run.html_url, number, queued)

    def _report(self, run: WorkflowRun, artifact: Artifact | None) -> Report | None:
        if run.conclusion == "skipped":
            return None
        if self._file:
            report: Report | None = read_report(self._file, MAX_BYTES)
        elif artifact:
            report = self._unpack(artifact)
        else:
            raise UserError(f"The measuring job left no report (its outcome: {run.conclusion}). Its log says why.")
        if report and len(report.cases) > MAX_CASES:
            raise UserError(f"The report has more than {MAX_CASES:,} benchmarks.")
        if report and not self._measures(report, run.head_sha):
            raise UserError(f"The report is not about this commit, {run.head_sha[:7]}, so it was set aside.")
        return report

    def _measures(self, report: Report, sha: str) -> bool:
        """Whether the report's head is `sha`, or the test merge of `sha` into the report's base."""
        head = report.head.commit
        if head == sha:
            return True
        return bool(re.fullmatch("[0-9a-f]{40,64}", head)) and self._api.parents(head) == [report.base.commit, sha]

    def _unpack(self, artifact: Artifact) -> Report | None:
        """Read one member by name. Nothing is extracted, so the archive chooses no path."""
        download = self._api.download(artifact, MAX_BYTES)
        if download.tell() > MAX_BYTES:
            raise UserError(f"The artifact is larger than {MAX_BYTES >> 20} MB.")
        try:
            with zipfile.ZipFile(download) as archive:
                if archive.namelist() == [SKIPPED_FILE]:
                    return None
                # zipfile bounds the output of no other method.
                if archive.getinfo(REPORT_FILE).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise zipfile.BadZipFile("unexpected compression")
                with archive.open(REPORT_FILE) as member:
                    content = member.read(MAX_BYTES + 1)
        except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, EOFError, ValueError) as error:
            raise UserError(f"The artifact holds no readable {REPORT_FILE}.") from error
        with TemporaryDirectory() as folder:
            path = Path(folder, REPORT_FILE)
            path.write_bytes(content)
            try:
                return read_report(path, MAX_BYTES)
            except UserError as error:
                raise UserError(str(error).replace(str(path), f"The artifact's {REPORT_FILE}")) from error
