"""The flags that several commands share."""

import ast
import dataclasses
import functools
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from bot.errors import UserError
from bot.model.settings import NO_TESTS, SETTINGS, dashed
from bot.project.git import Repository
from bot.request import Request, Statement
lazy from bot.suite.location import from_root

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

# Settings for results other than times, such as causes and memory. Only `bot compare` has flags for them.
EXPLAINING = ("explain", "memory", "memory_threshold", "counts", "unmeasured")
_REPEATABLE = ("suite", "tests", "tag")


def option_group(options: Sequence[Decorator], convert: Callable[..., dict[str, Any]]) -> Decorator:
    """Add the options to a command. `convert` maps the parsed arguments to the arguments that the command receives."""

    def decorate(command: Command) -> Command:
        converted: Command = functools.wraps(command)(lambda **given: command(**convert(**given)))
        return functools.reduce(lambda decorated, option: option(decorated), reversed(options), converted)

    return decorate


def setting_option(name: str) -> Decorator:
    setting = SETTINGS[name]
    return click.option(f"--{dashed(name)}", metavar=setting.metavar, help=setting.help, multiple=name in _REPEATABLE)


def patterns_option(help: str) -> Decorator:
    return click.option("-k", "patterns", metavar="PATTERN", multiple=True, help=f"{help} Repeatable.")


def request_options(*, without: tuple[str, ...] = (), in_place: bool = False) -> Decorator:
    """Add the flags that say what to measure and how. The command receives them as `request`, without revisions.

    With `in_place`, the command needs no git repository, and suite paths stay as the user typed them.
    """
    names = [name for name, setting in SETTINGS.items() if setting.help and name not in (*without, "install")]
    options = [
        patterns_option("The case of this name, or else all that contain it."),
        *map(setting_option, names),
        click.option("--python", metavar="PATH", help="The interpreter that has torch and the project's dependencies."),
    ]
    if not in_place and "all" not in without:
        options.append(click.option("--all", is_flag=True, help="Also time the cases that run nothing that changed."))
    if "stmt" not in without:
        options += [
            click.option("--stmt", metavar="CODE", help="Time this statement instead of a suite. torch is imported."),
            click.option("--setup", metavar="CODE", multiple=True, help="Runs once before --stmt. Repeatable."),
        ]

    def to_request(patterns: tuple[str, ...], python: str | None, **rest: Any) -> dict[str, Any]:
        flags = {name: text for name in names if (text := rest.pop(name)) not in (None, ())}
        request = Request(Repository(Path.cwd()), patterns=patterns, base_python=python, head_python=python)
        request = dataclasses.replace(request, every_case=rest.pop("all", False))
        request = _with_statement(request.with_flags(**flags), rest.pop("stmt", None), rest.pop("setup", ()))
        return {"request": request if in_place else _at_repository_root(request), **rest}

    return option_group(options, to_request)


def _with_statement(request: Request, stmt: str | None, setup: tuple[str, ...]) -> Request:
    if stmt is None:
        if setup:
            raise UserError("--setup needs --stmt.")
        return request
    if "suite" in request.overrides:
        raise UserError("--stmt replaces the suite, so it cannot go with --suite.")
    statement = Statement(_code("--stmt", stmt), "\n".join(_code("--setup", text) for text in setup))
    return dataclasses.replace(request, statement=statement)


def _at_repository_root(request: Request) -> Request:
    """Make paths relative to the repository root, where each side of a comparison looks for them."""
    request = dataclasses.replace(request, repository=Repository.find(Path.cwd()))
    places = {
        name: [
            path if (name, path) == ("tests", NO_TESTS) else from_root(path, Path.cwd(), request.repository)
            for path in paths
        ]
        for name in ("suite", "tests")
        if (paths := request.flags.get(name))
    }
    return request.with_flags(**places)


def _code(flag: str, text: str) -> str:
    code = textwrap.dedent(text).strip()
    try:
        if not ast.parse(code).body and flag == "--stmt":
            raise UserError("--stmt is empty.")
    except SyntaxError as error:
        raise UserError(f"{flag} is not valid Python: {error.msg}.") from error
    return code
