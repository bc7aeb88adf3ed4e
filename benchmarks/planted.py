"""A repository whose two commits differ by known amounts, with the same cases written for each tool."""

import random
import subprocess
from pathlib import Path

# A name, the inputs' shapes, and an expression over the inputs x, y and z.
OPERATORS = [
    ("addmm", [(96, 192), (96, 256), (256, 192)], "torch.addmm(x, y, z)"),
    ("amax", [(384, 640)], "x.amax(0)"),
    ("baddbmm", [(8, 48, 48)] * 3, "torch.baddbmm(x, y, z)"),
    ("batch_norm", [(8, 24, 28, 28)], "F.batch_norm(x, None, None, training=True)"),
    ("cdist", [(96, 64), (128, 64)], "torch.cdist(x, y)"),
    ("clamp", [(640, 640)], "x.clamp(0.2, 0.8)"),
    ("conv_depthwise", [(2, 32, 28, 28), (32, 1, 3, 3)], "F.conv2d(x, y, groups=32)"),
    ("conv_transpose", [(1, 16, 24, 24), (16, 16, 2, 2)], "F.conv_transpose2d(x, y, stride=2)"),
    ("cosine", [(256, 384)] * 2, "F.cosine_similarity(x, y)"),
    ("cross_entropy", [(96, 500)] * 2, "F.cross_entropy(x, y)"),
    ("cumprod", [(192, 384)], "x.cumprod(-1)"),
    ("einsum", [(4, 48, 64), (4, 64, 48)], "torch.einsum('bij,bjk->bik', x, y)"),
    ("erf", [(256, 384)], "x.erf()"),
    ("fft", [(64, 1024)], "torch.fft.rfft(x)"),
    ("flip", [(512, 512)], "x.flip(1)"),
    ("grid_sample", [(1, 8, 48, 48), (1, 48, 48, 2)], "F.grid_sample(x, y, align_corners=False)"),
    ("instance_norm", [(4, 16, 32, 32)], "F.instance_norm(x)"),
    ("kron", [(24, 24)] * 2, "torch.kron(x, y)"),
    ("lerp", [(512, 512)] * 3, "torch.lerp(x, y, z)"),
    ("logsumexp", [(128, 768)], "x.logsumexp(-1)"),
    ("matmul", [(384, 384)] * 2, "x @ y"),
    ("median", [(24, 512)], "x.median(-1)"),
    ("mish", [(128, 384)], "F.mish(x)"),
    ("mse", [(512, 512)] * 2, "F.mse_loss(x, y)"),
    ("normalize", [(256, 768)], "F.normalize(x)"),
    ("pad", [(4, 16, 48, 48)], "F.pad(x, (2, 2, 2, 2), mode='reflect')"),
    ("permute", [(16, 64, 96)], "x.permute(2, 0, 1).contiguous()"),
    ("pixel_shuffle", [(2, 64, 24, 24)], "F.pixel_shuffle(x, 2)"),
    ("pool_adaptive", [(4, 32, 28, 28)], "F.adaptive_avg_pool2d(x, 7)"),
    ("pow", [(128, 256)] * 2, "x.pow(y)"),
    ("repeat", [(128, 256)], "x.repeat(4, 4)"),
    ("roll", [(640, 640)], "x.roll(7, 1)"),
    ("std", [(192, 384)], "x.std(-1)"),
    ("tanh", [(256, 384)], "x.tanh()"),
    ("tril", [(512, 512)], "x.tril()"),
    ("unfold", [(1, 16, 32, 32)], "F.unfold(x, 3)"),
]
# Too short for a busy wait to slow by a known amount, so these can only raise false alarms.
TINY = [
    ("dot", [(16,)] * 2, "x @ y"),
    ("narrow", [(32, 32)], "x.narrow(0, 4, 8)"),
    ("relu_tiny", [(4, 4)], "x.relu()"),
    ("unbind", [(4, 64)], "x.unbind()"),
]

# What real changes do besides: none touches the timed code, and each disturbs the heap.
BYSTANDERS = [
    "import argparse, calendar, configparser, difflib, gzip, mailbox, sqlite3, uuid",
    "torch.ones(6_000_000).sum()",
    "LOOKUP = torch.arange(700_001)",
    "NAMES = {str(n): [n] for n in range(5000)}",
]

LIBRARY = """\
import time
import torch
import torch.nn.functional as F

imported = time.process_time() + {import_seconds}
while time.process_time() < imported:
    pass
threads = torch.get_num_threads()
torch.set_num_threads(1)  # asv forks after the import, and would hang on a pool that had started.
{bystanders}
torch.set_num_threads(threads)
TABLE = {{{table}}}


def case(name):
    shapes, operator, extra = TABLE[name]
    inputs = [torch.rand(shape) for shape in shapes]

    def call():
        start = time.perf_counter()
        for _ in range({repeats}):
            operator(*inputs)
        end = start + (time.perf_counter() - start) * (1 + extra)
        while time.perf_counter() < end:
            pass

    return call
"""

SUITES = {
    ".gitignore": "__pycache__/\n",
    "bench_suite/cases.py": (
        "import ops\nfrom opbench import benchmark\n\n"
        "@benchmark(_=list(ops.TABLE))\ndef op(_):\n    return ops.case(_)\n"
    ),
    "asv/__init__.py": "",
    "asv/cases.py": (
        "import ops\n\nclass Ops:\n    params = list(ops.TABLE)\n    timeout = 600\n\n"
        "    def setup(self, name):\n        self.call = ops.case(name)\n\n"
        "    def time_op(self, name):\n        self.call()\n"
    ),
}


def build(
    folder: Path, changes: list[float], seed: int, *, cases: int, repeats: int, import_seconds: float
) -> dict[str, float]:
    """Tag the commits `base` and `head`, and return each case's true ratio. `changes` are in percent."""
    rng = random.Random(seed)
    kinds = OPERATORS + TINY
    rows = {f"{kinds[n % len(kinds)][0]}{n // len(kinds)}": kinds[n % len(kinds)] for n in range(cases)}
    chosen = rng.sample([name for name, kind in rows.items() if kind not in TINY], len(changes))
    truth = dict.fromkeys(rows, 1.0) | {name: 1 + change / 100 for name, change in zip(chosen, changes, strict=True)}

    def git(*arguments: str) -> None:
        identity = ["-c", "user.name=race", "-c", "user.email=race@example.invalid"]
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)

    for name, text in SUITES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git("init", "-b", "main")
    for tag, power in (("base", -1), ("head", 1)):
        table = "".join(
            f"\n    {name!r}: ({shapes}, lambda {', '.join('xyz'[: len(shapes)])}: {code}, "
            f"{max(0, truth[name] ** power - 1)}),"
            for name, (_, shapes, code) in rows.items()
        )
        bystanders = "\n".join(rng.sample(BYSTANDERS, rng.randrange(3)))
        library = LIBRARY.format(table=table, bystanders=bystanders, repeats=repeats, import_seconds=import_seconds)
        (folder / "ops.py").write_text(library)
        git("add", "--all")
        git("commit", "--allow-empty", "-m", tag)
        git("tag", tag)
    return truth
