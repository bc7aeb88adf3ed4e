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


FORK_SERVER = """
import multiprocessing, os, sys, time, torch
from _opbench_worker import clocks

def work(sender):
    sender.send("torch" in sys.modules and torch.ones(1 << 20).sum().item())
    while time.process_time() < 0.2:
        pass

def statement():
    torch.set_num_threads(2)
    torch.ones(1 << 20).sum()  # Starts OpenMP's pool, on which a plain fork would hang.
    receiver, sender = multiprocessing.Pipe()
    child = multiprocessing.get_context("forkserver").Process(target=work, args=[sender])
    before = clocks.children_time()
    child.start()
    child.join()
    assert child.exitcode == 0
    assert receiver.recv() == 1 << 20
    assert clocks.children_time() - before >= 0.2e9
"""


def test_a_fork_servers_children_start_with_torch_and_their_time_counts(project):
    suite = "import lib\nfrom opbench import benchmark\nlib.statement()\n@benchmark\ndef loaded(): return list"
    project.write({"lib.py": FORK_SERVER, "bench_suite/cases.py": suite})
    run = project.bot("list", *WORKER_PYTHON)
    assert run.stdout.split() == ["loaded"], run.stderr
