"""`bot scan`"""

import sys

import click

from bot.cli import INTERRUPTED
from bot.cli._options import request_options
from bot.cli._output import Outputs, output_options
from bot.cli._progress import measure
from bot.history.scan import scan
from bot.render.scan import scan_lines, scan_page
from bot.request import Request


@click.command("scan")
@click.argument("revisions", metavar="RANGE")
@request_options()
@output_options(json="Write each commit's result as JSON.", html="Write the list as one page.")
def command(revisions: str, request: Request, outputs: Outputs) -> None:
    """Compare each commit of RANGE, such as v1.0..HEAD, with its parent, and list what changed, worst first.

    Stop it with Ctrl-C to see the results so far. The same command then goes on from there.

    Exits 1 if a commit would have blocked, and 2 if none could be compared.
    """
    result = scan(request, revisions, measure)
    outputs.present(result, scan_lines(result))
    if "html" in outputs.files:
        outputs.write("html", scan_page(result))
    sys.exit(INTERRUPTED if len(result.commits) < result.total else result.status)
