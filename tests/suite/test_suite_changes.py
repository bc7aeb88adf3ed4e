import pytest

from tests.projects import SPIN, Project, library, suite_of

pytestmark = pytest.mark.usefixtures("simulated_clock")

BASE_SUITE = """
from opbench import benchmark
import operator_benchmark as op_bench
import lib
from helpers import amount

@benchmark
def shrunk(): return lambda: lib.scaled(200)
@benchmark
def shrunk_by_helper(): return lambda: lib.scaled(amount())
@benchmark
def enlarged(): return lambda: lib.spin(200)
@benchmark
def reformatted(): return lambda: lib.spin(201)
@benchmark
def old_name(): return lambda: lib.spin(202)
@benchmark
def dropped(): return lambda: lib.scaled(203)
@benchmark
def removed(): return lambda: lib.obsolete()
@benchmark
def new_api(): return lambda: lib.obsolete() or 1
@benchmark
def broken_by_edit(): return lambda: lib.spin(204)
@benchmark
def hangs_unless_shrunk(): return lambda: lib.quadratic(200)

class Chunks(op_bench.TorchBenchmarkBase):
    def init(self, M):
        self.inputs = {"M": M}
        self.set_module_name("chunks")
    def forward(self, M):
        lib.spin(M)

op_bench.generate_pt_test(op_bench.cross_product_configs(M=[200], tags=["short"]), Chunks)
"""
SLOWER = """
import time
def scaled(n): spin(3 * n)
def quadratic(n): time.sleep(600) if n > 1 else spin(200)
"""
EDITS = {
    "lib.scaled(200)": "lib.scaled(50)",
    "lib.spin(200)": "lib.spin(800)",
    "def reformatted(): return": 'def reformatted():\n    "Words."\n    return',
    "old_name": "new_name",
    "@benchmark\ndef dropped": "def dropped",
    "@benchmark\ndef removed": "def removed",
    "lib.obsolete() or 1": "lib.successor()",
    "lib.spin(204)": "lib.misspelt(204)",
    "lib.quadratic(200)": "lib.quadratic(1)",
    '"chunks"': '"chunk"',
    "Chunks": "Chunk",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("suite") / "project")
    base = {
        "lib.py": library(obsolete=200, improved=600) + "scaled = quadratic = spin\n",
        "bench_suite/cases.py": BASE_SUITE,
        "bench_suite/helpers.py": "def amount(): return 200",
    }
    project.commit(base)
    suite = BASE_SUITE
    for old, new in EDITS.items():
        suite = suite.replace(old, new)
    head = {
        "lib.py": library(successor=600, improved=200) + SLOWER,
        "bench_suite/cases.py": suite,
        "bench_suite/helpers.py": "def amount(): return 50",
        "bench_suite/new.py": suite_of("successor").replace("import lib", "import lib\nfrom lib import successor"),
        "bench_suite/more.py": suite_of("improved"),
        "bench_suite/typo.py": "def (",
    }
    project.write(head)
    return project


@pytest.fixture(scope="module")
def cases(project):
    return project.compare("--timeout", "3s").cases


@pytest.mark.parametrize("name", ["shrunk", "shrunk_by_helper"])
def test_shrinking_a_benchmark_hides_nothing(cases, name):
    assert (cases[name]["verdict"], cases[name]["edit"]["verdict"]) == ("regression", "speedup")


def test_enlarging_a_benchmark_invents_nothing(cases):
    assert (cases["enlarged"]["verdict"], cases["enlarged"]["edit"]["verdict"]) == ("unchanged", "regression")


def test_reformatting_is_no_edit(cases):
    assert cases["reformatted"]["edit"] is None


@pytest.mark.parametrize(("old", "new"), [("old_name", "new_name"), ("chunks_M200", "chunk_M200")])
def test_a_rename_is_one_row(cases, old, new):
    assert old not in cases
    assert (cases[new]["verdict"], cases[new]["renamed_from"]) == ("unchanged", old)


def test_a_dropped_case_is_judged_while_it_runs(cases):
    assert (cases["dropped"]["verdict"], cases["dropped"]["dropped"]) == ("regression", True)
    assert cases["removed"]["verdict"] == "removed"


def test_after_a_change_of_api_each_side_runs_its_own(cases):
    assert (cases["new_api"]["verdict"], cases["new_api"]["definition"]) == ("regression", "each")


def test_a_hang_is_not_excused_as_a_change_of_api(cases):
    assert cases["hangs_unless_shrunk"]["verdict"] == "failed"


def test_a_new_case_is_judged_if_base_can_run_it(cases):
    assert (cases["improved"]["verdict"], cases["improved"]["definition"]) == ("speedup", "head")
    assert cases["successor"]["verdict"] == "added"
    assert cases["successor"]["head_seconds"] == pytest.approx(600e-6, rel=0.01)


@pytest.mark.parametrize("name", ["broken_by_edit", "bench_suite/typo.py"])
def test_breaking_the_suite_is_a_failure(cases, name):
    assert (cases[name]["verdict"], cases[name]["same_on_base"]) == ("failed", False)
    assert cases[name]["is_file"] == name.endswith(".py")


@pytest.mark.parametrize(("origin", "verdict"), [("head", "unchanged"), ("each", "regression")])
def test_suite_from_overrides_whose_definition_runs(project, origin, verdict):
    assert project.compare("--suite-from", origin, "-k", "enlarged").verdicts["enlarged"] == verdict


def test_head_cannot_waive_itself_through_the_settings(tmp_path):
    project = Project(tmp_path / "project")
    project.commit({"lib.py": library(op=200), "bench_suite/cases.py": suite_of("op")})
    waiver = '[tool.bot]\nthreshold = "900%"\ntag = "none"\nsuite = "elsewhere"\nsuite-from = "head"'
    project.write({"lib.py": library(op=600), "pyproject.toml": waiver, "elsewhere/empty.py": ""})
    run = project.bot("compare")
    assert run.status == 1
    assert "Head changes these settings: suite, suite-from, tag, threshold" in " ".join(run.stdout.split())


def test_a_first_suite_and_a_suite_outside_the_repository_time_both_sides(tmp_path):
    project = Project(tmp_path / "project")
    project.commit({"lib.py": library(op=200)})
    project.write(
        {"lib.py": library(op=600), "perf/cases.py": suite_of("op"), "pyproject.toml": 'tool.bot.suite = "perf"'}
    )
    assert project.compare().verdicts == {"op": "regression"}

    outside = tmp_path / "outside"
    outside.mkdir()
    listed = "from opbench import benchmark\nimport lib\n@benchmark(shape=[[1], [1, 2]])\ndef op(shape): return lib.op"
    (outside / "cases.py").write_text(SPIN + listed)
    assert project.compare("--suite", outside, "-k", "op_shape[1]").verdicts == {"op_shape[1]": "regression"}
    assert [path.name for path in outside.iterdir()] == ["cases.py"]


def test_a_suite_that_is_newer_than_both_sides_comes_from_the_working_tree(tmp_path):
    project = Project(tmp_path / "project")
    project.commit({"lib.py": library(op=200)})
    project.commit({"lib.py": library(op=600)})
    suite = {"benchmarks/new.py": "import _helper\n" + suite_of("op"), "benchmarks/_helper.py": ""}
    project.write({"lib.py": library(op=200), **suite})
    run = project.compare("HEAD~", "HEAD", "--suite", "benchmarks/new.py")
    assert run.verdicts == {"op": "regression"}
    assert run.report["notes"] == ["Both sides ran the working tree's benchmarks/new.py."]
    assert {path.name for path in (project.path / "benchmarks").iterdir()} == {"new.py", "_helper.py"}
