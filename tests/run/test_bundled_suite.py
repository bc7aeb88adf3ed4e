import json

import pytest

from tests.run.run_helpers import Folder

FAMILIES = ["add", "matmul", "stack", "gather", "sum", "conv2d", "max_pool2d", "layer_norm", "gelu", "sdpa"]
FAMILIES += ["adam_step", "fake_quantize_per_channel", "convnet", "transformer_block", "channel_shuffle"]


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("bundled"), {})
    flags = ["--device", "cpu", "--iterations", 1, "--warmup", 0, "--json", "-"]
    run = folder.bot("run", "--suite", "bundled", *flags, env={"PYTHONWARNINGS": "error::UserWarning"})
    assert run.status == 0, run.stderr[-3000:]
    return json.loads(run.stdout)


def test_every_short_case_runs_without_a_warning_under_a_name_of_its_own(records):
    assert len({(record["test_name"], record["run"]) for record in records}) == len(records) >= 300
    assert sum(record["run"] == "Backward" for record in records) >= 50


def test_the_families_and_the_fixed_names_are_there(records):
    names = {record["test_name"] for record in records}
    assert {f"cat_M256_N512_K1_dim{dim}" for dim in range(3)} <= names
    assert {"chunk_M256_N512_chunks2_cpu", "chunk_M512_N512_chunks2_cpu"} <= names
    assert [family for family in FAMILIES if not any(name.startswith(f"{family}_") for name in names)] == []
