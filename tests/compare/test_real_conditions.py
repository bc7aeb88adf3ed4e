"""The collector and the allocator, which no simulated clock can show."""

import pytest

from tests.compare.test_conditions import suite
from tests.projects import SPIN, Project

LIBRARY = (
    SPIN
    + """
import gc, torch

def collects():
    spin(2000)
    if HEAD:
        gc.collect()

buffer = torch.empty(2 << 20)
def allocates(x):
    return (x + 1 if HEAD else torch.add(x, 1, out=buffer))[0].item()
"""
)
CALLS = {"collects": "lib.collects", "allocates": "functools.partial(lib.allocates, torch.ones(2 << 20))"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("real") / "project")
    project.commit({"lib.py": "HEAD = False\n" + LIBRARY, "bench_suite/cases.py": suite(CALLS)})
    project.write({"lib.py": "HEAD = True\n" + LIBRARY})
    return project.compare("--timeout", "10s", "--markdown=-")


def test_a_full_collection_visits_torchs_objects_too(run):
    assert run.cases["collects"]["verdict"] == "regression"
    assert run.cases["collects"]["ratio"] > 4


def test_sides_that_allocate_differently_are_also_timed_with_the_default_allocator(run):
    assert [entry["condition"] for entry in run.cases["allocates"]["conditions"]] == ["steady", "default-allocator"]
    assert "with the default allocator" in run.stdout
