"""Runs each tool on a planted repository. Each returns its verdicts, in the bot's words, and the seconds it took."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from bot.project.interpreter import find_interpreter

# The interpreter with torch and the peers. For a library that needs an older Python, activate its environment.
PYTHON = find_interpreter(None)
Result = tuple[dict[str, str], float]

# asv builds an environment of its own. This lends it our torch, so that no tool is charged for installing that.
LEND = """\
import pathlib, shutil, sys, sysconfig
packages = pathlib.Path(sysconfig.get_path("purelib"))
(packages / "lent.pth").write_text("\\n".join({ours}))
(packages / "project.pth").write_text(f"{{packages}}/project\\n{{packages}}/project/src")
shutil.rmtree(packages / "project", ignore_errors=True)
shutil.copytree(sys.argv[1], packages / "project", ignore=shutil.ignore_patterns(".git", "docs", "tests", "asv"))
"""


def _run(folder: Path, *arguments: str, threads: int = 1) -> tuple[str, float]:
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "HOME": str(folder.parent)}
    python, start = sys.executable if arguments[0] == "bot" else PYTHON, time.monotonic()
    done = subprocess.run([python, "-P", "-m", *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        print(f"{arguments[0]} exited with {done.returncode}: {done.stderr[-300:]}", file=sys.stderr)
    return done.stdout, time.monotonic() - start


def bot(folder: Path, threshold: float, threads: int) -> Result:
    report = folder.parent / "report.json"
    flags = [f"--threshold={threshold}%", f"--threads={threads}", f"--json={report}"]
    _, seconds = _run(folder, "bot", "compare", "base", "head", *flags)
    cases = [case for case in json.loads(report.read_text())["cases"] if case["origin"] == "suite"]
    return {case["parameters"]["_"]: case["verdict"] for case in cases}, seconds


def asv(folder: Path, threshold: float, threads: int, flags: tuple[str, ...] = ()) -> Result:
    lend = folder.parent / "lend.py"
    ours = subprocess.check_output([PYTHON, "-c", "import site; print(site.getsitepackages())"], text=True)
    lend.write_text(LEND.format(ours=ours.strip()))
    settings = {"version": 1, "project": "ops", "repo": ".", "branches": ["main"], "benchmark_dir": "asv"}
    settings |= {"environment_type": "virtualenv", "launch_method": "forkserver"}
    settings |= {"build_command": [], "uninstall_command": [], "install_command": [f"python {lend} {{build_dir}}"]}
    (folder / "asv.conf.json").write_text(json.dumps(settings))
    _run(folder, "asv", "machine", "--yes")
    _run(folder, "asv", "setup")
    _, seconds = _run(folder, "asv", "continuous", "--record-samples", *flags, "base", "head", threads=threads)
    table, _ = _run(folder, "asv", "compare", f"--factor={1 + threshold / 100}", "base", "head")
    marks = {"+": "regression", "-": "speedup", "!": "failed"}
    rows = re.findall(r"(?m)^\|\s*([^\s|]?)\s*\|.*time_op\('(\w+)'\)", table)
    return {name: marks.get(mark, "unchanged") for mark, name in rows}, seconds


def asv_careful(folder: Path, threshold: float, threads: int) -> Result:
    return asv(folder, threshold, threads, ("--interleave-rounds", "--attribute", "rounds=8"))


TOOLS = {"bot": bot, "asv": asv, "asv-careful": asv_careful}
