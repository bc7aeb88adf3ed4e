"""Writes a revision's files, submodules included, into a temporary folder."""

import contextlib
import functools
import os
import shutil
from pathlib import Path

from bot.errors import UserError
from bot.project.git import GitError, git, listing

_GITLINK = "160000"  # The file mode with which git lists a submodule.
# Turn off the git features that would write files next to the user's index, or leave files out of the export.
_FULL_INDEX = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "core.fsmonitor=false")
_ACCESS_KEYS = ("http.", "credential.", "core.sshcommand", "ssh.", "protocol.")
_PATHS_PER_COMMAND = 500  # Few enough for any system's limit on the length of a command.

Missing = dict[str, str]  # The commit of each submodule that is not checked out, keyed by path.


def copy_file(source: Path, target: Path) -> None:
    """Copy a file or a link, making the target's folder and replacing what is there."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # Remove the target first. If it is a symlink, copying would overwrite the file that it points to.
    target.unlink(missing_ok=True)
    shutil.copy(source, target, follow_symlinks=False)


def committed_files(repository: Path, commit: str, in_working_tree: bool) -> dict[str, str]:
    """git's record of each file of a commit, by path. With `in_working_tree`, only those that surely are unedited."""
    rows = (row.partition("\t") for row in listing(repository, "ls-tree", "-r", commit))
    files = {path: record for record, _, path in rows if not record.startswith(_GITLINK)}
    if not in_working_tree:
        return files
    watched = {row[2:] for row in listing(repository, "ls-files", "-v") if row[0] == "H"}  # git checks these for edits.
    unedited = watched.difference(listing(repository, "diff-index", "--name-only", commit, "--"))
    return {path: record for path, record in files.items() if path in unedited}


def export_files(repository: Path, commit: str, files: list[str] | None, target: Path) -> None:
    """Write these files of a commit, or else all of them, except those of its submodules."""
    target.mkdir(parents=True, exist_ok=True)
    index = target.with_name(f"{target.name}.opbench-index")
    run = functools.partial(git, repository, *_FULL_INDEX, GIT_INDEX_FILE=str(index))
    run("read-tree", commit)
    for arguments in [["--all"]] if files is None else _batches(files):
        run("--work-tree", target, "checkout-index", *arguments)
    index.unlink()


def export_commit(repository: Path, commit: str, target: Path) -> Missing:
    export_files(repository, commit, None, target)
    missing: Missing = {}
    for path, pinned in _submodules(listing(repository, "ls-tree", "-r", commit), column=2).items():
        if (repository / path / ".git").exists():
            missing |= _prefixed(path, _export_submodule(repository / path, pinned, target / path))
        else:
            missing[path] = pinned
    return missing


def export_working_tree(repository: Path, target: Path) -> Missing:
    """Export the tracked files as they are now, and the untracked files that git does not ignore.

    Files that a sparse checkout omits have not been deleted, so they are exported from the index.
    """
    target.mkdir(parents=True, exist_ok=True)
    paths = dict.fromkeys(listing(repository, "ls-files", "--cached", "--others", "--exclude-standard"))
    environments = tuple(path.removesuffix("pyvenv.cfg") for path in paths if path.endswith("/pyvenv.cfg"))
    submodules = _submodules(listing(repository, "ls-files", "--stage"), column=1)
    skipped = {row[2:] for row in listing(repository, "ls-files", "-t") if row.startswith("S ")}
    outside_cone = []
    missing: Missing = {}
    make_folder = functools.cache(lambda folder: (target / folder).mkdir(parents=True, exist_ok=True))
    # If a link has replaced a folder, git still lists the old files. Copying those would write through the link.
    is_linked = functools.cache(lambda folder: (repository / folder).resolve() != repository.resolve() / folder)
    for path in paths:
        if path.startswith(environments) or is_linked(folder := path.rpartition("/")[0]):
            continue
        source = f"{repository}/{path}"  # With many thousands of files, `Path` would cost as much as the copying.
        if os.path.isfile(source) or os.path.islink(source):  # noqa: PTH113, PTH114
            make_folder(folder)
            shutil.copy(source, f"{target}/{path}", follow_symlinks=False)
        elif Path(source, ".git").exists():
            missing |= _prefixed(path, export_working_tree(Path(source), target / path))
        elif path in submodules:
            missing[path] = submodules[path]
        elif path in skipped:
            outside_cone.append(path)
    for batch in _batches(outside_cone):
        git(repository, *_FULL_INDEX, "checkout-index", "--ignore-skip-worktree-bits", f"--prefix={target}/", *batch)
    return missing


def _batches(paths: list[str]) -> list[list[str]]:
    """The paths as the last arguments of several commands."""
    return [["--", *paths[start : start + _PATHS_PER_COMMAND]] for start in range(0, len(paths), _PATHS_PER_COMMAND)]


def _export_submodule(repository: Path, commit: str, target: Path) -> Missing:
    with contextlib.suppress(GitError):
        return export_commit(repository, commit, target)
    # The submodule's clone may lack the commit, if it is shallow or out of date.
    # Fetch the commit into a temporary clone, so that the user's clone is not modified.
    clone = target.with_name(f"{target.name}.opbench-fetch")
    try:
        git(target, "init", "--quiet", clone)
        url = git(repository, "remote", "get-url", "origin")
        git(clone, "fetch", "--depth=1", "--end-of-options", url, commit, **_access_settings(repository))
        return export_commit(clone, commit, target)
    except GitError as error:
        lack = f"The submodule {repository} lacks commit {commit[:12]}, and fetching it failed."
        advice = "Run `git fetch` in it. In a workflow, check out with `fetch-depth: 0` and a token that can read it."
        raise UserError(f"{lack} {advice} {error}") from error
    finally:
        shutil.rmtree(clone, ignore_errors=True)


def _access_settings(repository: Path) -> dict[str, str]:
    """The clone's own credentials and SSH settings, as variables for git. Other users could read them in a command."""
    rows = (row.partition("\n") for row in listing(repository, "config", "--local", "--includes", "--list"))
    settings = [(key, value) for key, _, value in rows if key.startswith(_ACCESS_KEYS)]
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings, first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def _submodules(rows: list[str], column: int) -> dict[str, str]:
    """Return each submodule's commit by path, from the rows of a git listing. `column` is the commit's column."""
    fields = (row.partition("\t") for row in rows if row.startswith(_GITLINK))
    return {path: facts.split()[column] for facts, _, path in fields}


def _prefixed(folder: str, missing: Missing) -> Missing:
    return {f"{folder}/{path}": commit for path, commit in missing.items()}
