"""Finds the `bot` commands in a text, and makes up the revisions and files that they name."""

import re
import shlex
from itertools import takewhile
from typing import NamedTuple

import click

from bot.cli import bot
from bot.model.report import Shard
from bot.model.report_file import encode_report
from tests.render.sample_reports import QUIET, report

_FENCED = re.compile(r"^[ >]*```.*?\n(.*?)^[ >]*```", re.MULTILINE | re.DOTALL)
_SPAN = re.compile(r"`([^`]+)`")
_COMMAND = re.compile(r"(?:^[ >]*|\$ |: |&& |\$\()(?=bot (.*))", re.MULTILINE)
_PLACEHOLDER = re.compile(r"\[.*|.*[${…].*|\.\.\.|(?!HEAD\b)[A-Z][A-Z/.@_]*")
_REVISIONS = ("base", "head", "good", "bad", "commit", "revisions")


class Shown(NamedTuple):
    words: tuple[str, ...]  # Without "bot".
    in_prose: bool = False  # Prose may name a command without the arguments that it needs.

    @property
    def has_placeholders(self):
        return any(map(_PLACEHOLDER.fullmatch, self.words))

    def resolve(self):
        """The click command, and its arguments."""
        command, words = bot, list(self.words)
        while isinstance(command, click.Group) and words and words[0].islower() and words[0].isalpha():
            command = command.get_command(click.Context(command), name := words.pop(0))
            assert command, f"There is no command {name}"
        return command, words

    def parameters(self):
        """Each parameter's values, as typed."""
        command, words = self.resolve()
        parsed, _, _ = command.make_parser(click.Context(command, resilient_parsing=True)).parse_args(words)
        listed = {name: value if isinstance(value, list | tuple) else [value] for name, value in parsed.items()}
        return {name: [value for value in values if isinstance(value, str)] for name, values in listed.items()}


def in_output(text, in_prose=False):
    for line in _COMMAND.findall(text.replace("\\\n", " ")):
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        yield Shown(tuple(takewhile(lambda word: word.strip("();<>|&"), words)), in_prose)


def in_markdown(text):
    for block in _FENCED.findall(text):
        yield from in_output(block)
    for span in _SPAN.findall(_FENCED.sub("", text)):
        yield from in_output(" ".join(span.split()), in_prose=True)


def provide(repo, shown):
    """Make what the command names. Of its revisions, the first is an old commit and the others are the newest."""
    given = shown.parameters()
    ranges = [value for name in _REVISIONS for value in given.get(name, ())]
    names = dict.fromkeys(re.sub(r"[~^].*", "", end) for span in ranges for end in re.split(r"\.{2,3}", span))
    for position, name in enumerate(names):
        if name not in ("", "HEAD", "main"):
            repo.git("tag", name, "HEAD" if position else "HEAD~2")

    reports = given.get("files", ())
    for index, file in enumerate(reports, 1):
        shard = Shard(index, len(reports)) if len(reports) > 1 else None
        repo.write({file: encode_report(report(*QUIET, shard=shard)).decode()})
    inputs = [file for name in ("template", "input_file", "model", "paths") for file in given.get(name, ())]
    repo.write({file.lstrip("!/").replace("*", "x"): "" for file in inputs if ":" not in file})
