"""The event that started this job, as the runner describes it."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from bot.errors import UserError


class Repository(Struct, frozen=True):
    id: int = 0
    full_name: str = ""


class Branch(Struct, frozen=True):
    sha: str = ""
    ref: str = ""
    repo: Repository | None = None  # None once a fork is deleted.


class Label(Struct, frozen=True):
    name: str


class PullRequest(Struct, frozen=True):
    number: int
    head: Branch
    base: Branch = Branch()
    labels: tuple[Label, ...] = ()


class MergeGroup(Struct, frozen=True):
    base_sha: str
    head_sha: str
    head_ref: str = ""


class WorkflowRun(Struct, frozen=True):
    id: int
    event: str
    head_sha: str
    head_branch: str | None = None
    head_repository: Repository | None = None
    path: str = ""
    conclusion: str | None = None
    html_url: str = ""
    run_attempt: int = 1

    @property
    def head(self) -> Branch:
        return Branch(self.head_sha, self.head_branch or "", self.head_repository)

    @property
    def ended(self) -> bool:
        return self.conclusion not in (None, "action_required")  # The latter waits for a maintainer's approval.

    def ran_on(self, pull: PullRequest) -> bool:
        """Whether it measured the pull request's present head. A commit alone could be in anyone's fork."""
        return (
            self.event == "pull_request"
            and (self.head_sha, self.head_branch) == (pull.head.sha, pull.head.ref)
            and self.head_repository is not None
            and pull.head.repo is not None
            and self.head_repository.id == pull.head.repo.id
        )


class Issue(Struct, frozen=True):
    number: int
    pull_request: dict[str, object] | None = None


class Payload(Struct, frozen=True):
    pull_request: PullRequest | None = None
    merge_group: MergeGroup | None = None
    workflow_run: WorkflowRun | None = None
    issue: Issue | None = None


class Event(Struct, frozen=True):
    payload: Payload
    repository: str
    sha: str
    api_url: str
    server_url: str
    link: str  # To this run's page.

    @property
    def head(self) -> str:
        """The commit that this run's status belongs on. For a pull request, `sha` is the test merge instead."""
        if pull := self.payload.pull_request:
            return pull.head.sha
        return self.payload.merge_group.head_sha if self.payload.merge_group else self.sha


def current_event() -> Event:
    name, path, repository = map(_required, ("GITHUB_EVENT_NAME", "GITHUB_EVENT_PATH", "GITHUB_REPOSITORY"))
    if name == "pull_request_target":
        raise UserError("pull_request_target would give a pull request's code the write token. Use pull_request.")
    try:
        payload = msgspec.json.decode(Path(path).read_bytes(), type=Payload)
    except (OSError, msgspec.DecodeError) as error:
        raise UserError(f"Cannot read the {name} event in {path}: {error}.") from error
    server = os.environ.get("GITHUB_SERVER_URL", "https://github.com").rstrip("/")
    run = os.environ.get("GITHUB_RUN_ID")
    return Event(
        payload=payload,
        repository=repository,
        sha=os.environ.get("GITHUB_SHA", ""),
        # No default: an Enterprise Server's token must never be sent to github.com.
        api_url=_required("GITHUB_API_URL").rstrip("/"),
        server_url=server,
        link=f"{server}/{repository}/actions/runs/{run}" if run else "",
    )


def _required(variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise UserError(f"{variable} is not set. This command runs in a GitHub Actions job.")
    return value


def token() -> str:
    return (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
