import re
import subprocess
import sys

import pytest

from bot.errors import UserError
from bot.project.git import Repository
from bot.runner.launchers import BOOT
from bot.worker.versions import OLDEST, too_old
from tests.projects import ROOT


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("Python", "3.9.18", "3.10.0"),
        ("torch", "2.2.2+cu121", "2.10.0a0+git1234"),
        ("pytest", "6.2.5", "7.0.0"),
        ("git", "2.9.5", "2.39.5 (Apple Git-154)"),
    ],
)
def test_versions_are_compared_as_numbers(name, old, new):
    assert too_old(name, old) == f"{name} {old} is too old: the bot needs {OLDEST[name]} or later"
    assert not too_old(name, new)


def test_make_versions_tests_the_stated_versions():
    pins = re.search(r"^oldest := (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1].replace("pytorch", "torch")
    assert all(f"{name.lower()}={version}" in pins for name, version in OLDEST.items())


def test_a_worker_refuses_an_old_torch(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.1.2'")
    done = subprocess.run([sys.executable, BOOT, "worker"], env={"PYTHONPATH": str(tmp_path)}, capture_output=True)
    assert done.stderr == b"torch 2.1.2 is too old: the bot needs 2.3 or later\n"


def test_an_old_git_is_refused(tmp_path, monkeypatch):
    (tmp_path / "git").write_text("#!/bin/sh\necho git version 2.25.1")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match=r"git 2\.25\.1 is too old"):
        Repository.find(tmp_path)
