"""One real comparison that uses most of what a worker asks of torch and pytest. Only `make versions` collects it."""

import subprocess
from pathlib import Path

import pytest

from tests.explain.planted import HEADER, Plant, commit
from tests.projects import WORKER_PYTHON, Project
from tests.run.test_run_command import MODES

MATRIX = "x=torch.rand(256, 256)"
PLANTS = {
    "more_work": Plant(MATRIX, "return x.sum()", "x.exp().exp()  # here\nreturn x.sum()"),
    "more_memory": Plant(MATRIX, "return x + x", "spare = torch.empty(1 << 20)\nreturn x + x"),
    "other_gradient": Plant("x=torch.rand(8, requires_grad=True)", *(f"(x * {n}).sum().backward()" for n in (2, 3))),
}
TOP = HEADER + "def top(x):\n    return {}\n"
FILES = {
    "bench_suite/test_speed.py": "import lib, torch\ndef test_a(benchmark): benchmark(lib.more_work, torch.rand(9999))",
    "tests/test_ranking.py": "import ranking, torch\ndef test_top(): assert ranking.top(torch.tensor([1., 3, 2])) == 3",
    "ranking.py": TOP.format("x.amax()"),
}


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("versions") / "project")
    project.write(FILES)
    marks = commit(project, PLANTS)
    project.write({"ranking.py": TOP.format("x.sort().values[-1]")})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPBENCH_CACHE", str(project.path.parent / "cache"))
        run = project.compare("base", "--threshold=100%")
    assert run.report, run.stderr
    print(run.stdout)
    return run, marks


@pytest.fixture
def run(compared):
    return compared[0]


def test_the_workers_ran_in_the_named_interpreter_without_trouble(run):
    version = subprocess.check_output([Path(WORKER_PYTHON[1], "bin/python"), "--version"], text=True)
    assert run.report["head"]["environment"]["python"] == version.split()[1]
    assert (run.report["problems"], run.report["notes"]) == ([], [])


def test_a_regression_is_found_with_its_operator_and_line(compared):
    run, marks = compared
    assert run.verdicts["more_work"] == run.verdicts["bench_suite/test_speed.py::test_a"] == "regression"
    assert f"aten::exp on [256, 256], at lib.py:{marks['more_work']}" in " ".join(run.stdout.split())


def test_memory_and_results_are_compared(run):
    assert run.cases["more_memory"]["memory"]["grew"]
    assert [name for name, case in run.cases.items() if case["difference"]] == ["other_gradient"]


def test_a_case_is_made_from_a_unit_test(run):
    assert [case["verdict"] for case in run.derived.values()] == ["regression"]


def test_torchscript_runs_where_torch_has_it(project):
    project.commit({"modes.py": MODES})
    save = "import torch; torch.jit.script(torch.nn.Linear(4, 4)).save('net.pt')"
    saving = subprocess.run([Path(WORKER_PYTHON[1], "bin/python"), "-c", save], cwd=project.path, capture_output=True)
    if b"has no attribute 'script'" in saving.stderr:
        pytest.skip("this torch has no TorchScript")
    assert project.bot("run", *WORKER_PYTHON, "--model", "net.pt", "--input-dims", "2,4").status == 0
    assert "# Mode: JIT\n" in project.bot("run", *WORKER_PYTHON, "--use-jit", "modes.py").stdout
