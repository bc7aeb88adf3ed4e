import io
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from bot.cli import main
from bot.model import gate
from bot.model.report import Case, Status, Verdict
from bot.model.report_file import read_report
from tests.github.github_fixtures import CLEAN, SLOW, commit, git, merge_for_testing, report
from tests.projects import python_path


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """A pull request that branched at `fork`, after which main moved on to `tip`."""
    folder = tmp_path_factory.mktemp("origin")
    commit(folder, {"README.md": ""})
    fork = commit(folder, {"lib/ops.py": ""})
    git(folder, "switch", "--create", "feature")
    earlier = commit(folder, {"lib/deep/new.py": ""})
    git(folder, "switch", "main")
    tip = commit(folder, {"on_main.py": ""})
    git(folder, "branch", "stale-merge", merge_for_testing(folder))
    git(folder, "switch", "feature")
    head = commit(folder, {"docs/page.md": ""})
    merge = merge_for_testing(folder)
    git(folder, "branch", "merge")
    git(folder, "config", "uploadpack.allowAnySHA1InWant", "true")
    return SimpleNamespace(url=folder.as_uri(), fork=fork, earlier=earlier, tip=tip, head=head, merge=merge)


@pytest.fixture
def check_out(runner, origin):
    def clone(branch, *flags):
        git(runner.workspace, "clone", "--branch", branch, *flags, origin.url, ".")
        runner.on_pull_request(origin.head, base=origin.fork, labels=["Perf"])  # The event's base lags behind main.

    return clone


def selected(runner, *flags):
    outputs = runner.bot("action", "select", *flags).outputs
    if "head" in outputs:
        git(runner.workspace, "diff", outputs["base"], outputs["head"])
    return outputs.get("base"), outputs.get("head")


@pytest.mark.parametrize("depth", [[], ["--depth=1"], ["--depth=2"]], ids=str)
def test_the_test_merge_is_compared_with_its_first_parent(runner, origin, check_out, depth):
    check_out("merge", *depth)
    assert selected(runner) == (origin.tip, origin.merge)


@pytest.mark.parametrize("depth", [[], ["--depth=1"]], ids=str)
@pytest.mark.parametrize("branch", ["feature", "stale-merge", "main"])
def test_without_that_merge_head_is_compared_with_where_it_branched(runner, origin, check_out, branch, depth):
    check_out(branch, *depth)
    assert selected(runner) == (origin.fork, origin.head)


def test_a_merge_queue_names_its_own_commits(runner, origin, check_out):
    check_out("merge", "--depth=1")
    runner.on("merge_group", merge_group={"base_sha": origin.tip, "head_sha": origin.merge})
    assert selected(runner) == (origin.tip, origin.merge)
    assert "AUTHORIZATION" not in (runner.workspace / ".git/config").read_text()


@pytest.mark.parametrize(
    ("flag", "measured"),
    [
        ("--label=perf", True),
        ("--label=gpu", False),
        ("--paths=lib", True),
        ("--paths=setup.py\n**/*.py\n", True),
        ("--paths=*.py, README.md", False),
        ("--paths=**.md", True),
        ("--paths=lib/*", False),
        ("--paths=!docs/**", True),
        ("--paths=lib/**\n!lib/deep/**", False),
    ],
)
def test_a_label_or_paths_limit_the_runs(runner, check_out, flag, measured):
    check_out("merge")
    outputs = runner.bot("action", "select", flag).outputs
    assert ("head" in outputs, outputs.get("verdict")) == (measured, None if measured else "skipped")
    assert [path.name for path in Path(outputs["folder"]).iterdir()] == ([] if measured else ["skipped"])


def test_a_path_that_matches_no_file_skips_nothing(runner, check_out):
    check_out("merge")
    step = runner.bot("action", "select", "--paths=README.md\nlbi/**")
    assert ("head" in step.outputs, "::warning title=opbench::The path lbi/**" in step.log) == (True, True)


def test_a_file_that_moves_out_of_the_paths_is_a_change_to_them(runner):
    commit(runner.workspace, {"lib/ops.py": "code", "lib/other.py": ""})
    git(runner.workspace, "mv", "lib/ops.py", "ops.py")
    commit(runner.workspace, {})
    runner.on("push")
    assert "head" in runner.bot("action", "select", "--paths=lib/**").outputs


def test_a_job_without_a_checkout_still_leaves_a_report(runner):
    outputs = runner.bot("action", "select", "--name=gpu").outputs
    assert outputs["artifact"] == "opbench-gpu-pr7"
    assert "actions/checkout" in read_report(Path(outputs["report"])).problems[0]


@pytest.mark.parametrize(
    ("flag", "reason"), [("--threshold=lots", "Bad value --threshold 'lots'"), ("--arguments=-k 'x", "Cannot read")]
)
def test_bad_input_becomes_could_not_compare(runner, origin, check_out, flag, reason):
    check_out("merge")
    step = runner.bot("action", "measure", origin.tip, origin.merge, "--folder", runner.folder, flag)
    left = read_report(runner.folder / "report.json")
    assert (step.status, gate.status(left), left.head.commit) == (0, Status.INCOMPLETE, origin.head)
    assert left.problems[0].startswith(reason)


def test_the_comparison_gets_no_token_and_cannot_command_the_runner(runner):
    """Python runs a sitecustomize module first, so this one stands in for a comparison that is killed."""
    spy = "import os\nprint('::error::x', *os.environ, flush=True)\nos._exit(137)"
    (runner.folder / "sitecustomize.py").write_text(spy)
    runner.set(PYTHONPATH=python_path(runner.folder), ACTIONS_RUNTIME_TOKEN="x", INPUT_TOKEN="x", GITHUB_ENV="x")
    log = runner.bot("action", "measure", "a", "b", "--folder", runner.folder).log
    names = set(re.fullmatch(r"::stop-commands::(\w{32})\n::error::x (.*)\n\n::\1::\n", log)[2].split())
    assert "GITHUB_SHA" in names
    assert not names & {"GITHUB_TOKEN", "ACTIONS_RUNTIME_TOKEN", "INPUT_TOKEN", "GITHUB_ENV", "GITHUB_OUTPUT"}
    assert "status 137" in read_report(runner.folder / "report.json").problems[0]


def test_a_pull_request_finds_the_build_that_the_default_branch_saved(runner):
    runner.set(OPBENCH_CACHE=runner.folder / "cache")
    builds = runner.folder / "builds.log"
    commit(runner.workspace, {"pyproject.toml": f"[tool.bot]\ninstall = 'echo built >> {builds}'", "lib.py": "x = 1"})
    runner.on("push")
    assert "builds" in runner.bot("action", "build", "--python", sys.executable).outputs
    commit(runner.workspace, {"pyproject.toml": "[tool.bot]\ninstall = 'none'", "lib.py": "x = 2"})
    # An unusable suite ends the comparison once base is built.
    assert "no benchmark suite" in runner.bot("compare", "HEAD~1", "HEAD", "--suite=missing").log
    assert builds.read_text() == "built\n"


def test_the_log_is_utf8_where_python_would_write_cp1252(runner, monkeypatch):
    runner.set(GITHUB_ACTIONS="true")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(log := io.BytesIO(), "cp1252"))
    monkeypatch.setattr(sys, "argv", ["bot", "action", "select", "--label=−5%"])
    with pytest.raises(SystemExit):
        main()
    assert "the label −5%" in log.getvalue().decode()


@pytest.mark.parametrize(
    ("result", "status", "verdict"),
    [
        (CLEAN, 0, "passed"),
        (SLOW, 0, "blocked"),
        (report(Case("x", Verdict.FAILED)), 1, "blocked"),
        (report(), 2, "incomplete"),
    ],
)
def test_the_job_fails_unless_an_acceptance_could_turn_it_green(hub, runner, result, status, verdict):
    step = runner.bot("action", "conclude", runner.saved(result))
    assert (step.status, step.outputs["verdict"], hub.calls) == (status, verdict, [])
    assert step.summary.startswith("### ")
    assert ("::error" in step.log) == (verdict != "passed")
