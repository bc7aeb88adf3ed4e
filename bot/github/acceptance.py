"""Accepting a regression, by replying `/bot accept 35% NAME...` on the pull request."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache

from msgspec import structs

from bot.github.api import Comment
from bot.github.sticky import MARKER
from bot.model.notices import Topic, note
from bot.model.report import Acceptance, Case, Report, without_number

USAGE = "/bot accept 35% NAME..."

_COMMAND = re.compile(r"^ {0,3}(`?)/bot[ \t]+accept\b(.*)$", re.IGNORECASE | re.MULTILINE)
# Commands inside code blocks or HTML comments are ignored.
_CODE_OR_HIDDEN = re.compile(r"^ {0,3}(```|~~~).*?(^ {0,3}\1|\Z)|<!--.*?(-->|\Z)", re.DOTALL | re.MULTILINE)
_SIZE = re.compile(r"(?<!\S)(?:up to )?\+?(\d{1,16}(?:,\d{3}){0,4}(?:\.\d+)?) ?([%x×])[.:,]?(?!\S)", re.IGNORECASE)
_MEMORY = re.compile(r"(?<!\S)(peak|kept)=(\d{1,16}(?:\.\d+)?) ?([KMG])B(?!\S)", re.IGNORECASE)
_BYTES = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def with_acceptances(report: Report, comments: Iterable[Comment], can_write: Callable[[str], bool]) -> Report:
    """Set each case's acceptance from `comments`, clearing any other. The latest command that names a case wins."""
    can_write = cache(can_write)
    names = [case.name for case in report.cases]
    accepted: dict[str, Acceptance] = {}
    # Error messages, keyed by author.
    # Each command replaces its author's earlier messages, so a corrected command removes the error from the report.
    complaints: dict[str, list[str]] = {}
    for author, command in _commands(comments):
        if not can_write(author):
            complaints[author] = [f"Accepting a regression takes write access, which {author} was not found to have."]
            continue
        try:
            up_to, patterns = _parse(_MEMORY.sub("", command).strip())
        except ValueError:
            complaints[author] = [f"The acceptance by {author} needs one size and some names: {USAGE}"]
            continue
        # The user may have left the quotes off a case name that contains spaces, such as `import mylib`.
        if " ".join(patterns) in names or _calls_of(" ".join(patterns), report):
            patterns = [" ".join(patterns)]
        sizes = {kind.lower(): float(size) * _BYTES[unit.upper()] for kind, size, unit in _MEMORY.findall(command)}
        acceptance = Acceptance(author, up_to, sizes.get("peak"), sizes.get("kept"))
        matches = {pattern: _calls_of(pattern, report) or _matching(pattern, names) for pattern in patterns}
        accepted |= {name: acceptance for found in matches.values() for name in found}
        complaints[author] = [
            f"No benchmark is named {pattern}, which {author} accepted." for pattern in patterns if not matches[pattern]
        ]
    cases = tuple(structs.replace(case, accepted=_bounded(accepted.get(case.name), case)) for case in report.cases)
    notes = (note(Topic.ACCEPTANCE, text) for texts in complaints.values() for text in texts)
    return structs.replace(report, cases=cases).with_notices(*notes)


def _bounded(acceptance: Acceptance | None, case: Case) -> Acceptance | None:
    """Fill in the memory limits. Where the command gives none, the accepted time ratio applies to memory too."""
    if acceptance is None:
        return None
    base_peak, base_kept = (case.memory and case.memory.base) or 0, case.kept.base if case.kept else 0
    peak = base_peak * acceptance.up_to if acceptance.peak is None else acceptance.peak
    kept = base_kept * acceptance.up_to if acceptance.kept is None else acceptance.kept
    return structs.replace(acceptance, peak=peak, kept=kept)


def _commands(comments: Iterable[Comment]) -> Iterator[tuple[str, str]]:
    for comment in comments:
        # Skip the bot's own comment. It may be posted as a maintainer, and it quotes text from the measured code.
        # That code could otherwise accept its own regression.
        if comment.author and not comment.body.startswith(MARKER):
            for backtick, command in _COMMAND.findall(_CODE_OR_HIDDEN.sub("", comment.body)):
                yield comment.author, command.strip().removesuffix(backtick)


def _parse(command: str) -> tuple[float, list[str]]:
    """The accepted ratio and the name patterns. The size is a percentage or a factor, and comes first or last."""
    size = next((size for size in _SIZE.finditer(command) if size.start() == 0 or size.end() == len(command)), None)
    if size is None:
        raise ValueError(command)
    number = float(size[1].replace(",", ""))
    up_to = 1 + number / 100 if size[2] == "%" else number
    patterns = shlex.split(command[: size.start()] + command[size.end() :])
    if up_to < 1 or not patterns:
        raise ValueError(command)
    return up_to, patterns


def _calls_of(name: str, report: Report) -> list[str]:
    """The cases that were made from tests for the function with this name."""
    derived = (case.name for case in report.cases if case.origin == "test")
    return [other for other in derived if without_number(other) == without_number(name)]


def _matching(pattern: str, names: Sequence[str]) -> list[str]:
    """The names that match `pattern`. Only `*` is a wildcard; brackets and `?` are literal."""
    if pattern in names:
        return [pattern]
    glob = re.sub(r"[\[?]", r"[\g<0>]", pattern.rstrip(",").strip("`"))
    return [name for name in names if fnmatchcase(name, glob)]
