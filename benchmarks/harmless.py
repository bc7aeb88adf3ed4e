"""Compares 20 stateful, threaded and loader cases across harmless edits, and counts the runs that flag anything."""

import argparse
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from race import noisy_neighbour

LIBRARY = """\
import collections, functools, queue, threading
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

steps = 0

def rand(rows=64):
    return torch.rand(rows, 64)

def batch_norm():
    return functools.partial(nn.BatchNorm1d(64), rand())

def training(optimizer, **options):
    layer, x = nn.Linear(64, 8), rand(16)
    optimizer = optimizer(layer.parameters(), lr=1e-3, **options)
    def step():
        optimizer.zero_grad()
        layer(x).square().mean().backward()
        optimizer.step()
    return step

class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("average", rand())
        self.register_buffer("count", torch.tensor(0))
        self.x, self.calls, self.history = rand(), 0, []
        self.recent, self.keys, self.table = collections.deque(maxlen=32), rand(1), None
    def moving_average(self):
        self.count += 1
        self.average.lerp_(self.x, 0.01)
    def periodic(self):
        self.calls += 1
        return self.x.sort() if self.calls % 100 == 0 else self.x @ self.x
    def start_up(self):
        self.calls += 1
        return [self.x.sin() for _ in range(4 if self.calls < 80 else 1)]
    def log(self):
        self.history.append(self.x.sum().item())
    def window(self):
        self.recent.append(self.x.mean(0))
        return torch.stack(list(self.recent)).mean(0)
    def growing_cache(self):
        self.keys = torch.cat([self.keys, self.x[:1]])
    def lazy_table(self):
        if self.table is None:
            self.table = self.x.cumsum(0).cos()
        return self.x * self.table
    def global_counter(self):
        global steps
        steps += 1
        return self.x.softmax(-1)
    def dropout(self):
        return self.x.tanh() if torch.rand(()) < 0.1 else self.x.exp()

def pool(workers):
    executor, parts = ThreadPoolExecutor(workers), [rand(512) for _ in range(4)]
    return lambda: list(executor.map(torch.erfinv, parts))

def writer():
    jobs, x = queue.Queue(), rand(1024)
    def consume():
        while True:
            jobs.get()
            jobs.task_done()
    threading.Thread(target=consume, daemon=True).start()
    return lambda: (jobs.put(x.sin().sum().item()), jobs.join())

def future():
    executor, x = ThreadPoolExecutor(1), rand(1024)
    return lambda: executor.submit(len, x.erfinv()).result()

class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 8
    def __getitem__(self, index):
        return sum(number * number for number in range(1000))

def loader(workers):
    loader = torch.utils.data.DataLoader(Samples(), 2, num_workers=workers, persistent_workers=workers > 0)
    return lambda: list(loader)

CASES = {
    "batch_norm": batch_norm,
    "sgd": lambda: training(torch.optim.SGD, momentum=0.9),
    "adam": lambda: training(torch.optim.Adam),
    **{name: lambda name=name: getattr(Stateful(), name) for name in (
        "moving_average", "periodic", "start_up", "log", "window", "growing_cache", "lazy_table", "global_counter",
        "dropout")},
    "pool_of_1": lambda: pool(1),
    "pool_of_2": lambda: pool(2),
    "writer": writer,
    "future": future,
    "loader": lambda: loader(0),
    "loader_of_1": lambda: loader(1),
    "loader_of_2": lambda: loader(2),
    "loader_iterator": lambda: functools.partial(iter, torch.utils.data.DataLoader(Samples(), 2)),
}
"""
SUITE = """\
from opbench import benchmark

import lib

@benchmark(name=list(lib.CASES))
def case(name):
    return lib.CASES[name]()
"""
# None of these is run by a case, but each moves the heap or the code about.
EDITS = [
    "import decimal, fractions, html.parser, xml.dom.minidom",
    "SCRATCH = torch.zeros(3_000_000).sum()",
    "TABLE = torch.zeros(700_001)",
    "UNUSED = {str(number): number for number in range(3000)}",
]


def compare(edit: str) -> tuple[int, list[dict]]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bench_suite").mkdir()
        Path(folder, "bench_suite", "cases.py").write_text(SUITE)
        git = ["git", "-C", folder, "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        subprocess.run([*git, "init", "--quiet"], check=True)
        for library in (LIBRARY, LIBRARY.replace("steps = 0\n", f"{edit}\nsteps = 0\n")):
            Path(folder, "lib.py").write_text(library)
            subprocess.run([*git, "add", "--all"], check=True)
            subprocess.run([*git, "commit", "--quiet", "--message", "side"], check=True)
        command = [sys.executable, "-P", "-m", "bot", "compare", "HEAD~1", "HEAD", "--json", "-"]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    return done.returncode, json.loads(done.stdout)["cases"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=25)
    parser.add_argument("--noisy", action="store_true", help="add bursts of load on every core")
    options = parser.parse_args()
    for _ in range((os.cpu_count() or 1) * options.noisy):
        multiprocessing.Process(target=noisy_neighbour, daemon=True).start()
    flagged, seconds, verdicts = 0, [], Counter[str]()
    for _ in range(options.runs):
        start = time.monotonic()
        status, cases = compare(random.choice(EDITS))
        seconds.append(time.monotonic() - start)
        verdicts.update(case["verdict"] for case in cases)
        odd = {case["name"]: (case["verdict"], case["ratio"]) for case in cases if case["verdict"] != "unchanged"}
        flagged += bool(status) or any(verdict != "inconclusive" for verdict, _ in odd.values())
        print(f"exit {status}, {seconds[-1]:.0f} s, {odd or 'all unchanged'}", flush=True)
    print(f"{flagged} of {options.runs} runs flagged anything; {dict(verdicts)}; median {median(seconds):.0f} s")


if __name__ == "__main__":
    main()
