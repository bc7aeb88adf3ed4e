import pytest
import torch

from tests.projects import SPIN, Project

NETS = """
import torch

class Net(torch.nn.Module):
    def forward(self, x):
        spin({})
        return x
"""


def test_a_slower_factory_is_a_regression(tmp_path):
    project = Project(tmp_path / "project")
    project.commit({"nets.py": SPIN + NETS.format(200)})
    project.write({"nets.py": SPIN + NETS.format(600)})
    run = project.compare("--model", "nets:Net", "--input-dims", "2,16")
    assert (run.status, run.verdicts) == (1, {"Net()": "regression"}), run.stderr


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_each_side_loads_its_own_copy_of_a_tracked_file(tmp_path):
    def save(outputs):
        program = torch.export.export(torch.nn.Linear(256, outputs), (torch.ones(64, 256),))
        torch.export.save(program, project.path / "net.pt2")

    project = Project(tmp_path / "project")
    save(outputs=8)
    project.commit({})
    save(outputs=1024)
    run = project.compare("--model", "net.pt2", "--input-dims", "64,256")
    assert (run.status, run.verdicts) == (1, {"net()": "regression"}), run.stderr
