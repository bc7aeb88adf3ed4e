import os
import subprocess
import sys

import pytest

from bot.cli import main
from bot.model.report_file import encode_report, read_report
from bot.render.markdown import comment
from tests.render.sample_reports import MIXED, SAMPLES


@pytest.fixture
def bot_report(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def run(report, *flags):
        (tmp_path / "saved.json").write_bytes(encode_report(report))
        monkeypatch.setattr(sys, "argv", ["bot", "report", "saved.json", *flags])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capfd.readouterr()

    return run


@pytest.mark.parametrize(("name", "status"), [("clean", 0), ("mixed", 1), ("failure", 1), ("unfinished", 2)])
def test_it_exits_as_the_comparison_did(bot_report, name, status):
    assert bot_report(SAMPLES[name])[0] == status


def test_it_writes_both_files(bot_report, tmp_path):
    bot_report(MIXED, "--json", "copy.json", "--markdown", "comment.md")
    assert read_report(tmp_path / "copy.json") == MIXED
    assert (tmp_path / "comment.md").read_text(encoding="utf-8") == comment(MIXED)


def test_a_dash_has_standard_output_to_itself(bot_report):
    _, out, err = bot_report(MIXED, "--markdown", "-")
    assert out == comment(MIXED)
    assert err.startswith("3 regressions")


def test_a_template_can_be_tried_out(bot_report, tmp_path):
    (tmp_path / "mine.j2").write_text("Verdict: {{ icon }}")
    assert bot_report(MIXED, "--markdown", "-", "--template", "mine.j2")[1] == "Verdict: 🔴\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--json", "missing/r.json"], "Cannot write missing"),
        (["--markdown", "."], "is a directory"),
        (["--json", "out/"], "does not name a file"),
        (["--json", "same", "--markdown", "./same"], "both name"),
        (["--markdown", "saved.json"], "would overwrite the report"),
    ],
)
def test_a_bad_destination_is_refused_before_any_work(bot_report, tmp_path, flags, message):
    status, out, err = bot_report(MIXED, *flags)
    assert (status, out) == (2, "")
    assert message in err
    assert [path.name for path in tmp_path.iterdir()] == ["saved.json"]


@pytest.mark.parametrize(("flags", "statuses"), [([], {0}), (["--json=-"], {0}), (["--help"], {2, 120})])
def test_a_closed_pipe_does_not_look_like_a_regression(tmp_path, flags, statuses):
    """Python itself exits with 120 if it cannot write what is left in its buffer."""
    (tmp_path / "saved.json").write_bytes(encode_report(SAMPLES["clean"]))
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "bot", "report", tmp_path / "saved.json", *flags]
    assert subprocess.run(command, stdout=writer, check=False).returncode in statuses
    os.close(writer)
