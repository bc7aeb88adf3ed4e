"""Times `bot compare` on long calls, large repositories and large suites. docs/benchmarks.md has the results."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from libraries import commit, git

LIBRARY = """\
import torch

def work(x, steps):
    for _ in range({factor} * steps):
        x @ x
"""
SUITE = """\
import torch
from opbench import benchmark
import lib

@benchmark(copy=list(range({cases})))
def {name}(copy):
    x = torch.rand({size}, {size})
    {set_up}
    return lambda: lib.work(x, {steps})
"""
Timings = Iterator[tuple[str, str]]


def suite(name: str = "case", cases: int = 1, size: int = 128, steps: int = 1, set_up: str = "") -> dict[str, str]:
    return {f"bench_suite/{name}.py": SUITE.format(name=name, cases=cases, size=size, steps=steps, set_up=set_up)}


def compare(files: dict[str, str], factor: int = 2) -> str:
    """Make every call `factor` times as long, and describe what finding that out takes."""
    with tempfile.TemporaryDirectory() as scratch:
        git(folder := Path(scratch), "init")
        for tag, written in (("base", {**files, "lib.py": LIBRARY}), ("head", {"lib.py": LIBRARY})):
            for name, text in written.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text.replace("{factor}", str(factor if tag == "head" else 1)))
            commit(folder, tag)
        start, command = time.monotonic(), [sys.executable, "-P", "-m", "bot", "compare", "base", "head", "--all"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        return f"{time.monotonic() - start:.1f} s; {(done.stdout or done.stderr).splitlines()[0]}"


def steps_in(seconds: float, size: int) -> int:
    script = (
        f"import timeit, torch; torch.set_num_threads(1); x = torch.rand({size}, {size});"
        "print(min(timeit.repeat(lambda: x @ x, number=20)) / 20)"
    )
    return round(seconds / float(subprocess.check_output([sys.executable, "-c", script])))


def long_calls() -> Timings:
    yield "A call of 1 s becomes 2 s", compare(suite(size=512, steps=steps_in(1, 512)))
    yield "A call of 70 ms becomes 40 times as long", compare(suite(size=512, steps=steps_in(0.07, 512)), 40)
    yield "A set-up of 2 s, whose call doubles", compare(suite(set_up="import time; time.sleep(2)"))


def repositories() -> Timings:
    small = suite(cases=10)
    yield "10 cases", compare(small)
    unrelated = {f"other/{n // 100}/{n}.txt": f"{n}\n" * 100 for n in range(30_000)}
    yield "The same among 30,000 files", compare(small | unrelated)
    writing = suite(cases=10, set_up="open('log.txt', 'a').close()")
    yield "The same with a 500 MB file, writing a log", compare(writing | {"data.bin": "0123456789" * 50_000_000})


def suites() -> Timings:
    for count in (20, 200):
        files = {name: text for n in range(count) for name, text in suite(f"file{n}", cases=15).items()}
        yield f"{15 * count:,} unchanged cases in {count} files", compare(files, factor=1)
    yield "Refusing 200,000 cases", compare(suite(cases=200_000))


def main() -> None:
    groups: dict[str, Callable[[], Timings]] = {"calls": long_calls, "repositories": repositories, "suites": suites}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="+", choices=groups)
    for group in parser.parse_args().groups:
        for name, result in groups[group]():
            print(f"{name}: {result}", flush=True)


if __name__ == "__main__":
    main()
