"""The few GitHub calls that the check makes, with bounded retries."""

import io
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import TypeVar

import github.Artifact
import github.CommitStatus
import github.PullRequest
import github.Repository
import github.WorkflowRun
import requests
from github import Auth, Github, GithubException, RateLimitExceededException
from github.GithubObject import NotSet
from github.IssueComment import IssueComment
from github.PaginatedList import PaginatedList
from msgspec import Struct

from bot.errors import UserError
from bot.github.event import Branch, PullRequest, Repository, WorkflowRun
from bot.render.escape import plain

ATTEMPTS = 5
PATIENCE = 300  # Seconds of waiting, over all calls together.
TIMEOUT = 15
_DESCRIPTION_LENGTH = 140

T = TypeVar("T")


class Refused(UserError):
    """GitHub understood the request and said no, so asking again would not help."""

    def __init__(self, doing: str, error: GithubException) -> None:
        super().__init__(f"GitHub refused to {doing}: {_describe(error)}.")
        self.forbidden = error.status == HTTPStatus.FORBIDDEN
        self.missing = error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE, HTTPStatus.UNPROCESSABLE_ENTITY)


class Comment(Struct, frozen=True):
    id: int
    author: str
    body: str


class CommitStatus(Struct, frozen=True):
    state: str
    description: str
    link: str


class Artifact(Struct, frozen=True):
    id: int
    name: str


class Api:
    def __init__(self, url: str, repository: str, token: str) -> None:
        if not token:
            raise UserError("GITHUB_TOKEN is not set, so nothing can be posted.")
        self._github = Github(
            auth=Auth.Token(token),
            base_url=url,
            api_version="2022-11-28",
            lazy=True,
            per_page=100,
            timeout=TIMEOUT,
            retry=None,  # PyGithub's own retry repeats a POST whose reply was lost, which doubles the comment.
            seconds_between_requests=None,
            seconds_between_writes=None,
        )
        self._repo = self._github.get_repo(repository)
        self._waited = 0.0

    def retrying(self, doing: str, attempt: Callable[[], T]) -> T:
        """Repeat `attempt` after a passing fault. `doing` completes "could not ..."."""
        failures = 0
        while True:
            try:
                return attempt()
            except (GithubException, requests.RequestException) as error:
                failures += 1
                wait = _wait(error, failures)
                if isinstance(error, GithubException) and wait is None:
                    raise Refused(doing, error) from error
                self._waited += wait or 0
                if failures == ATTEMPTS or self._waited > PATIENCE:
                    raise UserError(f"Could not {doing}: {_describe(error)}. Run this job again later.") from error
                time.sleep(wait or 0)

    def _optional(self, doing: str, attempt: Callable[[], T]) -> T | None:
        try:
            return self.retrying(doing, attempt)
        except Refused as refusal:
            if refusal.forbidden or refusal.missing:
                return None
            raise

    def login(self) -> str | None:
        """Whose token this is. GitHub tells only a personal token."""
        return self._optional("identify the token", lambda: self._github.get_user().login)

    def can_write(self, login: str) -> bool:
        permission = self._optional("check write access", lambda: self._repo.get_collaborator_permission(login))
        return permission in ("admin", "write")

    def pull(self, number: int) -> PullRequest:
        return self.retrying("read the pull request", lambda: _pull(self._repo.get_pull(number)))

    def head(self, number: int) -> str:
        return self.retrying("read the pull request", lambda: self._repo.get_pull(number).head.sha)

    def open_pulls(self, owner: str, branch: str) -> list[PullRequest]:
        return self.retrying(
            "list pull requests", lambda: list(map(_pull, self._repo.get_pulls(state="open", head=f"{owner}:{branch}")))
        )

    def parents(self, sha: str) -> list[str]:
        found = self._optional("read a commit", lambda: [each.sha for each in self._repo.get_git_commit(sha).parents])
        return found or []

    def comments(self, number: int) -> list[Comment]:
        """All of them, oldest first."""
        return self.retrying("list comments", lambda: list(map(_comment, self._repo.get_issue(number).get_comments())))

    def create_comment_once(self, number: int, body: str) -> Comment:
        """Not retried: after a failure, the caller must look whether it was stored all the same."""
        return _comment(self._repo.get_issue(number).create_comment(body))

    def edit_comment(self, number: int, comment: Comment, body: str) -> None:
        self.retrying("edit the comment", lambda: self._repo.get_issue(number).get_comment(comment.id).edit(body))

    def delete_comment(self, number: int, comment: Comment) -> None:
        self._optional("delete a comment", lambda: self._repo.get_issue(number).get_comment(comment.id).delete())

    def set_status(self, sha: str, context: str, status: CommitStatus) -> None:
        state, description, link = status.state, status.description, status.link
        if len(description) > _DESCRIPTION_LENGTH:
            description = description[: _DESCRIPTION_LENGTH - 1] + "…"
        commit = self._repo.get_commit(sha)
        self.retrying("set the status", lambda: commit.create_status(state, link or NotSet, description, context))

    def statuses(self, sha: str, context: str) -> list[CommitStatus]:
        """Newest first, and none if the token may not read them."""
        url = f"{self._repo.url}/commits/{sha}/statuses"

        def attempt() -> list[CommitStatus]:
            listed = PaginatedList(github.CommitStatus.CommitStatus, self._github.requester, url, None)
            own = sorted((each for each in listed if each.context == context), key=lambda each: -each.id)
            return [CommitStatus(each.state, each.description or "", each.target_url or "") for each in own]

        return self._optional("list statuses", attempt) or []

    def runs(self, sha: str, event: str) -> list[WorkflowRun]:
        """Of every workflow that this kind of event started on the commit."""
        return self.retrying(
            "list workflow runs", lambda: list(map(_run, self._repo.get_workflow_runs(head_sha=sha, event=event)))
        )

    def artifacts_of(self, run: int) -> list[Artifact]:
        return self.retrying("list artifacts", lambda: _artifacts(self._repo.get_workflow_run(run).get_artifacts()))

    def download(self, artifact: Artifact, limit: int) -> io.BytesIO:
        """The zip archive, cut off a little past `limit` bytes."""

        def attempt() -> io.BytesIO:
            url = f"{self._repo.url}/actions/artifacts/{artifact.id}/zip"
            headers, _ = self._github.requester.requestJsonAndCheck("GET", url)
            archive = io.BytesIO()
            # The address is signed and on another host, so it gets no token.
            with requests.get(headers["location"], stream=True, timeout=TIMEOUT) as reply:
                reply.raise_for_status()
                for chunk in reply.iter_content(1 << 20):
                    archive.write(chunk)
                    if archive.tell() > limit:
                        break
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
        return f"no usable reply ({type(error).__name__})"  # Its message could hold a signed address.
    message = error.data.get("message", "") if isinstance(error.data, dict) else ""
    return plain(f"{error.status} {message}".strip().rstrip("."))


def _repository(repository: github.Repository.Repository | None) -> Repository | None:
    return Repository(repository.id, repository.full_name) if repository else None


def _pull(pull: github.PullRequest.PullRequest) -> PullRequest:
    head = pull.head
    return PullRequest(pull.number, Branch(head.sha, head.ref, _repository(head.repo)))


def _comment(comment: IssueComment) -> Comment:
    return Comment(comment.id, comment.user.login if comment.user else "", comment.body or "")


def _run(run: github.WorkflowRun.WorkflowRun) -> WorkflowRun:
    origin = _repository(run.head_repository)
    facts = run.id, run.event, run.head_sha, run.head_branch, origin, run.path, run.conclusion, run.html_url
    return WorkflowRun(*facts, run.run_attempt or 1)


def _artifacts(listed: Iterable[github.Artifact.Artifact]) -> list[Artifact]:
    """Those that can still be downloaded, newest first."""
    return sorted((Artifact(each.id, each.name) for each in listed if not each.expired), key=lambda each: -each.id)
