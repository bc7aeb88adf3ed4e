"""The `bot` command. Each public module in this package defines one subcommand, as `command`.

`bot --help` imports no subcommand. Slow imports, such as PyGithub's, are lazy.
"""

import importlib
import io
import os
import pkgutil
import sys
import traceback
from typing import NoReturn

import click

from bot.errors import ERROR_PREFIX, UserError, suggestion
lazy from bot.render.escape import plain_lines

COULD_NOT_RUN = 2  # The exit status of any error. Status 1 is kept for regressions.
INTERRUPTED = 130  # The status that shells give a program stopped by Ctrl-C.

SUMMARIES = {
    "baseline": "Keep and read the default branch's history.",
    "bisect": "Find the commit that changed a benchmark.",
    "compare": "Tell which benchmarks a change made slower or faster.",
    "demo": "Compare two commits of a small example project.",
    "init": "Write the workflows and the settings for the pull request check.",
    "list": "Print the names of a suite's benchmarks.",
    "path": "Print the folder in which scripts and editors find a suite's imports.",
    "publish": "Post a report as the pull request's comment and status.",
    "report": "Show a saved report, and exit as the comparison did.",
    "run": "Time a suite, a statement or a model, with nothing to compare it to.",
    "scan": "List the commits of a range that made something slower or faster.",
    "selftest": "Measure this machine's false alarms and the smallest change it catches.",
}


class Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([*SUMMARIES.items()])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError as error:  # Click would exit with status 1, which means a regression.
            raise UserError("A pipe was closed before the command had finished.") from error

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in (known := self.list_commands(ctx)):
            raise click.UsageError(f"No such command {cmd_name!r}.{suggestion(cmd_name, known)}")
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="opbench-bot")
def bot() -> None:
    """Tell whether a change made a PyTorch project slower."""


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Replace characters that the console cannot encode, such as "−". Otherwise printing would raise an error.
        # GitHub's runner reads UTF-8 on every system, though on Windows Python would write cp1252.
        sys.stdout.reconfigure(encoding="utf-8" if os.environ.get("GITHUB_ACTIONS") else None, errors="replace")
    try:
        sys.exit(bot.main(prog_name="bot", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        click.echo(f"{ERROR_PREFIX}{error.format_message()}", err=True)
    except (UserError, OSError) as error:
        # The error may quote a build's log, whose lines a CI runner must not take for commands.
        click.echo(ERROR_PREFIX + "\n".join(plain_lines(str(error))), err=True)
    except click.Abort:
        sys.exit(INTERRUPTED)
    except Exception:
        # Python exits with status 1 after a crash, which callers would mistake for a regression.
        traceback.print_exc()
    sys.exit(COULD_NOT_RUN)
