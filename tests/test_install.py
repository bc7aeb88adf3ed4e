import os
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.projects import ROOT

SUITE = """
from collections.abc import Callable
from opbench import benchmark, inference

@benchmark(rows=[1, 2], tags="long")
def with_axes(rows: int) -> Callable[[], str]:
    return inference(str, rows)

@benchmark
def bare() -> Callable[[], int]:
    return lambda: 1

reveal_type(with_axes)
reveal_type(bare)
reveal_type(inference(bare()))
benchmark(tags=3)
"""


def install(version, target):
    """Build a "standard" or an "editable" wheel, unpack it, and return its files' names."""
    command = [sys.executable, "-m", "hatchling", "build", "-t", f"wheel:{version}", "-d", target / "dist"]
    subprocess.run(command, cwd=ROOT, check=True)
    (wheel,) = target.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(target)
        return archive.namelist()


@pytest.mark.parametrize("installed", ["standard", "editable", "elsewhere"])
def test_mypy_knows_the_types_of_opbench(tmp_path, installed):
    builder = venv.EnvBuilder()
    builder.create(tmp_path / "env")
    python = builder.ensure_directories(tmp_path / "env").env_exe
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "MYPYPATH")}
    suite = SUITE
    if installed == "elsewhere":
        suite += "from operator_benchmark import config_list\n"
        install("standard", tmp_path / "tool")
        printed = subprocess.check_output([sys.executable, "-m", "bot", "path"], cwd=tmp_path / "tool", text=True)
        environment["MYPYPATH"] = printed.strip()
        assert Path(printed.strip()).is_relative_to(tmp_path)
    else:
        install(installed, Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "env"})))

    (tmp_path / "suite.py").write_text(suite)
    command = [sys.executable, "-m", "mypy", "--strict", "--python-executable", python, "suite.py"]
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    revealed = re.findall('Revealed type is "(.*)"', output.replace("builtins.", ""))
    assert revealed == ["def (rows: int) -> def () -> str", "def () -> def () -> int", "def () -> int"], output
    assert re.findall(r"(\S+): error", output) == ["suite.py:16"], output


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    names = install("standard", tmp_path / "site")
    assert {name.partition("/")[0] for name in names if "dist-info" not in name} == {"bot", "opbench", "opbench_bot.py"}
    assert "bot/bundled/shape.py" in names

    # -S leaves out the editable install, so only the wheel can supply the bot.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    command = [sys.executable, "-S", "-m", "bot", "demo"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    # The demo times real kernels at 3%, so only its large changes are certain on a busy machine.
    assert " in 6 benchmarks" in done.stdout
    assert re.search(r"`rms_norm_M256_N1024`.*\*\*\S+ slower\*\*", done.stdout), done.stdout
    assert re.search(r"`pairwise_dot_M64_N256`.*× faster", done.stdout), done.stdout
    assert re.search(r"`top_scores` on .*× slower", done.stdout), done.stdout
