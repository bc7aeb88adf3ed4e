from tests.projects import WORKER_PYTHON

# The case's name shows what the child loaded, so listing it is enough. Timing it would import torch in many children.
SUITE = """
import torch, operator_benchmark as op_bench
from opbench import benchmark

class Numbers(torch.utils.data.Dataset):
    def __len__(self): return 1
    def __getitem__(self, index): return 7

class Loads(op_bench.TorchBenchmarkBase):
    def init(self):
        (batch,) = torch.utils.data.DataLoader(Numbers(), num_workers=1, multiprocessing_context="spawn")
        self.inputs = {}
        self.set_module_name(f"loaded{batch.item()}")

op_bench.generate_pt_test([[{"tags": "short"}]], Loads)
"""


def test_a_spawned_data_loader_finds_the_dataset_in_the_suites_file(project):
    project.write({"bench_suite/cases.py": SUITE})
    run = project.bot("list", *WORKER_PYTHON)
    assert run.stdout.split() == ["loaded7"], run.stderr
