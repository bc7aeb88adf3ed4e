"""The steps of the measuring job. Even a step that fails leaves a report for the comment."""

import contextlib
import re
import shlex
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen

import click

from bot.errors import ERROR_PREFIX, UserError
from bot.github import commits, runner
from bot.github.annotations import annotate_sources
from bot.github.check import PAGE_FILE, REPORT_FILE, SKIPPED_FILE, StatusCheck, could_not_compare
from bot.github.event import current_event
from bot.github.paths import Paths
from bot.model.report_file import encode_report, read_report
from bot.model.settings import DATA_BRANCH, read_settings
from bot.model.sides import Sides
from bot.project import build_cache
from bot.project.git import Repository
from bot.project.prepare import prepare_both
from bot.project.snapshot import check_out
from bot.project.untrusted import untrusted_environment
from bot.render.findings import report_json
from bot.render.page import page
from bot.runner.cleanup import Scratch
from bot.suite import shards

# If a comparison fails, its report quotes at most this many of the log's last lines: enough for a traceback.
_ERROR_LINES = 60


def select(name: str, folder: Path, label: str, paths: Sequence[str], shard: str) -> None:
    """Set the step's outputs to the commits to measure. If there are none, write the reason to `folder`."""
    event = current_event()
    pull = event.payload.pull_request
    artifact = StatusCheck(name).artifact(event.pull_number)
    suffix = f".shard{shards.read_shard(shard).index}" if shard.strip() else ""
    runner.set_outputs(artifact=artifact + suffix, folder=folder)
    try:
        if label and not (pull and any(label.lower() == given.name.lower() for given in pull.labels)):
            _skip(folder, f"The pull request does not have the label {label}.")
            return
        base, head = commits.choose(event)
        if paths and not _touches(Paths(paths), base, head):
            _skip(folder, f"No changed file matches {', '.join(paths)}.")
            return
        # Fetch the stored baselines, so that the report can show the history of each case that got slower or faster.
        commits.fetch_branch(event, DATA_BRANCH)
        commits.fetch_large_files(event, base, head)
        runner.set_outputs(base=base, head=head)
    except UserError as error:
        runner.log(str(error))
        _write_failure(folder, str(error), event.head)
    runner.set_outputs(report=folder / REPORT_FILE)


def measure(folder: Path, arguments: Sequence[str], extra_arguments: str) -> None:
    """Run `bot compare` in its own process, so that even a killed comparison is reported as "could not compare"."""
    head = current_event().head
    try:
        arguments = [*arguments, *shlex.split(extra_arguments)]
    except ValueError as error:
        _write_failure(folder, f"Cannot read the Action's input arguments: {error}.", head)
        return
    report, html = folder / REPORT_FILE, folder / PAGE_FILE
    # -P keeps the working directory, which holds the pull request's code, off the import path.
    command = [sys.executable, "-P", "-m", "bot", "compare", "--html", str(html), *arguments, "--json", str(report)]
    with _announcing_new_builds(), runner.commands_ignored():
        status, ending = _run_untrusted(command)
    if report.exists():
        # Ignore an unreadable report here. The later step that posts the report shows the error.
        with contextlib.suppress(UserError):
            annotate_sources(read_report(report), head)
    else:
        message = re.search(f"^{ERROR_PREFIX}(.*)", ending, re.MULTILINE | re.DOTALL)
        reason = message[1] if message else f"The comparison ended with status {status}.\n{ending}"
        _write_failure(folder, reason.strip(), head)


def build(python: str | None) -> None:
    """Prepare HEAD exactly as a comparison prepares its sides, which leaves its build in the cache."""
    repository = Repository.find(Path.cwd())
    head, install = repository.revision("HEAD"), read_settings(repository.root / repository.project).install
    with _announcing_new_builds(), Scratch() as scratch:
        snapshots = Sides.of(lambda side: check_out(repository, head, scratch.folder / side.value, python))
        prepare_both(repository, snapshots, Sides(install, install), [], lambda _: runner.log("Building the project."))


@contextlib.contextmanager
def _announcing_new_builds() -> Iterator[None]:
    """Set the output `builds` if the block adds to the build cache. The Action then saves the cache under that key."""
    before = build_cache.state()
    yield
    if (after := build_cache.state()) != before:
        runner.set_outputs(builds=after)


def _run_untrusted(command: list[str]) -> tuple[int, str]:
    """Copy the command's output to the log, and return its exit status and its last lines."""
    last_lines: deque[str] = deque(maxlen=_ERROR_LINES)
    environment = untrusted_environment() | {"PYTHONIOENCODING": "utf-8"}
    with Popen(command, env=environment, stdout=PIPE, stderr=STDOUT, encoding="utf-8", errors="replace") as process:
        for line in process.stdout or ():
            click.echo(line, nl=False)
            last_lines.append(line)
    return process.returncode, "".join(last_lines)


def merge(parts: Path, folder: Path) -> None:
    head = current_event().head
    try:
        if not (files := sorted(parts.rglob(REPORT_FILE))):
            raise UserError("No shard left a report. The logs of their jobs say why.")
        report = shards.merge([(file.parent.name, read_report(file)) for file in files])
        (folder / REPORT_FILE).write_bytes(report_json(report))
        (folder / PAGE_FILE).write_bytes(page(report).encode())
    except UserError as error:
        _write_failure(folder, str(error), head)


def _touches(paths: Paths, base: str, head: str) -> bool:
    """Whether the change touches `paths`. A pattern that matches no file may be a typo, so it forces a measurement."""
    if any(map(paths.selects, commits.changed_files(base, head))):
        return True
    stale = [pattern for pattern in paths.unmatched(commits.files(head)) if not pattern.startswith("!")]
    for pattern in stale:
        runner.annotate("warning", f"The path {pattern} matches no file, so every change is measured.")
    return bool(stale)


def _skip(folder: Path, reason: str) -> None:
    (folder / SKIPPED_FILE).write_bytes(reason.encode())
    runner.set_outputs(verdict="skipped")
    runner.log(reason)


def _write_failure(folder: Path, reason: str, head: str) -> None:
    (folder / REPORT_FILE).write_bytes(encode_report(could_not_compare(reason, head)))
