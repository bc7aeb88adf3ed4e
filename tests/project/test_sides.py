import os
import subprocess
import sys

import pytest

from bot.errors import UserError
from bot.project.export import export_working_tree
from bot.project.git import Repository
from bot.project.layout import locate_suite
from bot.project.snapshot import files_in
from tests.projects import CLOCK, ROOT, library, python_path, suite_of

pytestmark = pytest.mark.usefixtures("simulated_clock")

# What an editable install adds: a finder, ahead of all others, that points at the checkout.
EDITABLE = """
import importlib.machinery, sys
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.machinery.PathFinder.find_spec(name, [{folder!r}]) if name == {package!r} else None
sys.meta_path.insert(0, Finder)
"""


def installed(tmp_path, code):
    """A PYTHONPATH under which workers run this code first. Python runs one sitecustomize, so it has the clock too."""
    clock = (CLOCK / "sitecustomize.py").read_text()
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(f"{clock}\nif 'boot.py' in str(sys.orig_argv): exec({code!r})")
    return python_path(tmp_path / "site")


@pytest.mark.parametrize(("folder", "package"), [(".", "bot"), ("src", "lib"), ("python/packages", "lib")])
def test_an_editable_install_does_not_stand_in_for_both_sides(project, tmp_path, folder, package):
    module = f"{folder}/{package}/__init__.py"
    project.commit({module: library(op=200), "bench_suite/cases.py": suite_of("op", package=package)})
    project.write({module: library(op=600)})
    site = installed(tmp_path, EDITABLE.format(folder=str(project.path / folder), package=package))
    assert project.compare(env={"PYTHONPATH": site}).verdicts == {"op": "regression"}


def test_a_side_that_cannot_be_isolated_names_the_file(project, tmp_path):
    project.commit({"lib.py": library(op=200), "bench_suite/cases.py": suite_of("op")})
    project.write({"lib.py": library(op=600)})
    site = installed(tmp_path, f"sys.dont_write_bytecode = True; sys.path.append({str(project.path)!r}); import lib")
    run = project.compare(env={"PYTHONPATH": site})
    assert run.status == 2
    assert str(project.path / "lib.py") in run.stderr


def test_a_suite_that_never_calls_the_project_is_not_a_pass(project):
    project.commit({"lib.py": library(op=200), "bench_suite/cases.py": suite_of("getpid", package="os")})
    project.write({"lib.py": library(op=600)})
    run = project.compare()
    assert run.status == 2
    assert "no benchmark imports" in run.report["problems"][0]


def test_the_working_tree_is_what_git_would_commit(project, tmp_path):
    project.commit({"kept": "", "deleted": "", ".gitignore": "ignored"})
    project.write({"deleted": None, "né w": "", "ignored": "", "env/pyvenv.cfg": "", "env/lib/torch.py": ""})
    export_working_tree(project.path, tmp_path / "out")
    assert files_in(tmp_path / "out") == {".gitignore", "kept", "né w"}


def test_a_folder_that_became_a_link_is_not_written_through(project, tmp_path):
    project.commit({"data/table": "mine"})
    (project.path / "data").symlink_to((project.path / "data").rename(tmp_path / "elsewhere"))
    export_working_tree(project.path, tmp_path / "out")
    assert files_in(tmp_path / "out") == {"data"}
    assert (tmp_path / "elsewhere/table").read_text() == "mine"


def test_revisions_default_to_the_fork_point_and_take_ranges(project):
    fork = project.commit({})
    project.git("switch", "-c", "topic")
    topic = project.commit({"a": ""})
    project.git("switch", "main")
    main = project.commit({"b": ""})
    project.git("switch", "topic")

    def commits(*names):
        return [revision.commit for revision in Repository.find(project.path).revisions(*names)]

    assert commits(None, None) == commits("main...topic", None) == [fork, topic]
    assert commits("main..", None) == commits("main", "topic") == [main, topic]


def test_a_job_can_use_a_checkout_that_another_user_owns(project, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    with pytest.raises(UserError, match=r"safe\.directory"):
        Repository.find(project.path)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert Repository.find(project.path).root == project.path


def test_outside_a_repository_the_error_says_so(tmp_path):
    with pytest.raises(UserError, match="not a git repository"):
        Repository.find(tmp_path)


@pytest.mark.parametrize(
    ("suite", "others", "extent"),
    [
        ("lib/speed.py", ["lib/ops.py"], "lib/speed.py"),
        ("workbench/speed.py", ["workbench/__init__.py"], "workbench/speed.py"),
        ("op_bench/speed.py", ["op_bench/__init__.py"], "op_bench/speed.py"),
        ("lib/nn/speed.py", ["lib/__init__.py"], "lib/nn/speed.py"),
        ("lib/benchmarks/speed.py", ["lib/__init__.py"], "lib/benchmarks"),
        ("timings/speed.py", ["lib/__init__.py"], "timings"),
        ("timings", ["timings/__init__.py", "lib/__init__.py"], "timings"),
        ("lib", ["lib/__init__.py"], None),
        ("op_bench", ["op_bench/__init__.py", "lib/__init__.py"], None),
    ],
)
def test_the_projects_own_code_is_never_taken_for_the_suites(project, suite, others, extent):
    files = {file: "from lib import ops" for file in [suite, *others] if file.endswith(".py")}
    project.write({**files, "pyproject.toml": 'project.name = "op-bench"'})
    if extent:
        assert locate_suite(suite, project.path).extent == extent
    else:
        with pytest.raises(UserError, match="holds the project itself"):
            locate_suite(suite, project.path)


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_files_outside_a_sparse_checkout_are_not_deleted(project, tmp_path, index):
    project.commit({"kept/a.py": "", "kept/deleted.py": "", "outside/kernel.cpp": "int x;"})
    project.git("sparse-checkout", "set", "--cone", index, "kept")
    project.write({"kept/deleted.py": None})
    export_working_tree(project.path, tmp_path / "head")
    assert files_in(tmp_path / "head") == {"kept/a.py", "outside/kernel.cpp"}
    assert (tmp_path / "head/outside/kernel.cpp").read_text() == "int x;"
    assert not (project.path / "outside").exists()


def test_only_the_tests_that_the_suite_imports_belong_to_it(project):
    tests = dict.fromkeys(("tests/__init__.py", "tests/helpers.py", "tests/test_unit.py"), "")
    project.write({"bench_suite/cases.py": "def case():\n    from tests import helpers", **tests})
    assert locate_suite("bench_suite", project.path).helpers == ("tests/__init__.py", "tests/helpers.py")


def test_the_projects_own_package_called_bot_does_not_replace_ours(project):
    project.write({"bot/__init__.py": "raise SystemExit('the project was imported')"})
    command = [sys.executable, "-P", "-c", "from opbench_bot import main; main()", "path"]
    environment = os.environ | {"PYTHONPATH": python_path(".")}
    done = subprocess.run(command, cwd=project.path, env=environment, capture_output=True, text=True)
    assert done.stdout.startswith(str(ROOT / "bot")), done.stderr
