"""`bot compare`"""

import dataclasses
import sys

import click

from bot.cli._options import request_options, setting_option
from bot.cli._output import Outputs, report_options
from bot.cli._progress import progress_bar
from bot.cli._suite_flags import model_options
from bot.model import gate
from bot.request import Request
from bot.suite.shards import read_shard
lazy from bot.history.comparing import compare_with_history


@click.command("compare")
@click.argument("base", required=False)
@click.argument("head", required=False)
@click.option("--baseline", is_flag=True, help="Compare with the stored baseline at or before BASE.")
@request_options()
@model_options()
@click.option("--base-python", metavar="PATH", help="The interpreter for base, to compare two environments.")
@click.option("--head-python", metavar="PATH", help="The interpreter for head.")
@setting_option("install")
@click.option("--shard", metavar="I/N", help="Time the I-th of N parts of the suite. `bot report` merges them.")
@report_options
def command(request: Request, outputs: Outputs, baseline: bool, **given: str | None) -> None:
    """Tell which benchmarks are slower or faster on HEAD than on BASE.

    BASE defaults to the merge base with the default branch, and HEAD to the working tree with its uncommitted
    changes. Flags override [tool.bot] in base's pyproject.toml.

    Exits 0 if nothing blocks, 1 on a regression or a new failure, and 2 if it could not compare.
    """
    request = dataclasses.replace(
        request if given["install"] is None else request.with_flags(install=given["install"]),
        base=given["base"],
        head=given["head"],
        base_python=given["base_python"] or request.base_python,
        head_python=given["head_python"] or request.head_python,
        shard=None if given["shard"] is None else read_shard(given["shard"]),
    )
    with progress_bar() as progress:
        report = compare_with_history(request, progress, baseline=baseline)
    outputs.deliver(report)
    sys.exit(gate.status(report))
