"""Runs act_scenarios.py where there is only loopback, because act reaches for the internet as it starts."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.github.github_description import INSTALL, TOOLS

LOOPBACK_UP = 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"'
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", LOOPBACK_UP, "sh"]


@pytest.fixture(scope="module", autouse=True)
def _needs_act_and_a_namespace():
    if not all((TOOLS / "bin" / program).exists() for program in ("act", "gitea", "git-lfs")):
        pytest.skip(f"the Action was not run end to end: act, Gitea, Git LFS or uv is missing; {INSTALL}")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], check=False).returncode:
        pytest.skip("the Action was not run end to end: this user cannot make a network namespace")


@pytest.mark.parametrize(
    "scenario",
    [
        "slowing_commit_and_its_fix_on_gitea",
        "written_workflows_serve_a_fork",
        "written_workflow_stores_a_merge_that_drifted",
    ],
)
def test_the_action_under_act(scenario, tmp_path):
    test = f"{Path(__file__).with_name('act_scenarios.py')}::test_{scenario}"
    flags = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'inner'}"]
    command = [*ISOLATED, sys.executable, "-m", "pytest", *flags, test]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
