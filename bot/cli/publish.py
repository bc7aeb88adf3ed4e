"""`bot publish`: post the comment and the status for the current GitHub event."""

import sys
from pathlib import Path

import click

from bot.errors import UserError


@click.command("publish")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--name", default="", help="Keep a comment and a status of this name, apart from other jobs'.")
@click.option("--workflow", metavar="FILE", help="Take a report only from runs of this workflow file.")
@click.option("--skipped", is_flag=True, help="Pass the check as not measured, so that it does not stay pending.")
def command(file: Path | None, name: str, workflow: str | None, skipped: bool) -> None:
    """Post a report as the pull request's comment and status.

    After a workflow_run or an issue_comment event, FILE defaults to the measuring run's artifact.
    """
    from bot.github.check import Check
    from bot.github.event import current_event
    from bot.github.publish import publish_handed_over, publish_own

    event, check = current_event(), Check(name.strip())
    handed_over = event.payload.workflow_run or event.payload.issue
    if skipped and (file or handed_over):
        raise UserError("--skipped stands in place of a report, in the run that would have measured.")
    if handed_over:
        publish_handed_over(event, check, workflow, file)
    elif file or skipped:
        sys.exit(publish_own(event, check, file))
    else:
        raise UserError("Name the report to publish: bot publish FILE.")
