"""Cases from unit tests, through the real command. `spin` stands for work that depends on the input's size."""

import json
import venv
from pathlib import Path

import pytest
import torch

from tests.projects import SPIN, Project, suite_of

pytestmark = pytest.mark.usefixtures("simulated_clock")

LIBRARY = """
import functools, os, pathlib, torch

def blur(images, mode="plain"):
    if mode == "rare":
        spin(1)
        spin(images.numel() / 10 * ONE)
    return images

def crossover(x):
    spin(200 / ONE + x.numel() * ONE)

def checked(name):
    spin(10 * ONE)

def mask(height, width):
    spin(height * width * ONE)

class Mean:
    def __init__(self):
        self.seen = []
    def update(self, x):
        self.seen.append(x)
    def compute(self):
        spin(sum(map(len, self.seen)) * ONE)

class Layer(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.linear, self.cost = torch.nn.Linear(features, features), ONE
    def forward(self, x):
        spin(x.numel() * self.cost)
        return self.linear(x)

class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x
    @staticmethod
    def backward(ctx, gradient):
        spin(gradient.numel() * ONE)
        return 2 * gradient

def apply(function, x):
    spin(x.numel() * ONE)
    return function(x)

def tidied(x):
    spin(x.numel() + 0 * ONE)

def counted(x):
    if torch.are_deterministic_algorithms_enabled():
        spin(x.numel() * ONE)

def fixed_(x):
    spin(int((x < 0).sum()) * ONE)
    x.clamp_(min=0)

def only_when_small(x):
    if len(x) <= 64:
        spin(1000 * ONE)

def _helper(x):
    spin(x.numel() * ONE)

def moved(x):
    spin(x.numel() * (3 - ONE))
    _helper(x)

@functools.cache
def table(size):
    spin(size * ONE)

def log(x):
    spin(x.numel() * ONE)
    pathlib.Path(os.environ["LOG"]).touch()

class Descent(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {})
        self.cost = 1
    def step(self):
        spin(self.param_groups[0]["params"][0].numel() * self.cost * ONE)

class Switched(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {})
    def train(self):
        self.weights = self.param_groups[0]["params"][0]
    def step(self):
        spin(self.weights.numel() * ONE)

def untested():
    return ONE

def benchmarked():
    spin(100 * ONE)
"""
TESTS = """
import os, pathlib, socket, pytest, torch
import lib
from not_installed.models import reference

def test_blur_crashes():
    os._exit(1)

def test_blur_needs_the_network():
    socket.getaddrinfo("weights.invalid", 443)
    lib.blur(None)

@pytest.mark.parametrize("mode", ["plain", "rare"])
def test_blur(mode):
    pathlib.Path("written.txt").touch()
    lib.blur(torch.rand(2, 3, 4, 4), mode)

def test_crossover():
    lib.crossover(torch.rand(3))

def test_checked():
    lib.checked("name")

def test_mask():
    lib.mask(4, 5)

def test_mean():
    mean = lib.Mean()
    mean.update(torch.rand(5))
    mean.compute()

def test_layer():
    lib.Layer(6)(torch.rand(2, 6))

def test_doubling():
    lib.Doubling.apply(torch.rand(3, requires_grad=True)).sum().backward()

def test_apply():
    lib.apply(lambda x: x + 1, torch.rand(3))

def test_counted():
    lib.counted(torch.rand(3))

def test_fixed():
    lib.fixed_(torch.tensor([-1.0, 2.0, -3.0]))

def test_only_when_small():
    lib.only_when_small(torch.rand(3))

def test_helper_and_moved():
    lib._helper(torch.rand(3))
    lib.moved(torch.rand(3))

def test_table():
    lib.table(4)

def test_log(monkeypatch, tmp_path):
    monkeypatch.setenv("LOG", str(tmp_path / "log"))
    lib.log(torch.rand(3))

def test_descent():
    lib.Descent(torch.nn.Linear(3, 5).parameters()).step()

def test_switched():
    optimizer = lib.Switched(torch.nn.Linear(3, 5).parameters())
    optimizer.train()
    optimizer.step()

def test_tidied():
    lib.tidied(torch.rand(3))
"""
SMALL = {
    "lib.py": SPIN + "def scale(x):\n    spin(x.numel() * ONE)\n",
    "tests/test_lib.py": (
        "import unittest, torch, lib\n"
        "class Scale(unittest.TestCase):\n    def test_it(self):\n        lib.scale(torch.rand(3))\n"
    ),
}


def commit(project, files, value, tag=None):
    project.commit({name: text.replace("ONE", value) for name, text in files.items()}, tag)


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPBENCH_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
        yield folder


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("derived") / "project")
    files = {"lib.py": SPIN + LIBRARY, "tests/test_lib.py": TESTS, "bench_suite/cases.py": suite_of("benchmarked")}
    files["conftest.py"] = "def pytest_sessionstart():\n    raise OSError('address already in use')"
    commit(project, files, "1")
    # Head's tests cannot hide a change, because base's decide.
    commit(project, files | {"tests/test_lib.py": TESTS.replace("lib.mask(4, 5)", "pass")}, "3")
    run = project.compare("HEAD~1", "HEAD", "--explain=off", env={"LOG": str(project.path / "log")})
    run.wrote_log = (project.path / "log").exists()
    return run


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("small") / "project")
    for value, tag in (("1", "old"), ("(1 + 0)", "tidy"), ("3", "slow")):
        commit(project, SMALL, value, tag)
    return project


@pytest.mark.parametrize(
    "name",
    [
        "blur",
        "crossover",
        "mask",
        "Mean.compute",
        "Layer.forward",
        "Doubling.forward with backward",
        "apply",
        "counted",
        "Descent.step",
        "Switched.step",
        "fixed_",
        "only_when_small",
    ],
)
def test_a_slower_function_is_found_at_a_grown_size(run, name):
    case = run.derived[name]
    assert (case["verdict"], case["derivation"]["negligible"]) == ("regression", False)
    assert case["ratio"] == pytest.approx(3, rel=0.25)
    assert case["head_seconds"] > 2e-3


def test_the_row_names_the_test_and_says_how_the_change_depends_on_size(run):
    assert run.derived["blur"]["derivation"]["test"] == "tests/test_lib.py::test_blur[rare]"
    assert "from test_lib.py::test_crossover; faster on small inputs, slower from [" in run.stdout


def test_a_few_microseconds_on_a_call_that_cannot_grow_never_block(run):
    assert (run.derived["checked"]["verdict"], run.derived["checked"]["derivation"]["negligible"]) == (
        "regression",
        True,
    )
    assert "13 regressions, 1 negligible slowdown" in run.stdout


def test_a_harmless_change_is_measured_and_unchanged(run):
    assert run.derived["tidied"]["verdict"] == "unchanged"


def test_work_that_moves_into_a_private_helper_is_no_regression(run):
    assert (run.derived["moved"]["verdict"], "_helper" in run.derived) == ("unchanged", False)


def test_a_side_effect_that_the_test_redirects_never_happens(run):
    assert not run.wrote_log


def test_only_what_no_benchmark_and_no_test_runs_is_left_unmeasured(run):
    assert "benchmarked" not in run.derived
    unmeasured = {code["name"]: code["reason"] for code in run.report["changed_code"] if not code["measured"]}
    assert unmeasured.keys() == {"untested", "table", "log"}
    assert unmeasured["untested"].startswith("found no test that runs it")
    assert "may not change" in unmeasured["log"]


def test_the_tests_that_ran_each_function_are_remembered(run, cache):
    remembered = [json.loads(path.read_text()) for path in cache.glob("tests/*.json")]
    assert any(["tests/test_lib.py", "test_mean"] in tests.get("lib.py:compute", ()) for tests in remembered)


def test_a_project_needs_neither_a_suite_nor_pytest(small, tmp_path):
    builder, libraries = venv.EnvBuilder(), tmp_path / "libraries"
    builder.create(tmp_path / "env")
    libraries.mkdir()
    for path in Path(torch.__file__).parents[1].iterdir():
        if not any(word in path.name for word in ("pytest", "cloudpickle")):
            (libraries / path.name).symlink_to(path)
    next(tmp_path.glob("env/lib/python*/site-packages")).joinpath("libraries.pth").write_text(str(libraries))
    run = small.compare("tidy", "slow", "--python", tmp_path / "env", "-k", "scale (2)")
    assert (run.status, run.derived["scale"]["derivation"]["test"]) == (1, "tests/test_lib.py::Scale::test_it")


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--tests=none"], "There is no benchmark suite"), (["--tests=tset"], "There are no unit tests in tset")],
)
def test_with_no_suite_and_no_tests_nothing_can_be_compared(small, flags, message):
    run = small.compare("tidy", "slow", *flags)
    assert (run.status, message in run.stderr) == (2, True)


def test_bisect_follows_a_case_from_a_test(small):
    run = small.bot("bisect", "old", "slow", "-k", "scale", "--threshold=25%", "--json=-")
    assert json.loads(run.stdout)["commit"] == small.git("rev-parse", "slow"), run.stderr


def test_scan_lists_the_commit_that_would_have_blocked(small, tmp_path):
    run = small.bot("scan", "old..slow", "--explain=off", "--html", tmp_path / "scan.html")
    assert run.status == 1, run.stderr
    assert run.stdout.startswith("Of 2 commits, 1 would block and 0 made something faster; 2 of 2 changed functions")
    assert "slow\n  scale  3.0× slower" in run.stdout
    assert "<code>scale</code>" in (tmp_path / "scan.html").read_text()


def test_a_change_can_fix_a_typo_in_bases_settings(project):
    commit(project, SMALL | {"pyproject.toml": '[tool.bot]\ntreshold = "5%"'}, "1")
    commit(
        project, SMALL | {"pyproject.toml": "[tool.bot]", "lib.py": "import math\nmath.sin(1)" + SMALL["lib.py"]}, "1"
    )
    run = project.compare("HEAD~1", "HEAD")
    assert (run.status, "Unknown setting 'treshold'" in run.stdout) == (0, True), run.stderr
    assert [code["measured"] for code in run.report["changed_code"]] == [True]


def test_sessions_that_start_processes_on_a_fixed_port_take_turns(project, tmp_path):
    conftest = f"""
import os, subprocess
PORT = {str(tmp_path / "port")!r}

def pytest_sessionstart():
    holder = open(PORT).read() if os.path.exists(PORT) else ""
    if holder and os.path.exists(f"/proc/{{holder}}/cwd"):
        open(PORT + ".clash", "w").close()
    with open(PORT, "w") as file:
        file.write(str(subprocess.Popen(["sleep", "60"]).pid))
    subprocess.run(["sleep", "0.5"])
"""
    for value in ("1", "3"):
        commit(project, SMALL | {"conftest.py": conftest}, value)
    assert project.compare("HEAD~1", "HEAD", "--explain=off").derived["scale"]["verdict"] == "regression"
    assert (tmp_path / "port").exists()
    assert not (tmp_path / "port.clash").exists()


def test_a_slowdown_says_that_the_result_changed_too(project):
    for value in ("1", "3"):
        commit(project, SMALL | {"lib.py": SMALL["lib.py"] + "    return x * ONE\n"}, value)
    run = project.compare("HEAD~1", "HEAD")
    assert (run.derived["scale"]["verdict"], run.report["notes"]) == ("regression", [])
    assert "Changed result" in run.stdout


def test_a_new_option_that_base_ignores_is_no_regression(project):
    test = "import lib, torch\ndef test_scale():\n    lib.scale(torch.rand(3){})"
    base = SPIN + "def scale(x, **options):\n    spin(x.numel())\n"
    project.commit({"lib.py": base, "tests/test_lib.py": test.format("")})
    head = base.replace("**options", "exact=False") + "    if exact:\n        spin(5 * x.numel())\n"
    project.commit({"lib.py": head, "tests/test_lib.py": test.format(", exact=True")})
    run = project.compare("HEAD~1", "HEAD", "--explain=off")
    assert (run.status, [case["verdict"] for case in run.derived.values()]) == (0, ["unchanged"])
