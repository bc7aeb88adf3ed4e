"""`bot action`: the steps of action.yml. Users do not type these commands."""

import os
import sys
import tempfile
from pathlib import Path

import click

from bot.cli._options import Decorator, option_group
from bot.github import job
from bot.github.paths import split_list
lazy from bot.github import publish


def _inputs(*names: str) -> Decorator:
    """Add one flag per named input of the Action. The runner passes an omitted input as an empty string."""
    options = [click.option(f"--{name}", default="") for name in names]
    return option_group(options, lambda **given: given | {name: given[name].strip() for name in names})


@click.group("action", hidden=True)
def command() -> None:
    """The steps of the GitHub Action."""


@command.command()
@_inputs("name", "label", "paths", "shard")
def select(name: str, label: str, paths: str, shard: str) -> None:
    """Choose the commits to compare, if this event is to be measured."""
    folder = Path(tempfile.mkdtemp(prefix="opbench-", dir=os.environ.get("RUNNER_TEMP")))
    job.select(name, folder, label, split_list(paths), shard)


@command.command()
@_inputs("name")
def start(name: str) -> None:
    """Set the status to pending."""
    publish.set_pending(name)


@command.command()
@click.argument("base")
@click.argument("head")
@click.option("--folder", required=True, type=Path)
@_inputs("suite", "threshold", "budget", "python", "shard", "arguments")
def measure(base: str, head: str, folder: Path, suite: str, arguments: str, **flags: str) -> None:
    """Compare, and leave a report even if that fails. An empty input leaves the project's setting in force."""
    given = [f"--{flag}={value}" for flag, value in flags.items() if value]
    suites = [f"--suite={path}" for path in split_list(suite)]
    job.measure(folder, [base, head, *suites, *given], arguments)


@command.command()
@_inputs("python")
def build(python: str) -> None:
    """Build the commit that is checked out, so that pull requests find their base in the build cache."""
    job.build(python or None)


@command.command()
@click.argument("shards", type=Path)
@click.option("--folder", required=True, type=Path)
def merge(shards: Path, folder: Path) -> None:
    """Make one report of those below SHARDS, and leave a report even if that fails."""
    job.merge(shards, folder)


@command.command()
@click.argument("file", type=Path)
@_inputs("name")
def conclude(file: Path, name: str) -> None:
    """Write the job summary, and fail unless accepting its regressions could make the report pass.

    A failed job stays red after an acceptance, so only the commit status reports regressions that can be accepted.
    """
    sys.exit(publish.conclude(name, file))
