"""Races the bot against asv on changes of known size. docs/benchmarks.md has the commands and the results."""

import argparse
import multiprocessing
import os
import random
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from planted import build
from tools import TOOLS


def noisy_neighbour() -> None:
    """Another job on the runner: it takes a core and the memory bus for a while, and then rests."""
    memory = bytearray(96 << 20)
    while True:
        rest = time.monotonic() + random.uniform(0.1, 2)
        while time.monotonic() < rest:
            memory[: 48 << 20] = memoryview(memory)[48 << 20 :]
        time.sleep(random.uniform(0.1, 2))


@dataclass
class Score:
    planted: Counter[str] = field(default_factory=Counter)
    caught: Counter[str] = field(default_factory=Counter)
    untouched: list[list[str]] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    def add(self, truth: dict[str, float], verdicts: dict[str, str], seconds: float) -> None:
        for name, ratio in truth.items():
            if ratio != 1:
                self.planted[f"{ratio - 1:+.0%}"] += 1
                self.caught[f"{ratio - 1:+.0%}"] += verdicts[name] == ("regression" if ratio > 1 else "speedup")
        self.untouched.append([verdicts[name] for name, ratio in truth.items() if ratio == 1])
        self.seconds.append(seconds)

    def __str__(self) -> str:
        alarms = [sum(verdict not in ("unchanged", "inconclusive") for verdict in run) for run in self.untouched]
        return "; ".join(
            [
                *(f"{size} caught {self.caught[size]}/{count}" for size, count in sorted(self.planted.items())),
                f"false alarms {sum(alarms)}/{sum(map(len, self.untouched))}",
                f"in {sum(map(bool, alarms))}/{len(alarms)} runs",
                f"inconclusive {sum(run.count('inconclusive') for run in self.untouched)}",
                f"median {median(self.seconds):.1f} s",
            ]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", nargs="+", choices=TOOLS)
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0, help="chooses which cases change")
    parser.add_argument("--changes", type=float, nargs="*", default=[5] * 6 + [10, -10] * 3, help="in percent")
    parser.add_argument("--threshold", type=float, default=3, help="in percent")
    parser.add_argument("--cases", type=int, default=40)
    parser.add_argument("--repeats", type=int, default=1, help="operator calls in each timed call")
    parser.add_argument("--import-seconds", type=float, default=0)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--noisy", action="store_true", help="add bursts of load on every core")
    options = parser.parse_args()

    for _ in range((os.cpu_count() or 1) * options.noisy):
        multiprocessing.Process(target=noisy_neighbour, daemon=True).start()
    shape = {"cases": options.cases, "repeats": options.repeats, "import_seconds": options.import_seconds}
    scores = {tool: Score() for tool in options.tools}
    for seed in range(options.seed, options.seed + options.trials):
        for tool in random.sample(options.tools, len(options.tools)):
            with tempfile.TemporaryDirectory() as scratch:
                truth = build(folder := Path(scratch, "project"), options.changes, seed, **shape)
                scores[tool].add(truth, *TOOLS[tool](folder, options.threshold, options.threads))
    for tool, score in scores.items():
        print(f"{tool}: {score}")


if __name__ == "__main__":
    main()
