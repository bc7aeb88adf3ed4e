"""Real git repositories to run the real command in."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from tests import forked_bot

ROOT = Path(__file__).parents[1]
CLOCK = ROOT / "tests" / "clock"
# `make versions` names the interpreter that the workers of a comparison run in.
WORKER_PYTHON = ["--python", os.environ["WORKER_PYTHON"]] if "WORKER_PYTHON" in os.environ else []

# Takes a known time: on the simulated clock if the worker has one, and otherwise by keeping the core busy.
SPIN = """
import time as clock

def spin(microseconds):
    if hasattr(clock, "advance"):
        return clock.advance(1000 * microseconds)
    until = clock.perf_counter() + microseconds / 1e6
    while clock.perf_counter() < until:
        pass
"""


def python_path(folder):
    """PYTHONPATH with this folder in front. The rest is kept, since it may say which copy of the bot to test."""
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def suite_of(*names, package="lib"):
    """A suite file with a case that calls each of these functions."""
    cases = (f"@benchmark\ndef {name}():\n    return lambda: {package}.{name}()\n" for name in names)
    return f"from opbench import benchmark\nimport {package}\n\n" + "\n".join(cases)


def library(**microseconds):
    """A module with a function of each name that takes so long."""
    return SPIN + "".join(f"\ndef {name}():\n    spin({time})\n" for name, time in microseconds.items())


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    report: dict | None = None

    @property
    def cases(self):
        """The suite's cases, by name."""
        return self._from("suite")

    @property
    def derived(self):
        return self._from("test")

    @property
    def imports(self):
        return self._from("import")

    def _from(self, origin):
        return {case["name"]: case for case in self.report["cases"] if case["origin"] == origin}

    @property
    def verdicts(self):
        return {name: case["verdict"] for name, case in self.cases.items()}


class Project:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "-b", "main")

    def git(self, *arguments):
        settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
        done = subprocess.run(["git", *settings, *arguments], cwd=self.path, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def write(self, files):
        """None deletes a file."""
        for name, text in files.items():
            path = self.path / name
            if text is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(textwrap.dedent(text))

    def commit(self, files, tag=None):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "-m", tag or "change")
        if tag:
            self.git("tag", tag)
        return self.git("rev-parse", "HEAD")

    def start(self, *arguments, env=None, **options):
        # -P keeps a project's own `bot` package from standing in for ours.
        command = [sys.executable, "-P", "-m", "bot", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.path, env=os.environ | (env or {}), **pipes, **options)

    def bot(self, *arguments, env=None):
        if env is None:
            return Run(*forked_bot.run(arguments, self.path))
        with self.start(*arguments, env=env) as process:
            stdout, stderr = process.communicate()
        return Run(process.returncode, stdout, stderr)

    def compare(self, *arguments, env=None):
        """The threshold is wide by default, so that an unchanged case settles at once on a busy machine."""
        report = self.path.parent / "report.json"
        report.unlink(missing_ok=True)
        run = self.bot("compare", "--threshold", "25%", *WORKER_PYTHON, *arguments, "--json", report, env=env)
        run.report = json.loads(report.read_text()) if report.exists() else None
        return run
