import json
from pathlib import Path

import numpy
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from bot.errors import UserError
from bot.run.model import Model
from tests.projects import Project
from tests.run.lookup import Lookup
from tests.run.resnet import resnet18
from tests.run.run_helpers import Folder

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It lies below the root of a repository."""
    root = Project(tmp_path_factory.mktemp("models") / "project").path
    return Folder(root / "experiments", {"nets.py": Path(__file__).with_name("resnet.py").read_text()})


def test_each_operator_of_resnet18_is_timed_and_its_flops_are_torchs(folder):
    flags = ["--input_dims", "1,3,224,224", "--warmup", 0, "--iter", 2, "--run_individual", "true", "--report_pep"]
    run = folder.bot("run", "--model", "nets:resnet18", *flags)
    assert run.status == 0, run.stderr
    lines = [json.loads(line.partition(" ")[2]) for line in run.stdout.splitlines() if line.startswith("PyTorchObs")]

    model = resnet18().eval()
    assert sum(parameter.numel() for parameter in model.parameters()) == 11_689_512
    with FlopCounterMode(display=False) as counter:
        model(torch.ones(1, 3, 224, 224))
    assert sum(int(line["value"]) for line in lines if line["metric"] == "flops") == counter.get_total_flops() > 3e9

    assert sum(line["type"] == "NET" for line in lines) == 2
    first = {line["metric"]: line for line in lines if line["type"] == "ID_0_conv2d"}
    assert float(first["latency"]["value"]) > 0
    assert first["tensor_shapes"]["info_string"] == "[[1, 3, 224, 224, ], [64, 3, 7, 7, ], ]"
    assert "{stride: [2, 2]}, " in first["op_args"]["info_string"]
    assert all(("value" in line) != (line["metric"] in ("tensor_shapes", "op_args")) for line in lines)
    assert "Main run finished. Milliseconds per iter: " in run.stdout
    assert run.stdout.count("conv2d (20 ops)") == 5


def test_a_saved_model_takes_named_input_files_and_its_outputs_are_saved(folder):
    model, x, indices = Lookup(), torch.rand(2, 3), torch.tensor([3, 0])
    torch.export.save(torch.export.export(model, (x, indices)), folder.path / "my model.pt2")
    torch.save(x, folder.path / "x.pt")
    numpy.save(folder.path / "i.npy", indices.numpy())
    flags = ["--input", "indices, x", "--input-file", "i.npy, x.pt", "--output-folder", "saved", "--iter", 1]
    run = folder.bot("run", "--model", "my model.pt2", *flags)
    assert run.status == 0, run.stderr
    assert torch.equal(torch.load(folder.path / "saved/sum.pt"), model(x, indices)["sum"])
    assert torch.equal(torch.load(folder.path / "saved/a_b.pt"), x * 2)


def test_a_file_that_is_no_model_gets_one_line(folder):
    torch.save(Lookup().state_dict(), folder.path / "weights.pt")
    run = folder.bot("run", "--model", "weights.pt")
    assert (run.status, run.stderr.count("\n")) == (2, 1)
    assert "neither torch.export.save nor torch.jit.save" in run.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "nets:resnet18", "--input-dims", "1,3,,224"], "Bad dims '1,3,,224'"),
        (["--model", "absent.pt"], "There is no model at 'absent.pt'"),
        (
            ["--model", "nets:resnet18", "--input-dims", "1;2", "--input-type", "float"],
            "lists 1 and --input-dims lists 2",
        ),
        (["--input-dims", "1"], "--input-dims needs --model"),
    ],
)
def test_bad_flags_get_one_line(folder, arguments, message):
    run = folder.bot("run", *arguments)
    assert (run.status, run.stderr.count("\n")) == (2, 1)
    assert message in run.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"input_dims": "1,-3"}, "Bad dims"),
        ({"input_dims": ""}, "Bad dims"),
        ({"input_dims": "99999,99999"}, "more than"),
        ({"input_dims": "1", "input_type": "flaot"}, "Did you mean 'float'"),
        ({"input_dims": "1,2", "input_memory_format": "channels_last"}, "needs 4 dims"),
        ({"input_dims": "1;2", "input": "x"}, "one for each input"),
        ({"input_dims": "1;2", "input": "x,x"}, "distinct names"),
        ({"input_file": "absent.pt"}, "no input file"),
        ({"input_file": "x.pt", "input_dims": "1"}, "cannot go with"),
    ],
)
def test_bad_inputs_name_their_cause(flags, message):
    with pytest.raises(UserError, match=message):
        Model("a:b", **flags).statement(str, "cpu")


@pytest.mark.parametrize(
    ("dims", "types"),
    [("[1, 3]; [2];", "Float; torch.int64"), ("1x3;2", "float32,long"), ("(1, 3);(2,)", "float;int64_t")],
)
def test_inputs_as_people_type_them_read_like_clean_ones(dims, types):
    assert Model("a:b", dims, types).statement(str, "cpu") == Model("a:b", "1,3;2", "float;int64").statement(str, "cpu")
