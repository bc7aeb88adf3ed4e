"""The one comment that a check keeps on a pull request."""

from bot.github import runner
from bot.github.api import Api, Comment
from bot.github.check import Check

MARKER = "<!-- opbench-bot "
_WORKFLOW_LOGIN = "github-actions[bot]"


class Sticky:
    """Found by its marker and its author together, since anyone can paste the marker."""

    def __init__(self, api: Api, check: Check, number: int, author: str | None) -> None:
        self._api, self._number = api, number
        self._marker = f"{MARKER}{check.context} "
        self._author = author or api.login() or _WORKFLOW_LOGIN

    def write(self, sha: str, markdown: str, *, create: bool) -> str:
        """Make it say `markdown`, unless the pull request has moved on from `sha`. Returns what was done."""
        body = f"{self._marker}{sha} -->\n{markdown}"
        return self._api.retrying("post the comment", lambda: self._attempt(sha, body, create))

    def _attempt(self, sha: str, body: str, create: bool) -> str:
        """Starts by looking, so it can be repeated after a reply was lost."""
        own = self._own()
        if self._api.head(self._number) != sha:
            return f"Left the comment alone: the pull request has moved on from {sha[:7]}."
        if not own:
            if not create:
                return "Held the comment back: there is nothing new to say."
            created = self._api.create_comment_once(self._number, body)
            if created.author.lower() != self._author.lower():
                runner.annotate("warning", f'Set comment-author = "{created.author}" in [tool.bot] for this token.')
                self._author = created.author
            own = self._own() or [created]  # Another job may have posted at the same moment.
        oldest, *duplicates = own
        if oldest.body != body:
            self._api.edit_comment(self._number, oldest, body)
        for duplicate in duplicates:
            self._api.delete_comment(self._number, duplicate)
        return f"Posted the comment on pull request {self._number}."

    def _own(self) -> list[Comment]:
        return [
            comment
            for comment in self._api.comments(self._number)
            if comment.body.startswith(self._marker) and comment.author.lower() == self._author.lower()
        ]
