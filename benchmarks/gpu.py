"""Plants slowdowns on CUDA operators, and counts what `bot compare` catches and invents. Needs a GPU.

A planted operator is followed by a kernel that spins for a share of its time, as measured beforehand.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import torch

OPERATORS = {
    "matmul": "x @ x",
    "softmax": "big.softmax(-1)",
    "layer_norm": "F.layer_norm(big, big.shape[-1:])",
    "gelu": "F.gelu(big)",
    "sort": "x.sort(-1)",
    "cumsum": "big.cumsum(-1)",
    "transpose": "big.t().contiguous()",
    "cat": "torch.cat([big, big])",
    "sum": "big.sum(0)",
    "topk": "big.topk(16)",
    "cast": "big.half()",
    "convolution": "F.conv2d(big.view(64, 64, 128, 128), x[:64, :576].reshape(64, 64, 3, 3))",
}
INPUTS = "x, big = torch.rand(2048, 2048, device='cuda'), torch.rand(8192, 8192, device='cuda')"
IMPORTS = "import torch\nimport torch.nn.functional as F\n"
SUITE = f"""{IMPORTS}from opbench import benchmark
import lib

@benchmark(op=list(lib.CYCLES))
def case(op):
    {INPUTS}
    return lambda: lib.run(op, x, big)
"""
# Both sides launch the spinning kernel, so that only its length differs.
LIBRARY = """{imports}CYCLES = {cycles}
OPERATORS = {{{operators}}}

def run(op, x, big):
    result = OPERATORS[op](x, big)
    torch.cuda._sleep(CYCLES[op])
    return result
"""
PLANTED = (5, 5, 10, 10)  # Percent, on as many operators in each trial.


def seconds(expression: str, scope: dict[str, object]) -> float:
    code, times = compile(expression, "<operator>", "eval"), []
    for _ in range(5):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(20):
            eval(code, scope)
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / 20)
    return statistics.median(times)


def compare(cycles: dict[str, int]) -> dict[str, dict]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bench_suite").mkdir()
        Path(folder, "bench_suite", "cases.py").write_text(SUITE)
        operators = ", ".join(f"{name!r}: lambda x, big: {code}" for name, code in OPERATORS.items())
        git = ["git", "-C", folder, "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        subprocess.run([*git, "init", "--quiet"], check=True)
        for side in (dict.fromkeys(OPERATORS, 0), cycles):
            Path(folder, "lib.py").write_text(LIBRARY.format(imports=IMPORTS, cycles=side, operators=operators))
            subprocess.run([*git, "add", "--all"], check=True)
            subprocess.run([*git, "commit", "--quiet", "--allow-empty", "--message", "side"], check=True)
        command = [sys.executable, "-m", "bot", "compare", "HEAD~1", "HEAD", "--json", "-"]
        report = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=False).stdout)
    return {case["parameters"]["op"]: case for case in report["cases"] if case["origin"] == "suite"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=3)
    scope: dict[str, object] = {}
    exec(IMPORTS + INPUTS, scope)
    cycles_per_second = 10**7 / seconds("torch.cuda._sleep(10**7)", scope)
    times = {name: seconds(f"{code}, torch.cuda._sleep(0)", scope) for name, code in OPERATORS.items()}
    verdicts: Counter[tuple[int, str]] = Counter()
    for _ in range(parser.parse_args().trials):
        planted = dict.fromkeys(OPERATORS, 0) | dict(zip(random.sample(list(OPERATORS), 4), PLANTED, strict=True))
        cycles = {name: round(times[name] * percent / 100 * cycles_per_second) for name, percent in planted.items()}
        start = time.monotonic()
        for name, case in compare(cycles).items():
            verdicts[planted[name], case["verdict"]] += 1
            measured = f"{case['ratio'] - 1:+.1%} in {case['pairs']} pairs" if case["ratio"] else case["cause"]
            print(f"{name}, {times[name] * 1e6:.0f} µs, planted {planted[name]}%: {case['verdict']}, {measured}")
        print(f"{time.monotonic() - start:.0f} s", flush=True)
    for (percent, verdict), count in sorted(verdicts.items()):
        print(f"{torch.cuda.get_device_name()}, planted {percent}%: {count} {verdict}")


if __name__ == "__main__":
    main()
