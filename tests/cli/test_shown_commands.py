"""Runs every command that the docs show or the bot prints, in a repository whose times are worked out."""

import re
import shutil
import sys

import click
import pytest
from click.testing import CliRunner

from bot.cli import bot
from tests.cli.shown_commands import Shown, in_markdown, in_output, provide
from tests.history.fake_machine import InProcessProject, Machine
from tests.projects import ROOT

DOCS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Messages and help texts name commands between backticks too.
SOURCE = [
    span
    for file in sorted((ROOT / "bot").rglob("*.py"))
    for span in re.findall("`bot [^`\n]+`", file.read_text("utf-8"))
]
SHOWN = list(
    dict.fromkeys(
        shown for text in (*(file.read_text("utf-8") for file in DOCS), *SOURCE) for shown in in_markdown(text)
    )
)
COMPLETE = [shown for shown in SHOWN if not shown.has_placeholders]
COMPLETE = [shown for shown in COMPLETE if not (shown.in_prose and Shown(shown.words) in SHOWN)]
COMMITS = 21  # The docs reach back to HEAD~20.
# These need real workers or GitHub, and have tests of their own. Here they end once their arguments are accepted.
NOT_FAKED = (
    "bot.cli.run.in_place",
    "bot.cli.list.in_place",
    "bot.cli.demo.compare",
    "bot.cli.selftest.selftest",
    "bot.cli.publish.publish",
)
LACKS_ARGUMENTS = re.compile("Missing|requires an argument|needs --|Name the|Usage:")


def name(shown):
    return " ".join(shown.words) + " (in prose)" * shown.in_prose


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A repository with a case for each -k in the docs. Its last commit makes them slower, each by another factor.

    It has a remote, and a baseline at the commit before.
    """
    patterns = [pattern for shown in COMPLETE for pattern in shown.parameters().get("patterns", ())]
    # Most patterns match several cases in a real suite.
    cases = dict.fromkeys(f"{pattern}{size}" for pattern in (*patterns, "it's odd") for size in ("_M8", "_M64"))
    repo = InProcessProject(tmp_path_factory.mktemp("shown") / "repo", None, None, None)
    repo.merge(**dict.fromkeys(cases, 100))
    for _ in range(COMMITS - 2):
        repo.git("commit", "--allow-empty", "-m", "change")
    repo.merge(**{case: 200 + 10 * index for index, case in enumerate(cases)})
    repo.git("gc")  # Fewer files are quicker to copy.
    repo.git("clone", "--bare", "--template=", ".", "../remote.git")
    repo.git("remote", "add", "origin", "../remote.git")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bot.cli._progress.compare", Machine().compare)
        patch.chdir(repo.path)
        assert (
            CliRunner().invoke(bot, ["baseline", "refresh", "HEAD~1"], env={"GITHUB_EVENT_NAME": None}).exit_code == 0
        )
    return repo.path.parent


@pytest.fixture
def repo(original, tmp_path, monkeypatch, capsys):
    machine = Machine()
    for target in ("bot.history.comparing.compare", "bot.cli._progress.compare"):
        monkeypatch.setattr(target, machine.compare)
    for target in NOT_FAKED:
        monkeypatch.setattr(target, lambda *_, **__: sys.exit(0))
    monkeypatch.delenv("GITHUB_EVENT_NAME", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    repo = InProcessProject(tmp_path / "repo", machine, monkeypatch, capsys)
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    return repo


def assert_runs(repo, shown):
    run = repo.bot(*shown.words)
    may_find_a_regression = shown.words[0] in ("compare", "scan", "baseline")
    is_only_named = shown.in_prose and LACKS_ARGUMENTS.search(run.stderr)
    assert run.status == 0 or (run.status == 1 and may_find_a_regression) or is_only_named, (shown, run)


@pytest.mark.parametrize("shown", COMPLETE, ids=name)
def test_a_command_in_the_docs_runs(repo, shown):
    provide(repo, shown)
    assert_runs(repo, shown)


@pytest.mark.parametrize("shown", [shown for shown in SHOWN if shown.has_placeholders], ids=name)
def test_a_command_with_placeholders_has_its_flags(shown):
    command, words = shown.resolve()
    flags = {flag for parameter in command.get_params(click.Context(command)) for flag in parameter.opts}
    assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(words))) <= flags


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["compare", "HEAD~1", "HEAD"], {"compare"}),
        (["baseline", "refresh"], {"bisect", "baseline"}),
        (["init"], {"compare"}),
    ],
)
def test_a_command_that_the_bot_prints_runs(repo, arguments, printed):
    summary = repo.path.with_name("summary.md")
    summary.touch()
    run = repo.bot(*arguments, *([] if arguments == ["init"] else ["--markdown", summary]))
    commands = [*in_output(run.stdout), *in_markdown(summary.read_text("utf-8"))]
    assert {shown.words[0] for shown in commands} >= printed
    for shown in commands:
        assert_runs(repo, Shown(shown.words))


def test_commands_are_found_wherever_a_page_puts_them():
    page = "Run `git pull && bot\nbaseline accept`.\n"
    page += "```sh\n$ bot compare \\\n -k 'a b' | less  # why\nX=$(bot path) y\n```"
    assert list(in_markdown(page)) == [
        Shown(("compare", "-k", "a b")),
        Shown(("path",)),
        Shown(("baseline", "accept"), True),
    ]
    assert {shown.words[0] for shown in COMPLETE if not shown.in_prose} >= {"compare", "bisect", "run"}
