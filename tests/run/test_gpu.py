"""The CUDA timers on a real GPU, through the real commands. Kernels of a known number of cycles stand for the work."""

import json

import pytest
import torch

from tests.projects import Project
from tests.run.run_helpers import Folder

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SUITE = """
import torch
from opbench import benchmark

import lib

@benchmark(device="cuda")
def kernel(device):
    return lambda: torch.cuda._sleep(lib.CYCLES)

@benchmark(device="cuda")
def waiting(device):
    x = torch.ones(8, device=device)
    return lambda: x.sum().item()
"""
FILES = {"bench_suite/gpu.py": SUITE, "lib.py": "CYCLES = 10**7"}  # From 3 to 20 ms, at any GPU's clock.


def test_a_run_waits_for_the_kernel_and_tells_it_from_its_launch(tmp_path):
    run = Folder(tmp_path, FILES).bot("run", "--json", "-")
    assert run.status == 0, run.stderr
    kernel, waiting = json.loads(run.stdout)
    assert 2000 < kernel["latency"] < 100_000
    assert kernel["kernel time"] == pytest.approx(kernel["latency"], rel=0.5)
    assert kernel["launch time"] < kernel["kernel time"] / 5
    assert "kernel time" not in waiting
    assert waiting["peak memory"] > 0


def test_a_longer_kernel_is_a_regression(tmp_path):
    project = Project(tmp_path / "project")
    project.commit(FILES)
    project.write({"lib.py": "CYCLES = 2 * 10**7"})
    run = project.compare("-k", "kernel_cuda")
    assert run.verdicts == {"kernel_cuda": "regression"}, run.stderr
    assert run.cases["kernel_cuda"]["ratio"] == pytest.approx(2, rel=0.2)
