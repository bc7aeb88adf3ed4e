import io
import os
import shutil
import subprocess

import pytest
from rich.console import Console

from bot.model.report import Case, Revision, Verdict
from bot.render.terminal import show
from bot.render.view import view
from tests.render.sample_reports import BASE, HOSTILE, SAMPLES, report, saying, timed


def printed(report, width=80):
    file = io.StringIO()
    show(report, Console(file=file, width=width, force_terminal=False))
    return file.getvalue()


@pytest.mark.parametrize("name", SAMPLES)
def test_golden(name, snapshot):
    assert printed(SAMPLES[name]) == snapshot


def test_a_narrow_terminal_keeps_names_whole():
    name = "tests/test_ops.py::test_attention[" + "heads=16-" * 20 + "causal]"
    assert printed(report(timed(name, "regression", 1.3)), width=40).count(name) == 2


def test_the_working_tree_is_reproduced_without_a_head():
    dirty = report(timed("x", "regression", 1.3), head=Revision(BASE.commit, dirty=True))
    assert printed(dirty).endswith("Reproduce: bot compare 1a2b3c4 -k x\n")


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_commands_neither_the_terminal_nor_the_runner(text):
    for line in printed(saying(text), width=20).split("\n"):
        assert line.isprintable()
        assert not line.lstrip().startswith("::")
        assert "##[" not in line


def test_rich_markup_is_shown_as_written():
    assert "  [bold]x[/] :smile:  " in printed(saying("[bold]x[/] :smile:"))


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("name", [text for text in HOSTILE if "\0" not in text] + ["it's $HOME", "a\\x0a\n"])
def test_a_shell_reads_the_name_back_from_the_reproduce_command(name):
    command = printed(report(timed(name, "regression", 1.3))).splitlines()[-1].removeprefix("Reproduce: ")
    echoed = subprocess.run(["bash", "-c", f'bot() {{ printf %s "$5"; }}; {command}'], capture_output=True, check=True)
    assert os.fsdecode(echoed.stdout) == name


def test_a_file_that_fails_to_load_is_reproduced_without_a_pattern():
    broken = report(Case("bench_suite/ops.py", Verdict.FAILED, cause="SyntaxError", is_file=True))
    assert view(broken).reproduce == "bot compare 1a2b3c4 5d6e7f8"
    assert view(report(Case("parse.py", Verdict.FAILED))).reproduce.endswith(" -k parse.py")
