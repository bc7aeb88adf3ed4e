"""The names that a check publishes under, and the report that it publishes."""

import re

from msgspec import Struct

from bot.errors import UserError
from bot.model.notices import Topic, problem
from bot.model.report import FORMAT, Report, Revision

# The files that a measuring job uploads as its artifact: either the report as JSON and HTML, or a file that says why
# the job measured nothing.
REPORT_FILE = "report.json"
PAGE_FILE = "report.html"
SKIPPED_FILE = "skipped"

# Descriptions for commit statuses that have no verdict. Do not reword NOT_MEASURED: later runs compare a status's
# description with this text to tell whether the change was skipped.
NOT_MEASURED = "Not measured: the workflow leaves this change out"
MEASURING = "Waiting for the measurement"

_LONGEST_NAME = 40


class StatusCheck(Struct, frozen=True):
    """One of a repository's checks, such as the CPU's or the GPU's. Each has its own comment and status."""

    name: str = ""

    def __post_init__(self) -> None:
        if len(self.name) > _LONGEST_NAME or not re.fullmatch(r"[\w.-]*", self.name, re.ASCII):
            allowed = f"up to {_LONGEST_NAME} letters, digits, dots, dashes and underscores"
            raise UserError(f"Bad name {self.name!r}: use {allowed}.")

    @classmethod
    def for_folder(cls, folder: str) -> StatusCheck:
        """The check of the project in `folder`, such as libs-vision for libs/vision. The root's has no name."""
        return cls(re.sub(r"[^\w.]+", "-", folder, flags=re.ASCII)[-_LONGEST_NAME:])

    @property
    def context(self) -> str:
        return f"opbench/{self.name}" if self.name else "opbench"

    def artifact(self, number: int | None) -> str:
        return "-".join(filter(None, ("opbench", self.name, f"pr{number}" if number else "")))


class CommitReport(Struct, frozen=True):
    """A report, and the commit that it belongs to. Every field but `report` comes from GitHub and is trusted."""

    report: Report | None  # None if the workflow chose not to measure.
    sha: str
    link: str
    number: int | None = None  # The pull request to comment on.
    # In a merge queue, the number of the queued pull request. Its `/bot accept` comments apply to this report.
    queued: int | None = None


def could_not_compare(reason: str, head: str) -> Report:
    notices = (problem(Topic.FAILED_RUN, reason),)
    return Report(FORMAT, base=Revision(""), head=Revision(head), cases=(), notices=notices)


def queued_pull(branch: str) -> int | None:
    """The pull request number in a merge queue's branch name. The merge queue event itself has no such number."""
    match = re.fullmatch(r"(?:refs/heads/)?gh-readonly-queue/.+/pr-(\d+)-[0-9a-f]+", branch)
    return int(match[1]) if match else None
