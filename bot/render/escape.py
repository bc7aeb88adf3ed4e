"""Names, errors and output come from the measured code. These functions keep them text wherever they are shown."""

import html
import re
import shlex
from functools import lru_cache
from itertools import groupby

MAX_SPAN = 1000  # Characters of one string in Markdown, so that no single row can fill a comment.

# A CI runner obeys "::command::" at the start of a line, and "##[command]" anywhere in it.
_COMMAND = re.compile(r"^\s*:(?=:)|##(?=\w*\[)")
# A word or a short number, which neither Markdown nor GitHub's mentions and autolinks give a meaning.
_INERT = re.compile(
    r"\(?(?![a-fA-F]{7})([^\W\d_]+(['-][^\W\d_]+)*|[+−]?\d{1,6}([.,]\d{1,3})*[%×]?|×)\)?[.,;:]?",
)
_WORD = re.compile(r"(?:\[\d+(?:, \d+)*\]|\S)+")  # A shape is one word.


def plain(text: str) -> str:
    """One line that is safe in a terminal and in a CI log."""
    return _COMMAND.sub(lambda match: match[0][:-1] + "\\" + match[0][-1], _visible(text))


def plain_lines(text: str) -> list[str]:
    return [plain(line.expandtabs(4)) for line in text.rstrip().splitlines()]


def _visible(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shell_word(word: str) -> str:
    """One argument of a command line, spelt so that `plain` leaves it alone and a shell reads it back exactly."""
    if word.isprintable() and "##" not in word:
        return shlex.quote(word)
    letters = (
        c if c.isprintable() and c not in "#'\\" else "".join(f"\\x{byte:02x}" for byte in c.encode(errors="replace"))
        for c in word
    )
    return f"$'{''.join(letters)}'".replace("\\x0a", "\\n")


@lru_cache(maxsize=1 << 15)
def code(text: str) -> str:
    """Markdown code. A pipe stands between two spans, the one spelling that is right in a table and outside it."""
    return "\\|".join(_span(part) for part in plain(_clip(text)).split("|"))


def html_code(text: str) -> str:
    """Code inside an HTML element, where Markdown is not read."""
    return f"<code>{html.escape(plain(_clip(text)))}</code>"


def _span(text: str) -> str:
    if not text.strip():
        return text
    ticks = _fence(text, 1)
    padding = " " if text[0] in "` " or text[-1] in "` " else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


@lru_cache(maxsize=1 << 15)
def prose(text: str) -> str:
    """A sentence in Markdown, in which anything but plain words and numbers is code."""
    runs = groupby(_WORD.findall(_clip(text)), key=lambda word: bool(_INERT.fullmatch(word)))
    sentence = " ".join(" ".join(words) if inert else _quoted(" ".join(words)) for inert, words in runs)
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", sentence)  # "1. " would start a list.


def _quoted(words: str) -> str:
    return code(words[:-1]) + words[-1] if words[-1] in ".,;" else code(words)


def code_block(text: str) -> str:
    body = "\n".join(plain_lines(text))
    fence = _fence(body, 3)
    return f"{fence}text\n{body}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _clip(text: str) -> str:
    return text if len(text) <= MAX_SPAN else text[: MAX_SPAN - 1] + "…"
