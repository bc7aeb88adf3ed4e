"""The settings: `[tool.bot]` in the measured project's pyproject.toml, overridden by flags."""

import re
import shlex
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

from msgspec import Struct, field, structs

from bot.errors import UserError, suggestion
from bot.model.report import Definition

BUNDLED = "bundled"  # The value of `suite` that selects the suite shipped with the bot.
DEFAULT_SUITE = "bench_suite"
NO_TESTS = "none"  # The value of `tests` that makes no cases from the unit tests.
# The git branch that stores the baselines/ folder if the project's default branch is protected.
DATA_BRANCH = "opbench-baselines"
TIMES_ONLY = {"explain": "off", "memory": "report", "counts": "report"}  # Overrides for commands that show only times.

_NUMBER = r"(\d+\.?\d*|\.\d+)"
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}


def _percentage(value: object) -> float:
    """Read "3%" as 0.03. A bare number is refused, since 0.5 could mean 0.5% or 50%."""
    match = re.fullmatch(rf"\+?{_NUMBER}\s*%", str(value).strip())
    if not match or float(match[1]) == 0:
        raise ValueError('expected a percentage above zero with its sign, such as "3%"')
    return float(match[1]) / 100


def _duration(value: object) -> float:
    """Read "90s", "10m" or "1h 30m" as seconds. A bare number is refused, since its unit is unknown."""
    text = str(value).strip().lower()
    part = rf"{_NUMBER}\s*({'|'.join(sorted(_SECONDS, key=len, reverse=True))})s?\s*"
    if re.fullmatch(f"(?:{part})+", text):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, text))
        if seconds > 0:
            return seconds
    raise ValueError('expected a time above zero with its unit, such as "90s" or "10m"')


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("expected some text")
    return value.strip()


def _or_none(parse: Parser) -> Parser:
    return lambda value: parse("none" if value is False else value)


def _several(value: object) -> list[object]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    if not values:
        raise ValueError("expected at least one value")
    return values


def _paths(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_text(item).replace("\\", "/") for item in _several(value)))


def _words(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_text(word) for item in _several(value) for word in _text(item).split(",")))


def _arguments(value: object) -> tuple[str, ...]:
    """Read a list of arguments, or one string that is split as a shell would."""
    return tuple(map(_text, value)) if isinstance(value, list) else tuple(shlex.split(_text(value)))


def _counts(value: object) -> tuple[int, ...]:
    words = [word.strip() for item in _several(value) for word in str(item).split(",")]
    if not all(word.isdecimal() and int(word) > 0 for word in words):
        raise ValueError("expected whole numbers from 1 up, such as 1,4")
    return tuple(dict.fromkeys(map(int, words)))


Parser = Callable[[object], Any]  # A parser raises a ValueError that says what input it expected.


class Setting(NamedTuple):
    """How users write one setting, in pyproject.toml or as a flag."""

    parse: Parser
    metavar: str
    default: str  # The default value, as a user would write it.
    help: str  # A setting without help has no flag.
    unset: object = None  # The value if there is no default.

    def __call__(self) -> Any:
        """The default value. Each `Setting` is the default factory of its field, where `SETTINGS` looks it up."""
        return self.parse(self.default) if self.default else self.unset


def _setting(parse: Parser, metavar: str = "", default: str = "", help: str = "", unset: object = None) -> Any:
    help += f" [default: {default}]" if help and default else ""
    return field(default_factory=cast(Any, Setting(parse, metavar, default, help, unset)))


def _choice(choices: str, default: str = "", help: str = "") -> Any:
    def parse(value: object) -> str:
        value = ("off", "on")[value] if isinstance(value, bool) and choices == "on|off" else value
        if (word := str(value).strip().lower()) not in choices.split("|"):
            raise ValueError(f"expected one of {choices.replace('|', ', ')}")
        return word

    return _setting(parse, choices, default, help)


class Settings(Struct, frozen=True):
    """Each field declares a key of `[tool.bot]` and its flag. Times are in seconds, and thresholds are shares."""

    suite: tuple[str, ...] = _setting(
        _paths, "PATH", DEFAULT_SUITE, "A folder or file of benchmarks, or `bundled`. Repeatable."
    )
    tests: tuple[str, ...] = _setting(
        _or_none(_paths),
        "PATH",
        help="Unit tests to make cases from, or `none`. Repeatable. [default: pytest's]",
        unset=(),
    )
    tag: tuple[str, ...] = _setting(_words, "TAG", "short", "Only cases with this tag, or `all`. Repeatable.")
    device: str | None = _choice("cpu|cuda", help="Only cases on this device.")
    threads: tuple[int, ...] = _setting(_counts, "N[,N]", "1", "Time each case with this many threads.")
    threshold: float = _setting(_percentage, "PERCENT", "3%", "The smallest change to flag.")
    budget: float = _setting(_duration, "TIME", "10m", "Stop measuring after this long.")
    timeout: float = _setting(_duration, "TIME", "60s", "The limit for one case in one process.")
    suite_from: Definition | None = _choice(
        "base|head|each", help="Whose benchmarks time the sides. [default: base's, then head's new ones]"
    )
    pytest_args: tuple[str, ...] = _setting(
        _arguments, "ARGS", help="Options for a pytest-benchmark suite, such as '--runslow -m cpu'.", unset=()
    )
    allocator: Literal["steady", "default"] = _choice(
        "steady|default", "steady", "`steady` keeps the heap's history out of the times."
    )
    launcher: Literal["auto", "spawn"] = _choice(
        "auto|spawn", "auto", "`spawn` starts a new interpreter for each worker."
    )
    explain: Literal["on", "off"] = _choice("on|off", "on", "Profile what changed, and compare memory and results.")
    memory: Literal["report", "block"] = _choice("report|block", "report", "What growth in a call's peak memory does.")
    memory_threshold: float = _setting(_percentage, "PERCENT", "10%", "The smallest growth in peak memory to flag.")
    counts: Literal["report", "block"] = _choice(
        "report|block", "report", "What a new GPU synchronisation, or twice the launches, does."
    )
    unmeasured: Literal["report", "block"] = _choice("report|block", "report", "What unmeasured changed code does.")
    install: str | None = _setting(
        _or_none(_text), "COMMAND", help="Builds each side, or `none`. [default: the project's own build]"
    )
    comment: Literal["always", "on-change"] = _choice("always|on-change", "always")
    comment_template: str | None = _setting(_text)
    comment_author: str | None = _setting(_text)


SETTINGS = {info.name: cast(Setting, info.default_factory) for info in structs.fields(Settings)}


def dashed(name: str) -> str:
    """A field's name as users write it."""
    return name.replace("_", "-")


def parse_settings(written: Mapping[str, object], source: str | None = None) -> dict[str, Any]:
    """Parse user-written settings into values keyed by field name. `source` names their file, or is None for flags."""
    values = {}
    for key, text in written.items():
        if (name := key.replace("-", "_")) not in SETTINGS:
            raise UserError(
                f"Unknown setting {key!r} in {source}.{suggestion(dashed(key).lower(), map(dashed, SETTINGS))}"
            )
        try:
            values[name] = SETTINGS[name].parse(text)
        except ValueError as error:
            where = f"{key} = {text!r} in {source}" if source else f"--{dashed(key)} {text!r}"
            raise UserError(f"Bad value {where}: {error}.") from error
    return values


def override(settings: Settings, values: Mapping[str, object]) -> Settings:
    """Apply values that are already parsed."""
    return structs.replace(settings, **values)


def parse_toml(content: bytes, source: str) -> dict[str, Any]:
    """Parse a TOML file's content. `source` names the file in errors."""
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"Cannot read {source}: {error}.") from error


def read_toml(path: Path, source: str | None = None) -> dict[str, Any]:
    """A file that does not exist reads as empty."""
    return parse_toml(path.read_bytes(), source or path.name) if path.is_file() else {}


def read_settings(root: Path, source: str = "pyproject.toml", lenient: bool = False) -> Settings:
    """The settings of the project at `root`; `source` names its file in errors."""
    return settings_of(read_toml(root / "pyproject.toml", source), source, lenient)


def settings_of(pyproject: Mapping[str, Any], source: str, lenient: bool = False) -> Settings:
    """With `lenient`, a setting that cannot be read gets its default."""
    tools = pyproject.get("tool", {})
    table = tools.get("bot", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise UserError(f"[tool.bot] in {source} must be a table.")
    if misnamed := [name for name in tools if name.lower().startswith("opbench") and not lenient]:
        raise UserError(f"Unknown table [tool.{misnamed[0]}] in {source}. The bot's settings go in [tool.bot].")
    values: dict[str, Any] = {}
    for key, text in table.items():
        try:
            values |= parse_settings({key: text}, source)
        except UserError:
            if not lenient:
                raise
    return Settings(**values)


def differences(base: Settings, head: Settings) -> list[str]:
    """The keys whose values differ."""
    return [dashed(name) for name in SETTINGS if getattr(base, name) != getattr(head, name)]
