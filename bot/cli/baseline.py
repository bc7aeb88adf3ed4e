"""`bot baseline`"""

import os
import sys
from pathlib import Path

import click

from bot.cli._options import EXPLAINING, patterns_option, request_options
from bot.cli._output import Outputs, output_options
from bot.cli._progress import measure
from bot.errors import UserError
from bot.history.history import RECENT, current_history
from bot.history.push import push
from bot.history.refresh import refresh
from bot.history.summary import summarize
from bot.model.settings import DATA_BRANCH, Settings
from bot.project.git import Repository
from bot.render import drift, wording
from bot.request import Request
from bot.suite.selection import Selection

# How many baselines to show per benchmark. With more, the sparkline would not fit beside the benchmark's name.
SHOWN = 30

_DRIFT_FILES = {"json": "Write the result as JSON.", "markdown": "Write the drift as Markdown."}


@click.group("baseline")
def command() -> None:
    """Keep and read baselines/, the history of the default branch."""


@command.command(short_help="Record a commit, and check it for drift.")
@click.argument("commit", default="HEAD")
@request_options(without=("stmt", "tests", "suite_from", *EXPLAINING))
@output_options(**_DRIFT_FILES)
def refresh_command(commit: str, request: Request, outputs: Outputs) -> None:
    """Record COMMIT (by default HEAD) in baselines/, and check it for drift.

    Each benchmark is paired with the previous baseline and with its anchor, both measured again now. Uncommitted
    changes are left out. Exits 1 if any has drifted slower, and 2 if it could not tell.
    """
    _refuse_pull_requests()
    history, new = refresh(request, request.repository.commit(commit), measure)
    summary, where = summarize(history, SHOWN), history.store.where(history.last.file)
    lines = [f"Recorded {where}" if new else f"Already recorded in {where}", *drift.drift_lines(summary)]
    outputs.present(summary, lines, drift.markdown(summary))
    sys.exit(summary.status)


@command.command(short_help="Show each benchmark's history.")
@patterns_option("Only these benchmarks.")
@click.option(
    "--last", type=click.IntRange(1), default=SHOWN, metavar="N", help=f"Baselines to show. [default: {SHOWN}]"
)
@output_options(**_DRIFT_FILES, html="Write one page with a plot for each benchmark.")
def show_command(patterns: tuple[str, ...], last: int, outputs: Outputs) -> None:
    """Show each benchmark's history, from baselines/ and the fetched data branch."""
    history = current_history(Path.cwd(), max(last, RECENT))
    summary = summarize(history, last, list(Selection(Settings(), patterns).names(history.last.rows())))
    outputs.present(summary, drift.history_lines(summary), drift.markdown(summary))
    if "html" in outputs.files:
        outputs.write("html", drift.history_page(summary))


@command.command(short_help="Accept the drift so far, and move the anchor.")
@click.option("--reason", default="", metavar="TEXT", help="Kept with the acceptance.")
def accept_command(reason: str) -> None:
    """Accept the drift up to the current baseline, and make that the anchor."""
    _refuse_pull_requests()
    history = current_history(Path.cwd())
    anchor, drifted = history.last.commit[:7], sum(case.flagged for case in history.drifts().values())
    if file := history.accept(reason):
        click.echo(f"Accepted the drift of {wording.count(drifted, 'benchmark')}. The anchor is now {anchor}.")
        click.echo(f"Commit {file}, or send it with `bot baseline push`.")
    else:
        click.echo(f"{anchor} is the anchor already.")


@command.command(short_help="Send new baselines to the remote.")
@click.option("--branch", metavar="NAME", help=f"The branch to add them to. [default: {DATA_BRANCH}]")
@click.option("--remote", default="origin", metavar="NAME", help="[default: origin]")
def push_command(branch: str | None, remote: str) -> None:
    """Add the files in baselines/ that the remote lacks to a branch there. Runs no benchmark, and never forces."""
    _refuse_pull_requests()
    branch = branch or DATA_BRANCH
    files = push(Repository.find(Path.cwd()), remote, branch)
    click.echo(f"Pushed {wording.count(len(files), 'file')} to {branch}." if files else f"Nothing new for {branch}.")


def _refuse_pull_requests() -> None:
    event = os.environ.get("GITHUB_EVENT_NAME", "")
    if event.startswith(("pull_request", "merge_group")):
        raise UserError(f"This is a {event} job, and only merged commits are stored. Run it on a push instead.")
