"""`bot run`, `bot list` and `python -m`, on a folder laid out like operator_benchmark's."""

import csv
import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.projects import CLOCK, SPIN, python_path, suite_of
from tests.run.run_helpers import Folder, printed_times

SCALE = """
import operator_benchmark as op_bench
import torch
from pt import configs

class Scale(op_bench.TorchBenchmarkBase):
    def init(self, shape, device):
        assert shape != (9, 9), "a case outside the tag was set up"
        self.inputs = {"x": torch.rand(shape, device=device)}
        self.set_module_name("scale")

    def forward(self, x):
        return x * 2

op_bench.generate_pt_test(configs.shapes, Scale)

if __name__ == "__main__":
    op_bench.benchmark_runner.main()
"""

CONFIGS = """
import operator_benchmark as op_bench

shapes = op_bench.config_list(
    attr_names=["shape"], attrs=[[(2, 3)]], cross_product_configs={"device": ["cpu", "mps"]}, tags=["short"]
) + op_bench.cross_product_configs(shape=[(9, 9)], device=["cpu"], tags=["huge"]
) + op_bench.cross_product_configs(shape=[(4, 4)], device=["cpu"], tags=["long"])
"""

GRADIENT = """
import operator_benchmark as op_bench
import torch

class Slow(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, microseconds):
        ctx.microseconds = microseconds
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        import lib  # Late, when Python would write its bytecode.
        lib.spin(ctx.microseconds)
        return gradient, None

class Two(op_bench.TorchBenchmarkBase):
    def init(self, N):
        self.inputs = {name: torch.rand(N, requires_grad=self.auto_set()) for name in "ab"}

    def forward(self, a, b):
        return Slow.apply(a, 1000) + Slow.apply(b, 4000)

op_bench.generate_pt_gradient_test(op_bench.cross_product_configs(N=[2], tags=["short"]), Two)
"""

TROUBLE = """
import os, signal
import operator_benchmark as op_bench

class Odd(op_bench.TorchBenchmarkBase):
    def init(self, op_func):
        self.op_func, self.inputs = op_func, {}

    def forward(self):
        return self.op_func()

ops = [["crash", lambda: os.kill(os.getpid(), signal.SIGSEGV)], ["raises", lambda: 1 / 0], ["=1+1|x", lambda: 1]]
ops += [["twin", lambda: 2]]
ops += [["twin", lambda: 3]]
op_bench.generate_pt_tests_from_op_list(
    op_bench.op_list(attr_names=["op_name", "op_func"], attrs=ops), op_bench.cross_product_configs(tags=["short"]), Odd
)
"""

MODES = """
import operator_benchmark as op_bench
import torch

class Mode(op_bench.TorchBenchmarkBase):
    def init(self, N):
        self.inputs = {"x": torch.rand(N)}

    def forward(self, x):
        assert torch.jit.is_scripting()
        return x + 1

op_bench.generate_pt_test(op_bench.cross_product_configs(N=[2], tags=["short"]), Mode)
"""

FILES = {
    "__init__.py": "",
    "operator_benchmark.py": "raise ImportError('the original framework was imported')",
    "lib.py": SPIN,
    "modes.py": MODES,
    "pt/__init__.py": "",
    "pt/configs.py": CONFIGS,
    "pt/scale_test.py": SCALE,
    "pt/gradient_test.py": GRADIENT,
    "pt/trouble_test.py": TROUBLE,
    "pt/unloadable_test.py": "import no_such_module",
    "all_test.py": "import operator_benchmark as op_bench\nimport some_test",
    "some_test.py": "import operator_benchmark as op_bench\nfrom pt import scale_test",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Folder(tmp_path_factory.mktemp("run") / "operator_benchmark", FILES)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.fixture(scope="module")
def whole(folder, out):
    before = folder.listing()
    flags = ["--output_csv", out / "a.csv", "--output-json", out / "a.json", "--markdown", out / "a.md"]
    run = folder.bot("run", "pt", "--iterations", 100, *flags, "--output-json-for-dashboard", out / "dashboard.json")
    run.litter = set(folder.listing()) - set(before)
    return run


def test_the_layout_is_operator_benchmarks(whole):
    assert whole.stdout.startswith(f"# {'-' * 40}\n# PyTorch/Caffe2 Operator Micro-benchmarks\n")
    assert (
        "# Benchmarking PyTorch: scale\n# Mode: Eager\n# Name: scale_shape(2,3)_cpu\n"
        "# Input: shape: (2, 3), device: cpu\nForward Execution Time (us) : "
    ) in whole.stdout
    assert whole.stdout.count("# Name: twin\n") == 2
    assert whole.stdout.count("(interquartile range; 100 calls in 1 run)") == 7


def test_failures_are_told_and_the_rest_is_timed(whole):
    assert whole.status == 1
    assert "failed: crash: Killed by SIGSEGV" in whole.stderr
    assert "failed: raises: ZeroDivisionError" in whole.stderr
    assert "failed: pt/unloadable_test.py: ModuleNotFoundError" in whole.stderr
    assert "skipped: scale_shape(2,3)_mps: there is no timer for mps" in whole.stderr
    assert "outside the tag" not in whole.stderr


def test_nothing_is_written_to_the_folder(whole):
    assert not whole.litter


def gradient_run(folder, *flags):
    """On a simulated clock, unlike the other runs here, whose cases do not call `spin`."""
    return folder.bot("run", "pt/gradient_test.py", *flags, env={"PYTHONPATH": python_path(CLOCK)})


def test_each_gradient_case_differentiates_its_own_inputs(folder):
    times = printed_times(gradient_run(folder, "--iterations", 100).stdout)
    backward = [times[f"Two_N2_bwd{which}", "Backward"] for which in (1, 2, "all")]
    assert backward == pytest.approx([1000, 4000, 5000], rel=0.01)


def test_the_time_of_a_call_does_not_depend_on_the_loop_count(folder):
    once = gradient_run(folder, "--iteration", 1, "--num_runs", 3, "--test-name", "Two_N2_bwd2")
    runs = [float(line.rpartition(" ")[2]) for line in once.stdout.splitlines() if line.startswith("Run: ")]
    assert runs == pytest.approx([4000] * 3, rel=0.01)


def test_the_files_hold_the_printed_times(whole, out):
    time = printed_times(whole.stdout)["scale_shape(2,3)_cpu", "Forward"]
    rows = {row["Case Name"]: row for row in csv.DictReader((out / "a.csv").read_text().splitlines())}
    assert float(rows["scale_shape(2,3)_cpu"]["Execution Time"]) == pytest.approx(time, abs=1e-3)
    assert rows["Two_N2_bwd1_BACKWARD"]["run_backward"] == "True"
    assert rows["'=1+1|x"]["Memory Bandwidth (GB/s)"] == ""

    records = json.loads((out / "a.json").read_text())
    (record,) = (record for record in records if record["test_name"].startswith("scale"))
    assert (record["latency"], record["run"], record["shape"]) == (time, "Forward", "(2, 3)")
    assert record["memory bandwidth"] == pytest.approx(2 * 6 * 4 / time / 1e3, rel=1e-2)

    entries = json.loads((out / "dashboard.json").read_text())
    dashboard = [entry for entry in entries if "scale" in entry["model"]["name"]]
    assert [entry["metric"]["name"] for entry in dashboard] == ["latency", "peak memory", "memory bandwidth"]
    assert dashboard[0]["metric"]["benchmark_values"] == [time]

    table = (out / "a.md").read_text()
    assert "| `=1+1`\\|`x` | Eager |" in table
    assert "| `raises` | failed: " in table


def test_a_file_runs_as_a_module_once_the_path_is_set(folder):
    path = python_path(folder.bot("path").stdout.strip())
    flags = ["--iterations", "3", "--tag_filter", "long", "--report_aibench", "true"]
    done = subprocess.run(
        [sys.executable, "-B", "-m", "pt.scale_test", *flags],
        cwd=folder.path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    lines = [json.loads(line.partition(" ")[2]) for line in done.stdout.splitlines() if line.startswith("PyTorchObs")]
    assert [(line["type"], line["unit"]) for line in lines] == [("PyTorch_scale_shape(4,4)_cpu_Eager", "ms")] * 3
    assert all(0 < float(line["value"]) < 1 for line in lines)


def test_jit_mode_says_that_torchscript_is_gone(folder):
    run = folder.bot("run", "--use_jit", "modes.py", "--forward_only", "False", "--device", "None")
    assert run.status
    assert "has no TorchScript" in run.stdout + run.stderr


def test_listing_follows_lists_of_imports_and_the_filters(folder):
    flags = ["--tag", "short,long", "--operator-range", "q-s,z", "--forward-only", "--device", "cpu"]
    run = folder.bot("list", "all_test.py", "pt/gradient_test.py", *flags)
    assert (run.status, run.stdout.split()) == (0, ["scale_shape(2,3)_cpu", "scale_shape(4,4)_cpu"])


def test_a_test_name_needs_no_tag(folder):
    run = folder.bot("run", "pt/scale_test.py", "--list_tests", "--test_name", "scale_shape(4,4)_cpu")
    assert run.stdout.endswith("# List of tests:\n# scale_shape(4,4)_cpu\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tp"], "no benchmark suite at tp"),
        (["pt/scale_test.py", "--operators", "scael"], "Did you mean 'scale'"),
        (["pt", "--operator-range", "c-a"], "--operator-range"),
        (["pt", "--use-jit", "--use-compile"], "cannot go with"),
        (["pt", "--device", "tpu"], "expected one of cpu, cuda"),
        (["pt", "--memory", "block"], "No such option"),
        (["--stmt", "1", "--operators", "add"], "need a suite"),
        (["pt", "--iterations", "many"], "--iterations"),
        (["pt", "--output-csv", "lib.py"], "other columns"),
        (["pt", "--json", "a", "--markdown", "a"], "same file"),
    ],
)
def test_bad_input_gets_one_line(folder, arguments, message):
    run = folder.bot("run", *arguments)
    assert (run.status, run.stderr.count("\n")) == (2, 1)
    assert message in run.stderr


def test_the_libraries_of_an_environment_inside_the_folder_are_not_taken_for_the_project(tmp_path):
    """numpy imports `numpy.random` on first use, which fails if the bot seeds that import as it does the project's."""
    folder = Folder(tmp_path, {"bench_suite/cases.py": suite_of("op"), "lib.py": "op = int"})
    venv.create(tmp_path / ".venv", symlinks=True)
    libraries = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / ".venv"}))
    libraries.rmdir()
    libraries.symlink_to(sysconfig.get_path("purelib"))
    run = folder.bot("list", "--python", ".venv")
    assert (run.status, run.stdout) == (0, "op\n"), run.stderr
