import os
import subprocess
import sys
import sysconfig
import zipfile

from tests.projects import ROOT


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name.partition("/")[0] for name in archive.namelist() if "dist-info" not in name} == {"bot"}
        assert "bot/bundled/shape.py" in archive.namelist()
        archive.extractall(tmp_path / "site")

    # -S leaves out the editable install, so only the wheel can supply the bot.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    command = [sys.executable, "-S", "-m", "bot", "demo"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "1 regression, 1 speedup in 4 benchmarks" in done.stdout
