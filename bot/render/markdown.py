"""The report as a pull request comment. Whole rows are left out until it fits GitHub's size limit."""

import math
from bisect import bisect_right
from collections.abc import Callable
from functools import cache
from itertools import groupby
from urllib.parse import quote

from jinja2 import PackageLoader, StrictUndefined, Template, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup
from msgspec import Struct
from msgspec.structs import asdict, replace

from bot.errors import UserError
from bot.model import gate
from bot.model.report import COMPARED, Report, Verdict
from bot.render import escape
from bot.render.rows import worst_first
from bot.render.view import ReportView, view

COMMENT_BYTES = 64_000  # GitHub allows 65,536. The rest is room for the publisher's hidden marker.
SUMMARY_BYTES = 1_000_000  # GitHub allows 1 MiB in a job summary.

_ICONS = {"good": "🟢", "unmeasured": "⚪", "bad": "🔴", "caution": "⚠️"}
# A lower bound on a row's size in bytes. It limits how many rows are tried when fitting a comment to its size limit.
_SMALLEST_ROW = 16
# When a comment is shortened, every list gets this many rows before any list gets more, so that none disappears.
_FIRST_ROWS = 3
_NAMES_TO_ACCEPT = 5  # The suggested `/bot accept` reply lists at most this many cases, so that it stays readable.
_AS_A_FACTOR = 10  # From this ratio up, the suggested reply gives a factor instead of a percentage.
_MEMORY_ROOM = 1.05  # The suggested memory limits are this multiple of the measured sizes, to allow for noise.


class CommentContext(Struct, frozen=True):
    """Where the comment appears. Unlike the report, these values are trusted."""

    name: str = ""  # The check's name, if a pull request has several checks.
    link: str = ""  # The address of the full report.
    # True on a pull request.
    # The comment then suggests a `/bot accept` reply, and adds a `git fetch` to the command that reproduces the result.
    pull_request: bool = False
    folder: str = ""  # The project's folder, if it is not the repository's root. The command to reproduce runs there.


def comment(
    report: Report, context: CommentContext | None = None, *, template: str | None = None, limit: int = COMMENT_BYTES
) -> str:
    """Render `report` in at most `limit` bytes. `template` is the source of a project's own template."""
    context = context or CommentContext()
    full = view(report)
    # On a pull request, head is a merge commit made by GitHub.
    # The reader's clone lacks it, so it must be fetched first.
    fetch = f"git fetch origin {escape.shell_word(report.head.commit)} && " if context.pull_request else ""
    enter = f"cd {escape.shell_word(context.folder)} && " if context.folder else ""
    extras = {
        "icon": Markup(_ICONS[full.tone]),
        "name": context.name,
        "link": Markup(quote(context.link, safe=":/?#=&%")),
        "reproduce": full.reproduce and _unless_too_long(fetch + enter + full.reproduce),
        "accept": _unless_too_long(_accept(report)) if context.pull_request else "",
    }
    layout = _load(template)

    def render(rows: int) -> str:
        try:
            return layout.render(asdict(_cut(full, rows)) | extras).strip() + "\n"
        except Exception as error:
            if template is None:
                raise
            raise UserError(f"The comment template failed: {error}.") from error

    return _longest_that_fits(render, sum(_list_lengths(full)), limit)


def _longest_that_fits(render: Callable[[int], str], rows: int, limit: int) -> str:
    rows = min(rows, limit // _SMALLEST_ROW)
    if len((text := render(rows)).encode()) <= limit:
        return text
    first_too_long = bisect_right(range(rows), limit, key=lambda count: len(render(count).encode()))
    if first_too_long == 0:
        raise UserError(f"The comment template gives more than {limit:,} bytes even with no rows.")
    return render(first_too_long - 1)


def _list_lengths(full: ReportView) -> list[int]:
    return [len(full.obstacles), len(full.notes), *(section.total for section in full.sections.values())]


def _cut(full: ReportView, rows: int) -> ReportView:
    """Keep `rows` rows in all: the first few of every list, then the rest by importance."""
    lengths = _list_lengths(full)
    kept = [0] * len(lengths)
    for most in (_FIRST_ROWS, max(lengths)):
        for index, length in enumerate(lengths):
            kept[index] = max(kept[index], min(length, most, kept[index] + rows - sum(kept)))
    obstacles, notes, *others = kept
    sections = {
        key: replace(section, rows=section.rows[:number])
        for (key, section), number in zip(full.sections.items(), others, strict=True)
    }
    kept_obstacles, kept_notes = _first(full.obstacles, obstacles), _first(full.notes, notes)
    return replace(full, obstacles=kept_obstacles, notes=kept_notes, sections=sections)


def _first(sentences: tuple[str, ...], number: int) -> tuple[str, ...]:
    left_out = len(sentences) - number
    return (*sentences[:number], f"And {left_out:,} more.") if left_out else sentences


def _unless_too_long(command: str) -> str:
    """A clipped command would do the wrong thing, so a long command is left out."""
    return command if len(command) <= escape.MAX_SPAN else ""


def _accept(report: Report) -> str:
    """The reply that accepts the worst regressions, with room for the next run's noise."""
    cases = [case for case in worst_first(report.having(*COMPARED)) if gate.blocks(case)][:_NAMES_TO_ACCEPT]
    if not cases:
        return ""
    slower = [case for case in cases if case.verdict is Verdict.REGRESSION]
    largest = max((ratio for case in slower for ratio in (case.ratio or 1, *(case.interval or ()))), default=1)
    if largest >= _AS_A_FACTOR:
        sizes = [f"{math.floor(largest) + 1}x"]
    else:
        sizes = [f"{5 * (math.floor(max(0, largest - 1) * 20) + 1)}%"]  # The next multiple of 5%.
    grown = [case for case in cases if case.memory_blocks]
    peaks = [case.memory.head for case in grown if case.memory and case.memory.grew]
    for kind, measured in (("peak", peaks), ("kept", [case.kept.head for case in grown if case.kept])):
        if measured:
            limit = max(measured) * _MEMORY_ROOM
            unit, name = (1 << 20, "MB") if limit >= 10 << 20 else (1 << 10, "KB")
            sizes.append(f"{kind}={math.ceil(limit / unit)}{name}")
    return " ".join(["/bot accept", *sizes, *(escape.shell_word(case.name) for case in cases)])


@cache
def _load(source: str | None) -> Template:
    # `finalize` escapes each value for Markdown, unless it is already Markup.
    # Autoescaping is on only so that macros return Markup, which keeps their output from being escaped twice.
    environment = ImmutableSandboxedEnvironment(
        loader=PackageLoader("bot.render"),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else Markup(escape.prose(str(value))),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["code"] = lambda text: Markup(escape.code(str(text)))
    environment.filters["code_block"] = lambda text: Markup(escape.code_block(str(text)))
    environment.filters["html_code"] = lambda text: Markup(escape.html_code(str(text)))
    environment.filters["runs"] = lambda rows: [list(run) for _, run in groupby(rows, lambda row: row.leader)]
    environment.filters["sentence"] = _sentence
    try:
        return environment.get_template("comment.md.j2") if source is None else environment.from_string(source)
    except TemplateSyntaxError as error:
        raise UserError(f"The comment template has an error on line {error.lineno}: {error.message}") from error


def _sentence(text: str) -> Markup:
    """The first line as a paragraph. Further lines, such as the end of a build log, follow as a code block."""
    first, _, rest = text.strip().partition("\n")
    block = f"\n\n{escape.code_block(rest[-4 * escape.MAX_SPAN :])}" if rest else ""
    return Markup(escape.prose(first) + block)
