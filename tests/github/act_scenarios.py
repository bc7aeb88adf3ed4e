"""The Action from install to comment, with real measurements. test_end_to_end.py runs these without a network."""

import os
import subprocess
import sys

import requests

from tests.github.act_and_gitea import ACTION, GITEA, Act, gitea, wait_until
from tests.github.github_description import TOOLS
from tests.github.github_fixtures import commit, git, merge_for_testing
from tests.github.github_stand_in import FORK, TOKEN, zipped

FAST = {"mylib/__init__.py": "def scale(x):\n    return x * 2\n"}
SLOW = {"mylib/__init__.py": "def scale(x):\n    return (x.clone().clone().clone() + 0) * 2\n"}
SUITE = """
import torch
from opbench import benchmark

import mylib

@benchmark(size=[256])
def scale(size):
    x = torch.rand(size)
    return lambda: mylib.scale(x)
"""
# Importing this package fails if it has been given an LFS pointer in place of its file.
READS_WEIGHTS = 'assert open(__file__.replace("__init__.py", "weights.bin")).read().startswith("weights")\n'
LFS = {".gitattributes": "*.bin filter=lfs -text"}
FOLDER = "libs/vision"
# Only one user exists in the namespace, so git's own switch makes the checkout another's, as in a container job.
ONE_JOB = f"""
on: pull_request
jobs:
  check:
    runs-on: ubuntu-latest
    env: {{GIT_TEST_ASSUME_DIFFERENT_OWNER: "1"}}
    steps:
      - uses: actions/checkout@v7
      - run: (git status 2>&1 || true) | grep 'dubious ownership'
      - id: bot
        uses: {ACTION}
        with: {{suite: speed, threshold: 50%, budget: 5m, python: "{sys.executable}"}}
      - run: test -s "${{{{ steps.bot.outputs.report }}}}" && echo "Verdict ${{{{ steps.bot.outputs.verdict }}}}."
"""


def in_folder(files):
    return {f"{FOLDER}/{name}": text for name, text in files.items()}


def with_weights(files, weights, preamble=""):
    return {name: preamble + READS_WEIGHTS + text for name, text in files.items()} | {"mylib/weights.bin": weights}


def pull_request(number, base, head):
    sides = {"base": {"sha": base, "ref": "main"}, "head": {"sha": head, "ref": "feature"}}
    return {"action": "synchronize", "number": number, "pull_request": {"number": number, **sides}}


def test_slowing_commit_and_its_fix_on_gitea(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(TOOLS / "bin"), prepend=os.pathsep)
    with gitea(tmp_path / "gitea") as token:

        def api(path, body=None):
            headers = {"Authorization": f"token {token}"}
            reply = requests.request("POST" if body else "GET", f"{GITEA}/api/v1/{path}", json=body, headers=headers)
            reply.raise_for_status()
            return reply.json()

        act, work = Act(tmp_path / "act", GITEA, f"{GITEA}/api/v1", token), tmp_path / "work"
        api("user/repos", {"name": "lib", "private": True})
        remote = f"{GITEA}/team/lib.git".replace("://", f"://team:{token}@")
        commit(work, LFS | {"speed/ops.py": SUITE, ".github/workflows/check.yml": ONE_JOB})
        git(work, "lfs", "install", "--local")
        base = commit(work, with_weights(FAST, "weights 1"))
        git(work, "branch", "feature")
        git(work, "push", remote, "main", "feature")
        wait_until(lambda: not api("repos/team/lib")["empty"])

        def push(files, *, lfs):
            """Check a commit in a clone of depth 1 that holds no credentials, so the Action has to fetch base."""
            git(work, "switch", "feature")
            head = commit(work, files)
            merge_for_testing(work)
            git(work, "push", "--force", remote, "feature", "HEAD:refs/heads/merge")
            if not api("repos/team/lib/pulls"):
                api("repos/team/lib/pulls", {"title": "Change", "base": "main", "head": "feature"})
            wait_until(lambda: api("repos/team/lib/pulls/1")["head"]["sha"] == head)
            git(tmp_path, "clone", "--depth=1", "--branch=merge", remote, head)
            git(tmp_path / head, "lfs", "install", "--local")
            if lfs:
                git(tmp_path / head, "lfs", "pull")
            git(tmp_path / head, "remote", "set-url", "origin", f"{GITEA}/team/lib.git")
            log = act.run(tmp_path / head, "pull_request", pull_request(1, base, head))
            [comment] = api("repos/team/lib/issues/1/comments")
            first, status = sorted(api(f"repos/team/lib/statuses/{head}"), key=lambda status: status["id"])
            assert first["status"] == "pending"
            return log, comment, (status["context"], status["status"])

        # The checkout has only head's weights, and the private repository's LFS server wants a password for base's.
        log, first, status = push(with_weights(SLOW, "weights 2"), lfs=True)
        assert "### 🔴 1 regression in 2 benchmarks" in first["body"], log
        assert status == ("opbench", "failure")
        assert "Verdict blocked." in log
        assert (act.artifacts / "opbench-pr1/report.json").exists()

        # This checkout has only pointers, which do no harm while nothing opens them.
        log, second, status = push(with_weights(FAST, "weights 1", "# Fixed.\n"), lfs=False)
        assert "### 🟢 No code changed" in second["body"], log
        assert second["id"] == first["id"]
        assert status == ("opbench", "success")
        assert "Verdict passed." in log


def test_written_workflows_serve_a_fork(hub, tmp_path):
    act, work = Act(tmp_path / "act", hub.origin, hub.url, TOKEN), tmp_path / "work"
    suite = SUITE.replace("[256]", "[64, 512]").replace("rand(size)", "rand(size, size)")
    # The root is a project too, whose settings must not apply.
    root = {"pyproject.toml": '[tool.bot]\nsuite = "elsewhere"'}
    commit(work, root | in_folder(FAST | {"bench_suite/ops.py": suite, "pyproject.toml": ""}))
    flags = ["--action", ACTION, f"--path={FOLDER}/**", "--shards=2"]
    subprocess.run([sys.executable, "-m", "bot", "init", *flags], cwd=work / FOLDER, check=True)
    base = commit(work, {})
    git(work, "switch", "--create", "feature")
    head = commit(work, in_folder(SLOW))
    hub.parents[merge_for_testing(work)] = [base, head]
    pull = hub.add_pull(7, head, FORK)

    log = act.run(work, "pull_request", pull_request(7, base, head))
    assert not hub.calls
    assert {path.name for path in (act.artifacts / "opbench-libs-vision-pr7").iterdir()} == {
        "report.json",
        "report.html",
    }
    assert f"file={FOLDER}/mylib/__init__.py,line=2::scale_size" in log
    stored = {
        artifact.name: zipped({file.name: file.read_bytes() for file in artifact.iterdir()})
        for artifact in act.artifacts.iterdir()
    }

    git(work, "switch", "main")
    run = hub.add_run(pull, stored, path=".github/workflows/opbench.libs-vision.yml")
    act.run(work, "workflow_run", {"workflow_run": run})
    assert "### 🔴 `libs-vision`: 2 regressions in 3 benchmarks" in hub.own_comments()[0], log
    assert f"cd {FOLDER} && bot compare" in hub.own_comments()[0]

    hub.permissions["keeper"] = "write"
    reply = hub.add_comment("keeper", "/bot accept 100x scale*")
    act.run(work, "issue_comment", {"issue": {"number": 7, "pull_request": {"url": "x"}}, "comment": reply})
    [comment] = hub.own_comments()
    assert "### ⚠️ `libs-vision`: 2 accepted regressions" in comment  # The clones also take more memory.
    assert [(status["sha"], status["state"]) for status in hub.statuses] == [(head, "failure"), (head, "success")]
    assert {status["context"] for status in hub.statuses} == {"opbench/libs-vision"}


def test_written_workflow_stores_a_merge_that_drifted(tmp_path):
    act = Act(tmp_path / "act", GITEA, f"{GITEA}/api/v1", TOKEN)  # Nothing here calls the API.
    work, remote = tmp_path / "work", tmp_path / "remote.git"
    commit(work, in_folder(FAST | {"bench_suite/ops.py": SUITE, "pyproject.toml": '[tool.bot]\nthreshold = "50%"'}))
    git(tmp_path, "init", "--bare", remote)
    git(work, "remote", "add", "origin", remote)
    for command in (["init", "--action", ACTION], ["baseline", "refresh"], ["baseline", "push"]):
        subprocess.run([sys.executable, "-m", "bot", *command], cwd=work / FOLDER, check=True)
    git(work, "clean", "--force", f"{FOLDER}/baselines")
    git(work, "fetch")
    slow = commit(work, in_folder(SLOW))

    log = act.run(work, "push", {"ref": "refs/heads/main"}, status=1)
    assert f"### 🔴 Drift at {slow[:7]}" in log, log
    _, second = git(remote, "ls-tree", "-r", "--name-only", "opbench-baselines").split()
    assert second.startswith(f"{FOLDER}/baselines/")
    assert second.endswith(f"{slow}.json")
