import json
import shutil
import subprocess
import sys
import sysconfig
from types import SimpleNamespace

import pytest
import yaml

from bot.model.settings import read_settings
from bot.scaffold.origin import own_action
from tests.github.github_description import INSTALL, PROJECT, TOOLS
from tests.github.github_fixtures import Runner, commit, git, write
from tests.github.github_stand_in import StandIn

PROJECT_FILES = {
    "pyproject.toml": '[project]\nname = "my-lib"',
    "README.md": "",
    "src/my_lib/__init__.py": "",
    "bench_suite/ops.py": "",
}
LIMITS = ["--label", 'perf: "ü" #1', "--path", "src/**", "--path", "!**/*.md"]


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode() for path in found}


@pytest.fixture
def runner(tmp_path, monkeypatch, capfd):
    with StandIn() as server:
        yield Runner(tmp_path, server.url, monkeypatch, capfd)


@pytest.fixture
def project(runner):
    commit(runner.workspace, PROJECT_FILES)
    return runner.workspace


def test_it_writes_the_workflows_and_the_settings_and_says_what_is_next(runner, project, monkeypatch):
    monkeypatch.chdir(project / "src")
    step = runner.bot("init", "--action", "org/bot@v1")
    assert files(project).keys() - PROJECT_FILES.keys() == {
        ".github/workflows/opbench.yml",
        ".github/workflows/opbench-publish.yml",
        ".github/workflows/opbench-baseline.yml",
    }
    assert files(project)["pyproject.toml"].startswith(PROJECT_FILES["pyproject.toml"] + "\n\n[tool.bot]\n")
    assert read_settings(project).threshold == 0.03
    assert "Found benchmarks in bench_suite." in step.log
    assert "Next:\n  1. Try it" in step.log


def test_a_project_with_only_unit_tests_gets_their_requirements_and_no_baselines(runner):
    pyproject = '[project]\nname = "lib"\n[project.optional-dependencies]\ndev = ["ruff"]\ntest = ["scipy"]'
    commit(runner.workspace, {"pyproject.toml": pyproject, "tests/test_lib.py": "def test_it(): ..."})
    assert "Found unit tests in 1 file." in runner.bot("init").log
    written = files(runner.workspace)
    assert "torch pytest -r pyproject.toml --extra test" in written[".github/workflows/opbench.yml"]
    assert ".github/workflows/opbench-baseline.yml" not in written


def test_pytest_benchmarks_become_the_suite_without_the_unit_tests_beside_them(runner):
    unit, timed = "def test_it(): ...", "def test_it(benchmark): ..."
    commit(runner.workspace, {"tests/test_a.py": unit, "tests/test_speed.py": timed, "perf/test_b.py": timed})
    runner.bot("init")
    assert read_settings(runner.workspace).suite == ("perf", "tests/test_speed.py")


def test_with_nothing_to_run_it_says_so_and_the_check_cannot_pass(runner):
    commit(runner.workspace, {"mylib.py": "def download(url): ..."})
    assert "1. Write a unit test" in runner.bot("init", "--action=org/bot@v1").log
    commit(runner.workspace, {})
    step = runner.bot("compare")
    assert (step.status, "There is no benchmark suite" in step.log) == (2, True)


def test_it_overwrites_nothing(runner, project):
    runner.bot("init")
    write(project, {name: text + "\n# Mine\n" for name, text in files(project).items()})
    before = files(project)
    step = runner.bot("init", *LIMITS)
    assert (step.status, step.log.count("Kept "), files(project)) == (0, 4, before)
    assert "Your flags did not reach the workflows" in step.log


def test_a_file_saved_on_windows_keeps_its_line_ends(runner, project):
    write(project, {"pyproject.toml": '\ufeff[project]\r\nname = "my-lib"\r\n'})
    runner.bot("init")
    assert "\n" not in files(project)["pyproject.toml"].replace("\r\n", "")
    assert "[tool.bot]" in files(project)["pyproject.toml"]


@pytest.mark.parametrize(
    ("present", "flags", "message"),
    [
        ({"mylib.py": "", "pyproject.toml": "[project"}, [], "Cannot read pyproject.toml"),
        ({"mylib.py": "", "pyproject.toml": "tool = {}"}, [], "Add it by hand"),
        ({"mylib.py": ""}, ["--action=nonsense"], "OWNER/REPO@REF"),
        ({"mylib.py": ""}, ["--label=${{ secrets.X }}"], "as plain text"),
        ({"src/mylib.py": ""}, ["--path=src/**", "--path=scr/**"], "'scr/**' matches no file in this repository. Did"),
        ({"src/mylib.py": ""}, ["--path=*.py"], "Did you mean '**.py'"),
        ({"src/mylib.py": ""}, ["--path=!doc/**"], "matches no file"),
        ({"src/mylib.py": ""}, ["--path=src/**", "--path=!**.py"], "leave out every file"),
        ({"src/mylib.py": ""}, ["--path=[z-a]"], "not a valid pattern"),
    ],
)
def test_an_error_names_its_cause_and_leaves_nothing_behind(runner, present, flags, message):
    commit(runner.workspace, present)
    step = runner.bot("init", *flags)
    assert (step.status, files(runner.workspace)) == (2, present)
    assert message in step.log


def test_it_needs_a_repository(runner):
    assert "not a git repository" in runner.bot("init").log


@pytest.mark.parametrize(
    ("source", "action"),
    [
        ({"url": "https://github.com/org/bot.git", "vcs_info": {"commit_id": "abc"}}, "org/bot@abc"),
        ({"url": "ssh://git@github.com/org/bot", "vcs_info": {"commit_id": "abc"}}, "org/bot@abc"),
        ({"url": "file:///clone", "vcs_info": {"commit_id": "abc"}}, "OWNER/opbench-bot@abc"),
        ({}, "OWNER/opbench-bot@" + "0" * 40),
    ],
)
def test_the_workflows_pin_the_bot_that_wrote_them(monkeypatch, source, action):
    installed = SimpleNamespace(read_text=lambda _: json.dumps(source))
    monkeypatch.setattr("bot.scaffold.origin.metadata", SimpleNamespace(distribution=lambda _: installed))
    assert own_action() == action


def test_limits_are_the_actions_inputs_and_the_job_that_measures_cannot_write(runner, project):
    runner.bot("init", *LIMITS)
    job = yaml.safe_load(files(project)[".github/workflows/opbench.yml"])["jobs"]["measure"]
    assert job["permissions"] == {"contents": "read"}
    assert job["steps"][1]["with"] == {"mode": "select", "label": LIMITS[1], "paths": "src/**\n!**/*.md\n"}
    assert all("skipped" in step["if"] for step in job["steps"][2:])


def test_the_publishing_job_hears_of_a_start_and_queues_without_cancelling(runner, project):
    runner.bot("init")
    for root in (project, PROJECT):
        workflow = yaml.safe_load((root / ".github/workflows/opbench-publish.yml").read_text())
        # YAML reads `on` as true.
        assert workflow[True]["workflow_run"]["types"] == ["requested", "in_progress", "completed"]
        concurrency = workflow["jobs"]["publish"]["concurrency"]
        assert ("workflow_run.head_sha" in concurrency["group"], concurrency["cancel-in-progress"]) == (True, False)


def test_each_folder_gets_a_check_that_shares_no_name_with_another(runner, project, monkeypatch):
    for folder in (".", "libs/vision", "publish"):
        write(project / folder, PROJECT_FILES)
        monkeypatch.chdir(project / folder / "src")
        step = runner.bot("init")
        assert "[tool.bot]" in (project / folder / "pyproject.toml").read_text()
    assert "require the status `opbench/publish`" in step.log
    workflows = {name: yaml.safe_load(text) for name, text in files(project / ".github/workflows").items()}
    owners = [owner for workflow in workflows.values() for owner in (workflow, *workflow["jobs"].values())]
    groups = [owner["concurrency"]["group"] for owner in owners if "concurrency" in owner]
    assert (len({workflow["name"] for workflow in workflows.values()}), len(set(groups))) == (9, 6)

    publishing = workflows["opbench-publish.libs-vision.yml"]
    assert publishing[True]["workflow_run"]["workflows"] == [workflows["opbench.libs-vision.yml"]["name"]]
    assert publishing["jobs"]["publish"]["steps"][-1]["with"] == {
        "mode": "publish",
        "name": "libs-vision",
        "working-directory": "libs/vision",
        "workflow": "opbench.libs-vision.yml",
    }


def test_two_folders_cannot_take_one_name(runner, project, monkeypatch):
    for folder in ("libs/vision", "libs-vision"):
        write(project / folder, PROJECT_FILES)
        monkeypatch.chdir(project / folder)
        step = runner.bot("init")
    assert (step.status, "its own name with --name" in step.log) == (2, True)
    assert "Wrote .github/workflows/opbench.other.yml" in runner.bot("init", "--name=other").log


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://me:secret@gitlab.example/team/lib.git", "gitlab.example"),
        ("git@gitlab.example:team/lib.git", "gitlab.example"),
        ("ssh://git@gitlab.example:22/team/lib.git", "gitlab.example"),
        ("git@github.com:team/lib.git", None),
        ("file:///srv/lib.git", None),
    ],
)
def test_on_another_host_it_writes_only_the_settings_and_says_what_applies(runner, project, url, host):
    git(project, "remote", "add", "origin", url)
    log = runner.bot("init").log
    assert (f"is on {host}, so" in log, "In your CI" in log, "secret" in log) == (bool(host), bool(host), False)
    assert (project / ".github").exists() == (not host)
    runner.bot("init", "--action=org/bot@v1")
    assert (project / ".github/workflows/opbench.yml").exists()


def lint(tool, folder):
    if tool == "zizmor":
        zizmor = shutil.which("zizmor", path=sysconfig.get_path("scripts"))
        command = [zizmor, "--offline", "--strict-collection", "action.yml", ".github/workflows"]
    elif sys.platform == "linux" and (TOOLS / "bin/actionlint").exists():
        command = [TOOLS / "bin/actionlint"]
    else:
        pytest.skip(f"actionlint is missing; {INSTALL}")
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("tool", ["actionlint", "zizmor"])
def test_the_action_and_our_own_workflows_pass(tool):
    lint(tool, PROJECT)


@pytest.mark.parametrize("tool", ["actionlint", "zizmor"])
def test_the_written_workflows_pass(runner, project, monkeypatch, tool):
    shutil.copy(PROJECT / "action.yml", project)
    write(project, {".gitattributes": "*.md filter=lfs"})
    variants = {
        ".": ({}, []),
        "uv": ({"uv.lock": "", "bench_suite/ops.py": "", "CMakeLists.txt": ""}, LIMITS),
        "conda": ({"environment.yml": "- pytorch\n- pytorch-cuda"}, ["--shards=3", *LIMITS]),
        "it's #pixi": ({"pixi.toml": "[workspace]"}, LIMITS),
    }
    for folder, (own_files, flags) in variants.items():
        write(project / folder, {"pyproject.toml": "", **own_files})
        monkeypatch.chdir(project / folder)
        # actionlint checks the inputs of a local action only.
        assert runner.bot("init", *flags, *(["--action=./"] if tool == "actionlint" else [])).status == 0
    assert "lfs: true" in files(project)[".github/workflows/opbench-build.uv.yml"]
    lint(tool, project)
