"""The few GitHub calls that the check makes, with bounded retries."""

import io
import time
from collections.abc import Callable
from http import HTTPStatus

import github.CommitStatus
import requests
from github import Auth, Github, GithubException, RateLimitExceededException
from github.Artifact import Artifact
from github.GithubObject import NotSet
from github.IssueComment import IssueComment
from github.PaginatedList import PaginatedList
from msgspec import Struct, convert

from bot.errors import UserError
from bot.github import runner
from bot.github.event import ActionsEvent, PullRequest, WorkflowRun, token
from bot.render.escape import clip, plain

ATTEMPTS = 5  # Attempts per call. With doubling waits, five attempts outlast an outage of 15 seconds.
# The most seconds to wait between retries, summed over all calls. A long rate limit would otherwise stall the job.
MAX_WAIT = 300
TIMEOUT = 15  # Seconds for a reply. GitHub itself ends a request after 10.
_DESCRIPTION_LENGTH = 140  # Characters, the most that GitHub takes in a status.


class UnavailableError(UserError):
    """GitHub says that the resource is missing, or that the token may not use it."""


class ForbiddenError(UnavailableError):
    """The token lacks a permission, as a fork's read-only token does."""


# The exception to raise for each HTTP status.
_REFUSALS = {403: ForbiddenError, **dict.fromkeys((404, 410, 422), UnavailableError)}


class Comment(Struct, frozen=True):
    id: int
    author: str
    body: str


class CommitStatus(Struct, frozen=True):
    state: str
    description: str
    link: str


class Api:
    def __init__(self, event: ActionsEvent) -> None:
        if not token():
            raise UserError("GITHUB_TOKEN is not set, so nothing can be posted.")
        self._github = Github(
            auth=Auth.Token(token()),
            base_url=event.api_url,
            api_version="2022-11-28",
            lazy=True,
            per_page=100,
            timeout=TIMEOUT,
            # Turn off PyGithub's retries. They resend a POST whose reply was lost, which would post a comment twice.
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        )
        self._repo = self._github.get_repo(event.repository)
        self._waited = 0.0

    def retrying[T](self, doing: str, attempt: Callable[[], T]) -> T:
        """Repeat `attempt` after a temporary fault. `doing` completes the sentence "Could not ..."."""
        failures = 0
        while True:
            try:
                return attempt()
            except (GithubException, requests.RequestException) as error:
                failures += 1
                wait = _wait(error, failures)
                if isinstance(error, GithubException) and wait is None:
                    refusal = _REFUSALS.get(error.status, UserError)
                    raise refusal(f"GitHub refused to {doing}: {_describe(error)}.") from error
                self._waited += wait or 0
                if failures == ATTEMPTS or self._waited > MAX_WAIT:
                    raise UserError(f"Could not {doing}: {_describe(error)}. Run this job again later.") from error
                time.sleep(wait or 0)

    def _optional[T](self, doing: str, attempt: Callable[[], T]) -> T | None:
        """Like `retrying`, but None if the resource is missing or the token may not use it."""
        try:
            return self.retrying(doing, attempt)
        except UnavailableError:
            return None

    def login(self) -> str | None:
        """The user who owns the token. GitHub reveals that only for a personal token."""
        return self._optional("identify the token", lambda: self._github.get_user().login)

    def can_write(self, login: str) -> bool:
        permission = self._optional("check write access", lambda: self._repo.get_collaborator_permission(login))
        return permission in ("admin", "write")

    def pull(self, number: int) -> PullRequest:
        fields = self.retrying("read the pull request", lambda: self._repo.get_pull(number).raw_data)
        return convert(fields, PullRequest)

    def open_pulls(self, owner: str, branch: str) -> list[PullRequest]:
        pages = self._repo.get_pulls(state="open", head=f"{owner}:{branch}")
        pulls = self.retrying("list pull requests", lambda: list(pages))
        return convert(pulls, list[PullRequest], from_attributes=True)

    def parents(self, sha: str) -> list[str]:
        parents = self._optional("read a commit", lambda: self._repo.get_git_commit(sha).parents)
        return [parent.sha for parent in parents or ()]

    def comments(self, number: int) -> list[Comment]:
        """Every comment on the pull request, oldest first."""
        return self.retrying("list comments", lambda: list(map(_comment, self._repo.get_issue(number).get_comments())))

    def create_comment_once(self, number: int, body: str) -> Comment:
        """Not retried, because GitHub may have stored the comment although the call failed."""
        return _comment(self._repo.get_issue(number).create_comment(body))

    def edit_comment(self, number: int, comment: Comment, body: str) -> None:
        self.retrying("edit the comment", lambda: self._repo.get_issue(number).get_comment(comment.id).edit(body))

    def delete_comment(self, number: int, comment: Comment) -> None:
        self._optional("delete a comment", lambda: self._repo.get_issue(number).get_comment(comment.id).delete())

    def set_status(self, sha: str, context: str, status: CommitStatus) -> None:
        commit, link = self._repo.get_commit(sha), status.link or NotSet
        description = clip(status.description, _DESCRIPTION_LENGTH)
        self.retrying("set the status", lambda: commit.create_status(status.state, link, description, context))
        runner.log(f"Set {context} to {status.state} on {sha[:7]}.")

    def statuses(self, sha: str, context: str) -> list[CommitStatus]:
        """The commit's statuses in `context`, newest first. Empty if the token may not read them."""
        url = f"{self._repo.url}/commits/{sha}/statuses"
        pages = PaginatedList(github.CommitStatus.CommitStatus, self._github.requester, url, None)
        listed = self._optional("list statuses", lambda: list(pages)) or []
        own = sorted((status for status in listed if status.context == context), key=lambda status: -status.id)
        return [CommitStatus(status.state, status.description or "", status.target_url or "") for status in own]

    def runs(self, sha: str, event: str) -> list[WorkflowRun]:
        """The runs of every workflow that this kind of event started on the commit."""
        pages = self._repo.get_workflow_runs(head_sha=sha, event=event)
        runs = self.retrying("list workflow runs", lambda: list(pages))
        return convert(runs, list[WorkflowRun], from_attributes=True)

    def artifact(self, run: int, name: str) -> Artifact | None:
        """The run's newest artifact of this name that can still be downloaded."""
        listed = self.retrying("list artifacts", lambda: list(self._repo.get_workflow_run(run).get_artifacts()))
        usable = (artifact for artifact in listed if artifact.name == name and not artifact.expired)
        return max(usable, key=lambda artifact: artifact.id, default=None)

    def download(self, artifact: Artifact, limit: int) -> io.BytesIO:
        """The artifact's zip archive, which may be at most `limit` bytes."""

        def attempt() -> io.BytesIO:
            url = f"{self._repo.url}/actions/artifacts/{artifact.id}/zip"
            headers, _ = self._github.requester.requestJsonAndCheck("GET", url)
            archive = io.BytesIO()
            # The download URL is on another host and needs no login, so do not send the GitHub token to it.
            with requests.get(headers["location"], stream=True, timeout=TIMEOUT) as reply:
                reply.raise_for_status()
                for chunk in reply.iter_content(1 << 20):
                    archive.write(chunk)
                    if archive.tell() > limit:
                        raise UserError(f"The artifact is larger than {limit >> 20} MB.")
            return archive

        return self.retrying("download the report", attempt)


def _wait(error: GithubException | requests.RequestException, failures: int) -> float | None:
    """Seconds to wait before the next attempt, or None if there should be none."""
    backoff = float(2 ** (failures - 1))
    if not isinstance(error, GithubException):
        return backoff
    headers = error.headers or {}
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    if error.status in (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS):
        if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
            return max(float(headers["x-ratelimit-reset"]) - time.time(), 0) + 1
        if error.status == HTTPStatus.TOO_MANY_REQUESTS or isinstance(error, RateLimitExceededException):
            return 60 * backoff
    return backoff if error.status >= HTTPStatus.INTERNAL_SERVER_ERROR else None


def _describe(error: GithubException | requests.RequestException) -> str:
    if not isinstance(error, GithubException):
        # Leave out the error's message. It could contain a signed download URL, which must stay secret.
        return f"no usable reply ({type(error).__name__})"
    message = error.data.get("message", "") if isinstance(error.data, dict) else ""
    return plain(f"{error.status} {message}".strip().rstrip("."))


def _comment(comment: IssueComment) -> Comment:
    return Comment(comment.id, comment.user.login if comment.user else "", comment.body or "")
