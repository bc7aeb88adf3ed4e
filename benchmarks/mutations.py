"""Checks skipping with `--all`: slows a real library in seeded ways, and looks for slowed cases that were skipped."""

import argparse
import ast
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from libraries import LIBRARIES, build, commit, git
from tools import PYTHON

# Each kind of mutation: code that both sides get, then text that head replaces, and its replacement. The code is put
# before a function of the library, whose first statement becomes `_hook()`. All are harmless on base.
WAIT = "def _wait(rounds):\n    for _ in range(rounds):\n        sum(range(150_000))\n"
KINDS = {
    "body": ("def _hook():\n    _wait(0)\n", "_wait(0)", "_wait(1)"),
    "constant": ("_ROUNDS = 0\ndef _hook():\n    _wait(_ROUNDS)\n", "_ROUNDS = 0", "_ROUNDS = 1"),
    "default argument": ("def _hook(rounds=0):\n    _wait(rounds)\n", "rounds=0", "rounds=1"),
    "new override": (
        "class _Base:\n    def run(self):\n        pass\nclass _Child(_Base):\n    x = 1\n_hook = _Child().run\n",
        "    x = 1\n",
        "    x = 1\n    def run(self):\n        _wait(1)\n",
    ),
    "ran at import": (
        "def _choose():\n    return 0 * 1\n_ROUNDS = _choose()\ndef _hook():\n    _wait(_ROUNDS)\n",
        "0 * 1",
        "1 * 1",
    ),
    "cached": (
        "import functools\n@functools.cache\ndef _choose():\n    return 0 * 1\ndef _hook():\n    _wait(_choose())\n",
        "0 * 1",
        "1 * 1",
    ),
    "rare branch": (
        "_calls = []\ndef _rare():\n    _wait(0)\ndef _hook():\n    _calls.append(0)\n"
        "    if len(_calls) % 10 == 0:\n        _rare()\n",
        "_wait(0)",
        "_wait(10)",
    ),
    "thread": (
        "import concurrent.futures\ndef _job():\n    _wait(0)\ndef _hook():\n"
        "    with concurrent.futures.ThreadPoolExecutor(1) as pool:\n        pool.submit(_job)\n",
        "_wait(0)",
        "_wait(1)",
    ),
    "TorchScript": (
        "import inspect, torch\ndef _source(x):\n    for _ in range(0):\n        x = x.sin()\n    return x\n"
        "_scripted = []\ndef _hook():\n    _scripted[:] = _scripted or ["
        "torch.jit.CompilationUnit(inspect.getsource(_source))._source]\n"
        "    _scripted[0](torch.ones(9999))\n",
        "range(0)",
        "range(200)",
    ),
    "child process": (
        "import os\ndef _job():\n    _wait(0)\ndef _hook():\n    if not (pid := os.fork()):\n        _job()\n"
        "        os._exit(0)\n    os.waitpid(pid, 0)\n",
        "_wait(0)",
        "_wait(20)",
    ),
    "data file": (
        "import pathlib\ndef _hook():\n    _wait(len(pathlib.Path(__file__).with_name('rounds.txt').read_text()))\n",
        "",
        "",
    ),
}
# Only the choice of cases is needed from the first comparison, and timing them would take most of the run.
NO_TIMING = """
from bot.conditions.tracing import Tracer
from bot.measure.engine import Engine
Engine._can_run, Tracer.trace = lambda *_: False, lambda *_: {}
"""
PROFILE = """
import runpy, sys
suite, found = runpy.run_path("asv/cases.py"), set()
calls = [suite["call_of"](name) for name in suite["CASES"]]
sys.setprofile(lambda frame, *_: found.add((frame.f_code.co_filename, frame.f_code.co_name)))
for call in calls:
    call()
sys.setprofile(None)
print(*(f"{file}:{name}" for file, name in found), sep="\\n")
"""


def functions_run(folder: Path) -> list[tuple[Path, ast.FunctionDef]]:
    """The library's top-level functions that some case calls."""
    prefix = f"import sys; sys.path[:0] = {[str(folder), str(folder / 'src')]}"
    output = subprocess.check_output([PYTHON, "-B", "-c", prefix + PROFILE], cwd=folder, text=True)
    called = sorted(line.rpartition(":")[::2] for line in output.splitlines() if line.startswith(str(folder)))
    return [
        (Path(file), node)
        for file, name in called
        for node in ast.parse(Path(file).read_text()).body
        if isinstance(node, ast.FunctionDef) and node.name == name and not node.decorator_list
    ]


def mutate(folder: Path, functions: dict[Path, ast.FunctionDef], kind: str) -> None:
    code, old, new = KINDS[kind]
    originals = {file: file.read_text().splitlines(keepends=True) for file in functions}
    for tag, text in (("base", code), ("head", code.replace(old, new))):
        for file, function in functions.items():
            lines, first = originals[file].copy(), function.body[bool(ast.get_docstring(function))]
            lines.insert(first.lineno - 1, " " * first.col_offset + "_hook()\n")
            lines.insert(function.lineno - 1, WAIT + text)
            file.write_text("".join(lines))
            file.with_name("rounds.txt").write_text("x" * (kind == "data file" and tag == "head"))
        commit(folder, tag)


def choose(functions: list[tuple[Path, ast.FunctionDef]], count: int, seed: int) -> dict[Path, ast.FunctionDef]:
    """Choose functions from different files, so that their hooks do not share a name."""
    one_per_file = dict(random.Random(seed).sample(functions, len(functions)))
    return dict(list(one_per_file.items())[:count])


def compare(folder: Path, *flags: str, prelude: str = "") -> list[dict]:
    program = f"{prelude}\nfrom bot.cli import main\nmain()"
    command = ["compare", "base", "head", "--threshold=50%", "--explain=off", "--tests=none", "--json=-", *flags]
    done = subprocess.run([sys.executable, "-Pc", program, *command], cwd=folder, capture_output=True, check=False)
    return [case for case in json.loads(done.stdout)["cases"] if case["origin"] == "suite"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=LIBRARIES)
    parser.add_argument("clone", type=Path, help="a clone of the library, whose requirements are installed")
    parser.add_argument("commit")
    parser.add_argument("--mutations", type=int, default=200)
    parser.add_argument("--together", type=int, default=1, help="mutations of one kind in each comparison")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    totals = Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        build(folder := Path(scratch, "project"), options.clone.resolve(), options.library, options.commit, size=16)
        git(folder, "tag", "original")
        functions = functions_run(folder)
        for seed in range(options.seed, options.seed + options.mutations // options.together):
            chosen, kind = choose(functions, options.together, seed), list(KINDS)[seed % len(KINDS)]
            git(folder, "reset", "--hard", "original")
            mutate(folder, chosen, kind)
            cases = compare(folder, prelude=NO_TIMING)
            skipped = [case["name"] for case in cases if case["verdict"] == "unchanged"]
            timed = compare(folder, "--all", *(f"-k{name}" for name in skipped)) if skipped else []
            missed = [case["name"] for case in timed if case["verdict"] != "unchanged"]
            totals.update(mutations=len(chosen), cases=len(cases), skipped=len(skipped), missed=len(missed))
            print(f"{seed} {kind}: {len(skipped)} of {len(cases)} skipped, missed {missed}", flush=True)
    print(dict(totals))
    sys.exit(bool(totals["missed"]))


if __name__ == "__main__":
    main()
