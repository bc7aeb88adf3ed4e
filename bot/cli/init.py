"""`bot init`: set a repository up for the pull request check."""

import re
from collections.abc import Iterator
from pathlib import Path

import click

from bot import scaffold
from bot.errors import UserError
from bot.github.check import StatusCheck
from bot.github.paths import Paths, split_list
from bot.project.declared import read_text
from bot.project.git import Repository, listing
from bot.project.monorepo import nearest_package
from bot.render.escape import plain
from bot.scaffold.hosting import may_be_on_github, remote_hosts
from bot.scaffold.install import choose_install
from bot.scaffold.origin import UNKNOWN_REPOSITORY, own_action
from bot.scaffold.survey import survey

_STEPS_ELSEWHERE = (
    "In your CI, fetch the target branch and run: bot compare origin/TARGET...HEAD --html report.html\n"
    "     It exits 1 on a regression. Only the comment, the status and `/bot accept` need GitHub.",
    "If that host is a GitHub Enterprise Server, run this again with --action OWNER/REPO@REF.",
)


@click.command("init")
@click.option("--label", help="Measure only pull requests that have this label.")
@click.option("--path", "paths", multiple=True, metavar="GLOB", help="Measure only changes to these paths. Repeatable.")
@click.option("--shards", type=click.IntRange(1, 256), default=1, metavar="N", help="Split the suite over N jobs.")
@click.option("--name", help="The check's name, if the repository has several. [default: the project's subfolder]")
@click.option("--action", metavar="OWNER/REPO@REF", help="The Action to use. [default: where this bot came from]")
def command(label: str | None, paths: tuple[str, ...], shards: int, name: str | None, action: str | None) -> None:
    """Write the workflows and the settings for the project in this folder. Nothing is overwritten."""
    if action and not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+|\./[\w./-]*", action):
        raise UserError(f"Bad value --action {action!r}: expected OWNER/REPO@REF, or ./PATH in this repository.")
    root = Repository.find(Path.cwd()).root
    repository = Repository(root, nearest_package(Path.cwd().resolve(), root).relative_to(root))
    folder = "/".join(repository.project.parts)
    if unfit := [text for text in (label or "", folder, *paths) if not text.isprintable() or "${{" in text]:
        raise UserError(f"{unfit[0]!r} cannot be written into a workflow as plain text.")
    check = StatusCheck(name) if name else StatusCheck.for_folder(folder)
    if globs := [glob for path in paths for glob in split_list(path)]:
        Paths(globs).require_matches(listing(root, "ls-files", "--cached", "--others", "--exclude-standard"))

    # Work everything out before writing, so that an error leaves the project unchanged.
    found = survey(root / repository.project)
    findings, additions = [found.summary()], [scaffold.settings(repository, found)]
    is_empty = not (found.tests or found.suites)
    steps = [
        *["Write a unit test, or a benchmark in bench_suite/. Until then, the check cannot pass."] * is_empty,
        "Try it on your last commit: bot compare HEAD~1 HEAD",
    ]
    if action or may_be_on_github(repository):
        install = choose_install(repository)
        choices = scaffold.Choices(action or own_action(), check.name, check.context, label, globs, shards)
        additions[:0] = workflows = list(scaffold.workflows(repository, choices, found, install))
        findings += [f"The workflows install the dependencies from {install.source}."]
        has_flags = bool(action or label or paths or shards > 1)
        steps = [*_editing_steps(root, workflows, has_flags), *steps, *_github_steps(repository, check)]
    else:
        findings += [f"This repository is on {', '.join(remote_hosts(repository))}, so it gets no GitHub workflows."]
        steps += _STEPS_ELSEWHERE

    for finding in findings:
        click.echo(plain(finding))
    for addition in additions:
        verb = "Kept" if addition.text is None else "Added to" if (root / addition.path).exists() else "Wrote"
        scaffold.write(root, addition)
        click.echo(f"{verb} {addition.path}")
    click.echo("\nNext:")
    for number, step in enumerate(steps, 1):
        click.echo(f"  {number}. {step}")


def _editing_steps(root: Path, workflows: list[scaffold.Addition], has_flags: bool) -> Iterator[str]:
    if has_flags and any(workflow.text is None for workflow in workflows):
        yield "Your flags did not reach the workflows that were kept. To apply them, delete those and run this again."
    if any(UNKNOWN_REPOSITORY in (workflow.text or read_text(root / workflow.path)) for workflow in workflows):
        yield (
            f"In the workflows, replace {UNKNOWN_REPOSITORY}@... with the bot's GitHub repository and a commit of it.\n"
            "     This copy was not installed from GitHub, so it cannot tell them."
        )


def _github_steps(repository: Repository, check: StatusCheck) -> Iterator[str]:
    if not remote_hosts(repository):
        yield "Push this repository to GitHub, where the workflows run. `bot compare` works without that."
    yield "Commit these files to the default branch. Pull requests get a comment from then on."
    yield f"To block merges, require the status `{check.context}` in the branch's protection rules."
