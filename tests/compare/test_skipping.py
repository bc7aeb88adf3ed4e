"""Which cases are timed, and which changes count as measured. In the libraries, ONE is 1 on base and 3 on head."""

import pytest

from tests.projects import SPIN, Project, suite_of

pytestmark = pytest.mark.usefixtures("simulated_clock")

FUNCTIONS = """
import concurrent.futures, functools, itertools, os, torch

def direct():
    spin(100 * ONE)

def bystander():
    spin(100)

def default_argument(microseconds=100 * ONE):
    spin(microseconds)

@functools.cache
def plan():
    return 100 * ONE

def fills_the_cache():
    spin(plan())

class Planned:
    def __init__(self):
        self.microseconds = plan()

calls = itertools.count(1)
def rare_step():
    spin(1000 * ONE)

def rare_branch():
    spin(100)
    if next(calls) % 10 == 0:
        rare_step()

def job():
    spin(100 * ONE)

def in_a_thread():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(job)

class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2
    @staticmethod
    def backward(context, gradient):
        spin(100 * ONE)
        return gradient * 2

def backward():
    Doubling.apply(torch.ones((), requires_grad=True)).backward()

def later_bystander():
    spin(100)

def one_branch(flag=True):
    spin(100)
    if not flag:
        spin(ONE)

def never_called():
    spin(ONE)
"""
SLOWER = ["direct", "default_argument", "fills_the_cache", "rare_branch", "in_a_thread", "backward"]
SUITE = suite_of("bystander", *SLOWER, "one_branch", "later_bystander") + (
    "\n@benchmark\ndef uses_the_cache():\n    time = lib.Planned().microseconds\n    return lambda: lib.spin(time)\n"
)


def sides(project, files):
    files = {name: SPIN + text if name == "lib.py" else text for name, text in files.items()}
    project.commit({name: text.replace("ONE", "1") for name, text in files.items()})
    project.write({name: text.replace("ONE", "3") for name, text in files.items()})
    return project


def skipped(run):
    return {name for name, case in run.cases.items() if case["verdict"] == "unchanged" and not case["pairs"]}


@pytest.fixture(scope="module")
def functions(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("skipping") / "project")
    return sides(project, {"lib.py": FUNCTIONS, "bench_suite/cases.py": SUITE})


@pytest.fixture(scope="module")
def run(functions):
    return functions.compare("--explain=off")


def test_only_the_cases_that_cannot_feel_the_change_are_skipped(run):
    assert skipped(run) == {"bystander", "later_bystander"}
    assert "3 run nothing that changed" in run.stdout  # The import is the third.


def test_timing_every_case_flags_no_more(functions, run):
    every = functions.compare("--all", "--explain=off")
    assert not skipped(every)
    assert every.verdicts == run.verdicts
    assert {name for name, verdict in run.verdicts.items() if verdict == "regression"} == {*SLOWER, "uses_the_cache"}
    assert "--all" in every.report["arguments"]


def test_the_report_says_which_cases_ran_each_change(run):
    code = {entry["name"]: (entry["measured"], entry["cases"]) for entry in run.report["changed_code"]}
    assert code.pop("plan")[0]
    assert code == {
        "direct": (True, ["direct"]),
        "default_argument": (True, ["default_argument"]),
        "rare_step": (True, ["rare_branch"]),
        "job": (True, ["in_a_thread"]),
        "Doubling.backward": (True, ["backward"]),
        "one_branch": (False, ["one_branch"]),
        "never_called": (False, []),
    }
    assert "; 6 of 8 changed functions measured" in run.stdout
    line = (SPIN + FUNCTIONS).splitlines().index("        spin(ONE)") + 1
    assert f"one_branch (lib.py:{line})" in run.stdout


@pytest.mark.parametrize(
    "files",
    [
        {"lib.py": "from tuning import TIME\ndef work():\n    spin(TIME)", "tuning.py": "TIME = 100 * ONE"},
        {"lib.py": "def choose():\n    return 100 * ONE\nTIME = choose()\ndel choose\ndef work():\n    spin(TIME)"},
        {"lib.py": "def work():\n    spin(100 * int(open('times.txt').read()))", "times.txt": "ONE"},
        {
            "lib.py": """
import inspect, torch
def source(x):
    return x * ONE
scripted = torch.jit.CompilationUnit(inspect.getsource(source)).source
def work():
    spin(100 * scripted(torch.ones(())).item())
"""
        },
        {
            "lib.py": "import subprocess, sys\nTIME = int(subprocess.check_output([sys.executable, '-S', 'tune.py']))\n"
            "def work():\n    spin(TIME)",
            "tune.py": "def choose():\n    return 100 * ONE\nprint(choose())",
        },
    ],
    ids=["constant", "ran at import", "data file", "TorchScript", "child process"],
)
def test_a_change_that_the_call_does_not_run_is_still_timed(project, files):
    run = sides(project, {**files, "bench_suite/cases.py": suite_of("work")}).compare("--explain=off")
    assert run.verdicts == {"work": "regression"}


def test_a_rare_call_by_a_computed_name_is_timed(project):
    library = """
import itertools, steps.inner
calls, kind = itertools.count(1), "full"
def work():
    spin(100)
    if next(calls) % 10 == 0:
        spin(getattr(steps.inner, f"{kind}_refresh")())
"""
    files = {"lib.py": library, "steps/__init__.py": "", "steps/inner.py": "def full_refresh():\n    return 1000 * ONE"}
    run = sides(project, {**files, "bench_suite/cases.py": suite_of("work")}).compare("--explain=off")
    assert run.verdicts == {"work": "regression"}


def test_a_new_override_is_timed(project):
    library = SPIN + "class Base:\n    def run(self):\n        spin(100)\nclass Child(Base):\n    size = 1\n"
    work = "work = Child().run\n"
    project.commit({"lib.py": library + work, "bench_suite/cases.py": suite_of("work")})
    project.write({"lib.py": library + "    def run(self):\n        spin(300)\n" + work})
    assert project.compare("--explain=off").verdicts == {"work": "regression"}


def test_unmeasured_code_is_no_green_pass_and_can_block(project):
    library = "def work():\n    spin(100)\ndef other():\n    spin(ONE)"
    sides(project, {"lib.py": library, "bench_suite/cases.py": suite_of("work")})
    run = project.compare("--markdown=-")
    assert run.status == 0
    assert run.stdout.startswith("### ⚪ No regression found in 2 benchmarks; 0 of 1 changed functions measured\n")
    assert "Not measured: `other` (`lib.py:" in run.stdout
    (code,), (diff,) = run.report["changed_code"], run.report["diff"]
    assert code["statements"] == [{"first": code["line"], "last": code["line"], "measured": False, "removed": False}]
    assert [line["number"] for line in diff["hunks"][0] if line["sign"] == "+"] == [code["line"]]
    assert project.compare("--unmeasured=block").status == 1


def test_a_change_of_documentation_starts_no_worker(project):
    library = "raise SystemExit\ndef work():\n    spin(100)  # ONE"
    run = sides(project, {"lib.py": library, "README.md": "ONE", "bench_suite/cases.py": suite_of("work")}).compare()
    assert (run.status, run.report["cases"]) == (0, [])
    assert run.stdout.startswith("No code changed")


def test_a_new_synchronisation_is_shown_with_its_line_and_can_block(project):
    library = SPIN + "import torch\nx = torch.ones(4)\ndef work():\n    spin(1000)\n    return x / x.max()"
    project.commit({"lib.py": library, "bench_suite/cases.py": suite_of("work")})
    project.write({"lib.py": library + ".item()"})
    run = project.compare()
    assert (run.status, run.verdicts) == (0, {"work": "unchanged"})
    assert [part["measured"] for part in run.report["changed_code"][0]["statements"]] == [True]
    assert f"1 new synchronisation (item), at lib.py:{len(library.splitlines())}" in run.stdout
    assert project.compare("--counts=block").status == 1


@pytest.mark.parametrize(
    ("statement", "call"), [("import pkg.rare", "pkg.rare.work"), ("from .rare import work as rare", "rare")]
)
def test_a_rare_call_through_a_lazy_import_is_timed(project, statement, call):
    calling = f"import itertools\nlazy {statement}\ncalls = itertools.count(1)\n"
    calling += f"def work():\n    spin(100)\n    if next(calls) % 10 == 0:\n        {call}()"
    files = {
        "lib.py": "from pkg.calling import work",
        "pkg/__init__.py": "",
        "pkg/calling.py": SPIN + calling,
        "pkg/rare.py": SPIN + "def work():\n    spin(3000 * ONE)",
        "bench_suite/cases.py": suite_of("work"),
    }
    assert sides(project, files).compare("--explain=off").verdicts == {"work": "regression"}
