"""Where a command's result goes: the terminal, and the files that its flags name."""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

import click
import msgspec
lazy from rich.console import Console

from bot.cli._options import Decorator, option_group
from bot.errors import UserError
from bot.model.report import Report
from bot.model.settings import dashed
from bot.render.findings import report_json
lazy from bot.render.markdown import comment
lazy from bot.render.page import page
lazy from bot.render.terminal import show

STDOUT = Path("-")


class Outputs:
    """A command's output files, keyed by flag, and the stream for its human-readable output."""

    def __init__(self, files: Mapping[str, Path | None]) -> None:
        self.files = {flag: path for flag, path in files.items() if path}
        for (flag, path), (later_flag, later_path) in itertools.combinations(self.files.items(), 2):
            if path.resolve() == later_path.resolve():
                raise UserError(f"--{dashed(flag)} and --{dashed(later_flag)} both name the same file, {path}.")
        self.terminal = sys.stderr if STDOUT in self.files.values() else sys.stdout

    def say(self, lines: Iterable[str]) -> None:
        say(lines, self.terminal)

    def write(self, flag: str, content: str | bytes, mode: str = "wb") -> None:
        """Write the flag's file, if the flag was given."""
        if path := self.files.get(flag):
            try:
                with _ignoring_closed_pipe(), click.open_file(path, mode) as file:
                    file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            except OSError as error:
                raise UserError(f"Cannot write {path}: {error.strerror}.") from error

    def present(self, result: object, lines: Iterable[str], markdown: str = "") -> None:
        """Print the lines, and write `result` for --json and `markdown` for --markdown."""
        self.say(lines)
        self.write("json", msgspec.json.encode(result) + b"\n")
        self.write("markdown", markdown)

    def deliver(self, report: Report, template: str | None = None) -> None:
        """Write the files and print the table. `template` is the source of a project's own comment template."""
        try:
            if "json" in self.files:
                self.write("json", report_json(report))
            if "markdown" in self.files:
                self.write("markdown", comment(report, template=template))
            if "html" in self.files:
                self.write("html", page(report))
        finally:
            # The verdict is shown even if a file could not be written.
            with (console := Console(file=self.terminal)).capture() as captured:
                show(report, console)
            self.say(captured.get().splitlines())


def say(lines: Iterable[str], stream: TextIO | None = None) -> None:
    with _ignoring_closed_pipe():
        click.echo("".join(f"{line}\n" for line in lines), stream, nl=False, color=True)


@contextlib.contextmanager
def _ignoring_closed_pipe() -> Iterator[None]:
    """After `| head` has quit, click would exit with status 1, which means a regression."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class Destination(click.Path):
    """A path to a writable file. The path is checked up front, so that a typo does not waste a whole run."""

    def __init__(self) -> None:
        super().__init__(dir_okay=False, readable=False, writable=True, allow_dash=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if not os.path.basename(value):  # noqa: PTH119 (Path would drop the trailing slash)
            self.fail(f"{value!r} does not name a file.", param, ctx)
        path = Path(os.fsdecode(super().convert(Path(value).expanduser(), param, ctx)))
        if path == STDOUT:
            return path
        if not path.exists():
            try:
                path.touch()
                path.resolve().unlink()
            except OSError as error:
                self.fail(f"Cannot write {path}: {error.strerror}.", param, ctx)
        return path.absolute()


def output_options(**helps: str) -> Decorator:
    """Add one output file flag per keyword. The command receives all the files in one argument, `outputs`."""

    def to_outputs(**rest: Any) -> dict[str, Any]:
        return {"outputs": Outputs({flag: rest.pop(flag) for flag in helps}), **rest}

    options = [click.option(f"--{flag}", type=Destination(), metavar="FILE", help=text) for flag, text in helps.items()]
    return option_group(options, to_outputs)


report_options = output_options(
    json="Write the report, with its raw samples.",
    markdown="Write the pull request comment.",
    html="Write one page with plots, to sort and filter.",
)
