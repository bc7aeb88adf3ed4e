"""`bot publish`: post the comment and the status for the current GitHub event."""

import sys
from pathlib import Path

import click

lazy from bot.github.publish import publish


@click.command("publish")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--name", default="", help="Keep a comment and a status of this name, apart from other jobs'.")
@click.option("--workflow", metavar="FILE", help="Take a report only from runs of this workflow file.")
@click.option("--skipped", is_flag=True, help="Pass the check as not measured, so that it does not stay pending.")
def command(file: Path | None, name: str, workflow: str | None, skipped: bool) -> None:
    """Post a report as the pull request's comment and status.

    After a workflow_run or an issue_comment event, FILE defaults to the measuring run's artifact.
    """
    sys.exit(publish(name.strip(), file, workflow, skipped=skipped))
