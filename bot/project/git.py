"""Asks git about the user's repository, without writing to it."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bot.errors import UserError, suggestion
from bot.model.report import Revision
from bot.project.monorepo import nearest_project
from bot.worker.versions import too_old

WORKING_TREE = "working tree"

# git sets these variables when it runs a hook.
# If they were passed on, git commands would act on the hook's repository, whichever folder they ran in.
REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
_COMPLAINT_LINES = 4  # git often gives the real cause, or the remedy, after its first line.


class GitError(UserError):
    """A git command failed."""


def git(folder: Path, *arguments: str | Path, **variables: str) -> str:
    environment = {key: value for key, value in os.environ.items() if key not in REPOSITORY_VARIABLES}
    environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", **variables}
    # Git LFS then uses the files that the clone has, and leaves a pointer for one that it cannot download.
    environment["GIT_LFS_SKIP_DOWNLOAD_ERRORS"] = "1"
    # In a container job, the checkout belongs to another user. It is trusted anyway, as its code is about to be run.
    trust = ("-c", "safe.directory=*") if os.environ.get("GITHUB_ACTIONS") else ()
    done = subprocess.run(["git", *trust, "-C", folder, *arguments], env=environment, capture_output=True, check=False)
    if done.returncode:
        complaint = " ".join(os.fsdecode(done.stderr).strip().splitlines()[:_COMPLAINT_LINES])
        raise GitError(f"git failed in {folder}: {complaint}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def listing(folder: Path, command: str, *arguments: str) -> list[str]:
    """The entries that a git command lists, with no quoting of unusual file names."""
    return git(folder, command, "-z", *arguments).split("\0")[:-1]


def ignored_paths(root: Path) -> list[str]:
    """List the ignored paths, except `__pycache__`. A fully ignored folder is one entry that ends in a slash."""
    paths = listing(root, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    return [path for path in paths if "__pycache__" not in path]


@dataclass(frozen=True)
class Repository:
    root: Path
    project: Path = Path()  # The measured project's folder, relative to `root`.

    @classmethod
    def find(cls, folder: Path) -> Repository:
        if complaint := too_old("git", git(folder, "version").removeprefix("git version ")):
            raise UserError(f"{complaint}.")
        root = Path(git(folder, "rev-parse", "--show-toplevel")).resolve()
        return cls(root, nearest_project(folder.resolve(), root).relative_to(root))

    def in_project(self, path: str) -> str:
        """Convert a path from the project's folder into one from the repository's root."""
        return Path(os.path.normpath(self.project / path)).as_posix()

    def ask(self, *arguments: str) -> str | None:
        """The output of a git command, or None if the command fails."""
        try:
            return git(self.root, *arguments)
        except GitError:
            return None

    def has(self, commit: str) -> bool:
        return self.ask("cat-file", "-e", f"{commit}^{{commit}}") is not None

    def is_shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository") == "true"

    def commit(self, name: str) -> str:
        if found := self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"):
            return found
        refs = git(self.root, "for-each-ref", "--format=%(refname:short)").splitlines()
        hint = suggestion(name, refs) or (" This clone is shallow; fetch more history." if self.is_shallow() else "")
        raise UserError(f"{name!r} is not a commit in this repository.{hint}")

    def revision(self, name: str | None) -> Revision:
        """Return the named commit, or the working tree if `name` is None."""
        if name is not None:
            return Revision(self.commit(name), name)
        changes = git(self.root, "status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none")
        return Revision(self.commit("HEAD"), WORKING_TREE, dirty=bool(changes))

    def revisions(self, base: str | None, head: str | None) -> tuple[Revision, Revision]:
        """Resolve the arguments of `bot compare [BASE] [HEAD]`. BASE may be a range, as for `git diff`."""
        if base is None:
            return self._fork_point(), self.revision(None)
        if head is None and ".." in base:
            start, dots, end = base.partition("..." if "..." in base else "..")
            start, end = start or "HEAD", end or "HEAD"
            first = self._merge_base(end, [start]) if dots == "..." else self.revision(start)
            return first, self.revision(end)
        return self.revision(base), self.revision(head)

    def ignored(self) -> list[str]:
        """Return the absolute paths of the folders that git ignores, such as a virtual environment."""
        return [str(self.root / path) for path in ignored_paths(self.root) if path.endswith("/")]

    def remote_default_branch(self) -> str:
        """Return the default branch of `origin`, or an empty string if the clone does not record it."""
        return (self.ask("symbolic-ref", "--short", "refs/remotes/origin/HEAD") or "").removeprefix("origin/")

    def _fork_point(self) -> Revision:
        names = self.remote_default_branch(), "main", "master", self.ask("config", "init.defaultBranch") or "trunk"
        current = self.ask("branch", "--show-current")
        for name in filter(None, names):
            branches = name, f"origin/{name}", f"upstream/{name}"
            if tips := [branch for branch in branches if self.ask("rev-parse", "--verify", branch)]:
                # On the default branch itself, compare with the remote branch, so that the unpushed work is measured.
                return self._merge_base("HEAD", [tip for tip in tips if tip != current] or tips)
        self.commit("HEAD")  # If the repository has no commits, this call raises a clearer error than the one below.
        raise UserError("Cannot tell which branch is the default. Name the base: bot compare BASE.")

    def _merge_base(self, name: str, branches: list[str]) -> Revision:
        if found := self.ask("merge-base", *map(self.commit, [name, *branches])):
            label = branches[0] if self.commit(branches[0]) == found else f"merge base with {branches[0]}"
            return Revision(found, label)
        raise UserError(f"{name} and {branches[0]} share no commit here. Fetch more history, or name the base.")
