"""`bot report`: show a saved report again."""

import sys
from pathlib import Path
from typing import TextIO

import click

from bot.cli._output import Outputs, output_options
from bot.errors import UserError


@click.command("report")
@click.argument("file", type=click.Path(path_type=Path))
@output_options
@click.option(
    "--template", type=click.File(encoding="utf-8-sig", errors="replace"), help="Use this template for --markdown."
)
def command(file: Path, outputs: Outputs, template: TextIO | None) -> None:
    """Show a saved report, and exit as the comparison did."""
    from bot.records import read_report

    if outputs.markdown and outputs.markdown.resolve() == file.resolve():
        raise UserError(f"--markdown would overwrite the report, {file}.")
    if template and not outputs.markdown:
        raise UserError("--template shapes the comment, so it needs --markdown FILE.")
    report = read_report(file)
    outputs.deliver(report, template.read() if template else None)
    sys.exit(report.status)
