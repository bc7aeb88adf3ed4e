"""Chooses the two commits to compare for an event, and fetches them if a shallow clone lacks them."""

import base64
import contextlib
import os
from pathlib import Path

from bot.errors import UserError
from bot.github import runner
from bot.github.event import ActionsEvent, EventPullRequest, token
from bot.project.git import Repository, git, listing

CHECKOUT = Repository(Path())


def read(commit: str, path: str, *, from_root: bool = False) -> bytes | None:
    """A file's content at `commit`, or None. `path` is relative to the working directory, unless `from_root` is set."""
    content = CHECKOUT.ask("show", f"{commit}:{'' if from_root else './'}{path}")
    return None if content is None else os.fsencode(content)


def choose(event: ActionsEvent) -> tuple[str, str]:
    """Base and head, chosen so that they differ only by the change under review."""
    if not CHECKOUT.has("HEAD"):
        raise UserError("There is no repository here. Run actions/checkout first.")
    pull, group = event.payload.pull_request, event.payload.merge_group
    head = git(CHECKOUT.root, "rev-parse", "HEAD")
    parents = _parents(head)
    if group:
        base, head = group.base_sha, group.head_sha
    elif pull and parents[1:] != [pull.head.sha]:
        # HEAD is not GitHub's test merge of the pull request's latest commit into the base branch.
        # Compare that latest commit with its merge base instead.
        base, head = _merge_base(event, pull), pull.head.sha
    elif parents:
        base = parents[0]  # Use HEAD's first parent. The `base.sha` in the event can be hours out of date.
    else:
        raise UserError(f"{head[:7]} is the first commit, so there is nothing to compare it with.")
    # Also fetch the pull request's latest commit, because annotations must use that commit's line numbers.
    if missing := [commit for commit in {base, head, pull.head.sha if pull else head} if not CHECKOUT.has(commit)]:
        _fetch(event, *missing)
    return base, head


def fetch_branch(event: ActionsEvent, name: str) -> None:
    """Fetch the tip of an optional branch. The job goes on if the branch is missing."""
    with contextlib.suppress(UserError):
        _fetch(event, f"+refs/heads/{name}:refs/remotes/origin/{name}")


def fetch_large_files(event: ActionsEvent, *revisions: str) -> None:
    """If the checkout has its Git LFS files, fetch those of `revisions` too. The comparison has no token to do so."""
    store = Path(git(CHECKOUT.root, "rev-parse", "--git-path", "lfs/objects"))
    if any(path.is_file() for path in store.rglob("*")):
        try:
            git(CHECKOUT.root, "lfs", "fetch", "origin", *revisions, **_credentials(event))
        except UserError as error:
            runner.annotate("warning", f"Some Git LFS files stay pointers. {error}")


def folder() -> str:
    """The working directory's path from the repository's root, which is empty at the root."""
    return (CHECKOUT.ask("rev-parse", "--show-prefix") or "").removesuffix("/")


def changed_files(base: str, head: str) -> list[str]:
    """Paths from the repository's root. A file that moved is listed under both of its names."""
    return listing(CHECKOUT.root, "diff", "--name-only", "--no-renames", "--no-relative", base, head)


def files(commit: str) -> list[str]:
    return listing(CHECKOUT.root, "ls-tree", "-r", "--name-only", "--full-tree", commit)


def _parents(commit: str) -> list[str]:
    """The commit's parents, read from the commit object because a shallow clone hides them from rev-parse."""
    header = git(CHECKOUT.root, "cat-file", "commit", commit).partition("\n\n")[0]
    return [line.removeprefix("parent ") for line in header.split("\n") if line.startswith("parent ")]


def _merge_base(event: ActionsEvent, pull: EventPullRequest) -> str:
    tip = f"refs/remotes/origin/{pull.base.ref}"
    if CHECKOUT.is_shallow() or not CHECKOUT.has(tip) or not CHECKOUT.has(pull.head.sha):
        _fetch(event, f"+refs/heads/{pull.base.ref}:{tip}", pull.head.sha, if_shallow="--unshallow")
    return git(CHECKOUT.root, "merge-base", tip, pull.head.sha)


def _fetch(event: ActionsEvent, *refs: str, if_shallow: str = "--depth=1") -> None:
    options = ["--quiet", "--no-tags", "--no-recurse-submodules", *[if_shallow] * CHECKOUT.is_shallow()]
    git(CHECKOUT.root, "fetch", *options, "origin", *refs, **_credentials(event))


def _credentials(event: ActionsEvent) -> dict[str, str]:
    """The environment variables that give git the token. That keeps it out of files and command lines."""
    variables = {}
    if token():
        header = "AUTHORIZATION: basic " + base64.b64encode(f"x-access-token:{token()}".encode()).decode()
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        # Set an empty value first, to clear any header that actions/checkout configured.
        # GitHub rejects a request with two authorization headers.
        for index, value in enumerate(("", header), first):
            variables[f"GIT_CONFIG_KEY_{index}"] = f"http.{event.server_url}/.extraheader"
            variables[f"GIT_CONFIG_VALUE_{index}"] = value
        variables["GIT_CONFIG_COUNT"] = str(first + 2)
    return variables
