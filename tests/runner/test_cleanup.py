import os
import signal
import subprocess
import sys

import pytest

from bot.runner import cleanup
from tests.projects import suite_of
from tests.runner.processes import eventually, is_running


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("launcher", ["auto", "spawn"])
def test_nothing_outlives_the_command_and_the_checkout_is_untouched(project, tmp_path, ending, launcher):
    pids, scratch = tmp_path / "pids", tmp_path / "scratch"
    scratch.mkdir()
    hang = f"""
        import os, subprocess, time
        def op():
            child = subprocess.Popen(["sleep", "600"])
            orphan = subprocess.check_output("sleep 600 >&- & echo $!", shell=True, env={{}}, start_new_session=True)
            with open({str(pids)!r}, "a") as file:
                file.write(f"{{os.getpid()}} {{child.pid}} {{int(orphan)}} {{os.getppid()}} ")
            time.sleep(600)
    """
    project.commit({"lib.py": hang, "bench_suite/cases.py": suite_of("op")})
    project.write({"untracked.txt": "mine"})

    def contents():
        return {
            path: (path.read_bytes(), path.stat().st_mtime_ns) for path in project.path.rglob("*") if path.is_file()
        }

    before = contents()
    interruptible = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with project.start("compare", "--launcher", launcher, env={"TMPDIR": str(scratch)}, **interruptible) as command:
        eventually(lambda: pids.exists() and pids.read_text())
        os.kill(command.pid, ending)
        assert "Traceback" not in command.communicate()[1]
    assert command.returncode not in (0, 1)
    eventually(lambda: not any(map(is_running, pids.read_text().split())) and not any(scratch.iterdir()))
    assert contents() == before


def test_read_only_folders_are_removed(tmp_path):
    inner = tmp_path / "scratch/outer/inner"
    inner.mkdir(parents=True)
    (inner / "file").touch()
    for folder in (inner, inner.parent):
        folder.chmod(0o500)
    # Permissions bind root only once it has given up the right to ignore them.
    as_a_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.getuid() == 0 else []
    assert subprocess.run([*as_a_user, "rm", inner / "file"], stdin=subprocess.DEVNULL, capture_output=True).returncode
    subprocess.run([*as_a_user, sys.executable, "-I", cleanup.__file__, tmp_path / "scratch"], input=b"", check=True)
    assert not any(tmp_path.iterdir())
