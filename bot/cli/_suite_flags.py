"""operator_benchmark's flags for choosing cases, shared by `run` and `list`, and the flags that describe a model."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from bot.cli._options import EXPLAINING, Decorator, option_group
from bot.errors import UserError
from bot.model.settings import SETTINGS, dashed
from bot.request import Request
lazy from bot.run.cases import Filters
lazy from bot.run.model import Model
lazy from bot.suite.location import from_root

# Settings that `bot run` and `bot list` leave out of `request_options`. All but "device" apply only to comparisons.
# Both commands get their --device flag from `filter_options` instead.
NOT_FOR_ONE_TREE = ("tests", "threshold", "budget", "suite_from", "device", *EXPLAINING)

# Click attributes for a switch: a flag with an optional yes or no value.
SWITCH: dict[str, Any] = {"type": click.BOOL, "is_flag": False, "flag_value": "yes", "metavar": "[yes|no]"}
_ANSWERS = ("yes", "y", "true", "t", "on", "1", "no", "n", "false", "f", "off", "0")


class _UnderscoreOption(click.Option):
    """An option that may also be spelt with underscores, as in operator_benchmark. The help shows only dashes."""

    @property
    def spellings(self) -> list[str]:
        return list(dict.fromkeys([*self.opts, *(f"--{name[2:].replace('-', '_')}" for name in self.opts)]))

    def add_to_parser(self, parser: Any, ctx: click.Context) -> None:
        shown, self.opts = self.opts, self.spellings
        super().add_to_parser(parser, ctx)
        self.opts = shown


class WithSwitches(click.Command):
    """A command whose switches consume the next word only if it means yes or no, so a suite can follow a switch."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [param for param in self.params if isinstance(param, _UnderscoreOption)]
        switches = {name for option in options if option.metavar == SWITCH["metavar"] for name in option.spellings}
        words = [
            f"{word}=yes" if word in switches and following.lower() not in _ANSWERS else word
            for word, following in itertools.pairwise([*args, ""])
        ]
        return super().parse_args(ctx, words)


def flag(*names: str, **attributes: Any) -> Decorator:
    return click.option(*names, names[0][2:].replace("-", "_"), cls=_UnderscoreOption, **attributes)


def _to_filters(request: Request, suites: tuple[str, ...], **rest: Any) -> dict[str, Any]:
    if "pytorch" not in (rest.pop("framework") or "PyTorch").lower():
        raise UserError("--framework must include PyTorch, the only one that is supported.")
    if suites and request.statement:
        raise UserError("--stmt replaces the suite, so it cannot go with one.")
    for name, values in (("suite", suites), ("tag", _words(rest.pop("tag_filter")))):
        if values:
            request = request.with_flags(**{name: (*request.flags.get(name, ()), *values)})
    if (device := rest.pop("device")) not in (None, "None"):
        request = request.with_flags(device=device)
    filters = Filters(
        _words(rest.pop("operators")),
        _initials(_words(rest.pop("operator_range"))),
        rest.pop("test_name"),
        bool(rest.pop("forward_only")),
    )
    return {"request": request, "filters": filters, **rest}


_FILTER_FLAGS = [
    click.argument("suites", metavar="[SUITE]...", nargs=-1),
    flag("--device", metavar=SETTINGS["device"].metavar, help=SETTINGS["device"].help),
    flag("--tag-filter", metavar="TAG", help="The same as --tag."),
    flag("--operators", metavar="NAME[,NAME]", help="Only these operators."),
    flag("--operator-range", metavar="a-c,e", help="Only operators that start with these letters."),
    flag("--test-name", metavar="NAME", help="Only the case of exactly this name, whatever its tag."),
    flag("--forward-only", **SWITCH, help="Leave out backward cases."),
    flag("--framework", hidden=True),
]

# Apply this decorator below `request_options`. The command receives an updated `request`, and `filters`.
filter_options = option_group(_FILTER_FLAGS, _to_filters)


def _words(text: str | None) -> tuple[str, ...]:
    """Split a comma-separated list. The text "None" means no filter, as in operator_benchmark."""
    return () if text in (None, "None") else tuple(filter(None, map(str.strip, str(text).split(","))))


def _initials(ranges: Sequence[str]) -> frozenset[str]:
    letters: set[str] = set()
    for text in ranges:
        ends = re.fullmatch(r"(\w)(?:\s*-\s*(\w))?", text.lower())
        if not ends or ends[1] > (last := ends[2] or ends[1]):
            raise UserError(f"Bad value {text!r} in --operator-range: expected letters such as a-c,e.")
        letters.update(map(chr, range(ord(ends[1]), ord(last) + 1)))
    return frozenset(letters)


_MODEL_FLAGS = {
    "model": ("FILE|MODULE:FACTORY", "Time a whole model: a torch.export file, a TorchScript file or a factory."),
    "input_dims": ("1,3,8,8[;...]", "The shape of each of the model's inputs."),
    "input_type": ("TYPE[;...]", "The type of each input. [default: float]"),
    "input_memory_format": ("FORMAT[;...]", "The memory format of each input. [default: contiguous_format]"),
    "input_file": ("FILE[,...]", "Read the inputs from .pt or .npy files."),
    "input": ("NAME[,...]", "Pass the inputs as keyword arguments of these names."),
}


def model_options(*, in_place: bool = False) -> Decorator:
    """Add the model flags, which become the request's statement.

    Apply this decorator below `request_options`. With `in_place`, the command also receives `is_model`.
    """
    options = [flag(f"--{dashed(name)}", metavar=form, help=text) for name, (form, text) in _MODEL_FLAGS.items()]

    def to_statement(request: Request, **rest: Any) -> dict[str, Any]:
        given = {name: value for name in _MODEL_FLAGS if (value := rest.pop(name)) is not None}
        if in_place:
            rest["is_model"] = bool(given)
        return {"request": _for_model(request, given, in_place) if given else request, **rest}

    return option_group(options, to_statement)


def _for_model(request: Request, given: dict[str, str], in_place: bool) -> Request:
    def locate(file: str) -> str:
        """The path for workers to open. In a comparison, each side reads its own copy of a tracked file."""
        path = str(Path(file).expanduser().absolute())
        return path if in_place else from_root(path, Path.cwd(), request.repository)

    if "model" not in given:
        raise UserError(f"--{dashed(next(iter(given)))} needs --model.")
    if request.statement or request.patterns or "suite" in request.overrides:
        raise UserError("--model replaces the suite, so it cannot go with --suite, --stmt or -k.")
    device = request.overrides.get("device", "cpu")
    return dataclasses.replace(request.with_flags(device=device), statement=Model(**given).statement(locate, device))
