"""`bot compare`"""

import dataclasses
import sys
from typing import TYPE_CHECKING

import click

from bot.cli._options import request_options
from bot.cli._output import Outputs, output_options
from bot.cli._progress import progress_bar

if TYPE_CHECKING:
    from bot.compare import Request


@click.command("compare", short_help="Tell which benchmarks a change made slower or faster.")
@click.argument("base", required=False)
@click.argument("head", required=False)
@request_options()
@output_options
def command(base: str | None, head: str | None, request: "Request", outputs: Outputs) -> None:
    """Tell which benchmarks are slower or faster on HEAD than on BASE.

    BASE defaults to the merge base with the default branch, and HEAD to the working tree with its uncommitted
    changes. Flags override [tool.bot] in base's pyproject.toml.

    Exits 0 if nothing blocks, 1 on a regression or a new failure, and 2 if it could not compare.
    """
    from bot.compare import compare

    with progress_bar() as progress:
        report = compare(dataclasses.replace(request, base=base, head=head), progress)
    outputs.deliver(report)
    sys.exit(report.status)
