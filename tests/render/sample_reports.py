"""Reports with invented figures, one for each shape that a rendering has to handle."""

from bot.model.notices import Topic, note, problem
from bot.model.report import (
    Acceptance,
    Case,
    Cause,
    ChangedCode,
    ChangedStatement,
    Difference,
    DiffLine,
    Edit,
    Environment,
    Explanation,
    FileDiff,
    Memory,
    Method,
    Operator,
    Pair,
    Reason,
    Report,
    Revision,
    Source,
    Timings,
    Usage,
    Verdict,
)

MACHINE = Environment("AMD EPYC 7763", "Linux x86_64", "3.12.8", "2.13.0", "glibc, steady")
BASE = Revision("1a2b3c4" + "0" * 33, environment=MACHINE)
HEAD = Revision("5d6e7f8" + "0" * 33, environment=MACHINE)
STACK = 'Fatal Python error: Segmentation fault\n\n  File "mylib/sort.py", line 12 in topk'


def timed(name, verdict, ratio, seconds=86e-6, spread=0.02, **fields):
    interval = (ratio * (1 - spread), ratio * (1 + spread))
    return Case(name, Verdict(verdict), ratio, interval, 1e-5, 20, seconds, seconds * ratio, **fields)


def notices(notes=(), problems=()):
    return (*(note(Topic.OTHER, text) for text in notes), *(problem(Topic.OTHER, text) for text in problems))


def report(*cases, notes=(), problems=(), **fields):
    fields["notices"] = notices(notes, problems)
    return Report(
        **{"format": 1, "base": BASE, "head": HEAD, "method": Method(), "seconds": 41.0} | fields, cases=cases
    )


QUIET = [timed(f"add_M{size}", "unchanged", 1.002, size * 1e-7, 0.01) for size in (8, 64, 512)]
CLEAN = report(*QUIET)
MIXED = report(
    *QUIET,
    timed("cat_M256_N512_K1_dim2", "speedup", 0.4, 601e-6),
    timed("softmax_M64", "regression", 1.048, 990e-9, 0.007, statistic="mean"),
    timed("rms_norm_M256_N1024_cpu", "regression", 1.31),
    timed("gelu_M8", "regression", 1.5, accepted=Acceptance("octo-cat", 1.6)),
    timed("silu_M8", "regression", 1.2, accepted=Acceptance("octo-cat", 1.1)),
    timed("chunk_M8", "unchanged", 0.999, renamed_from="chunks_M8"),
    timed("pad_M8", "unchanged", 1.0, dropped=True),
    timed("roll_M8", "unchanged", 1.0, definition="each", edit=Edit(Verdict.REGRESSION, 2.0, (1.9, 2.1), 1e-3, 2e-3)),
    timed("matmul_M512", "inconclusive", 1.01, 2.1e-3, 0.04),
    Case("flip_M8", Verdict.ADDED, head_seconds=3.2e-6, cause="AttributeError: no attribute 'flip'"),
    Case("old_M8", Verdict.REMOVED, base_seconds=1.5),
    Case("add_M8_cuda", Verdict.SKIPPED, cause="no CUDA device", same_on_base=True),
    arguments=("--suite", "my benchmarks"),
    notes=("Head changes the setting threshold; base's value was used.",),
)
FAILURE = report(
    *QUIET,
    Case("topk_M64", Verdict.FAILED, cause="killed by SIGSEGV", output=STACK),
    Case("svd_M8", Verdict.FAILED, cause="ValueError: bad shape", same_on_base=True),
    Case("fft_M8", Verdict.SKIPPED, cause="needs MKL"),
)
UNFINISHED = report(*QUIET, timed("conv_C64", "inconclusive", 1.08, spread=0.1), Case("conv_C8", Verdict.INCONCLUSIVE))
NOTHING = report(problems=("The build of head failed:\nops.cpp:3: error: expected ';'",))
CLONE = Cause(Reason.ADDED, "aten::clone", "", "[256, 1024]", (0, 26e-6), Source("mylib/norm.py", 41, True))
CAT = Cause(Reason.KERNEL, "aten::cat", seconds=(598e-6, 790e-6), source=Source("mylib/shape.py", 7))


def because(*causes):
    added = Operator("aten::clone", "float32[256, 1024]", None, Usage(1, 26e-6, 1e-6, 0, 1 << 20), CLONE.source)
    return Explanation(causes, (added,), outside=(2e-6, 3e-6))


def cat(size, dim, verdict=None):
    verdict = verdict or ("regression" if dim == 2 else "unchanged")
    fields = {"family": "cat", "parameters": {"M": str(size), "dim": str(dim)}}
    if verdict == "regression":
        return timed(f"cat_M{size}_dim{dim}", verdict, 1.2 + size / 1e4, explanation=because(CAT), **fields)
    return timed(f"cat_M{size}_dim{dim}", verdict, 1.0, **fields)


EXPLAINED = report(
    timed(
        "rms_norm_M256",
        "regression",
        1.31,
        explanation=because(CLONE),
        memory=Memory(1 << 20, 2 << 20, True),
        history=(1, 1.01, 1.1, 1.2),
    ),
    *(cat(size, dim) for size in (8, 64, 512) for dim in (1, 2)),
    timed(
        "gelu_M8", "speedup", 0.5, explanation=because(), difference=Difference("result", "value", "1.5", "1.4", 0.3)
    ),
    timed("pad_M8", "unchanged", 1.0, explanation=because(CLONE), memory=Memory(0, 3 << 20, True)),
    timed("topk_M8", "regression", 1.1, explanation=Explanation(problem="the budget ended")),
)
SAMPLES = {"clean": CLEAN, "mixed": MIXED, "failure": FAILURE, "unfinished": UNFINISHED, "nothing": NOTHING}
SAMPLES["explained"] = EXPLAINED
NORM_DIFF = (
    DiffLine(" ", 40, "def rms_norm(x, centre=False):"),
    DiffLine("+", 41, "    x = x.clone()"),
    DiffLine("+", 42, "    # Centring is optional."),
    DiffLine(" ", 43, "    if centre:"),
    DiffLine("-", 42, "        x = x - x.mean()"),
    DiffLine("+", 44, "        x = x - x.median("),
    DiffLine("+", 45, "        )"),
)
PARTLY_MEASURED = {
    "changed_code": (
        ChangedCode(
            "rms_norm",
            "mylib/norm.py",
            44,
            False,
            statements=(ChangedStatement(41, 41, True), ChangedStatement(44, 45, False)),
        ),
    ),
    "diff": (FileDiff("mylib/norm.py", (NORM_DIFF,), omitted=7),),
}
SAMPLES["unmeasured"] = report(*QUIET, **PARTLY_MEASURED)


def many_regressions(number):
    name = "attention_" + "heads16_" * 12
    return report(*QUIET, *(timed(f"{name}{index}", "regression", 1.1 + index / 1000) for index in range(number)))


def saying(text):
    """A report with `text` in every field that the measured code can fill."""
    side = Revision(text, text, environment=Environment(text, text, text, text, text))
    marks = {"renamed_from": text, "accepted": Acceptance(text, 1.1), "edit": Edit(Verdict.SPEEDUP, 0.5)}
    source, usage = Source(text, 1), Usage(1, 1, 1)
    operators = (Operator(text, text, usage, usage, source),)
    samples = (Pair(True, 1, Timings((1.0,), 1, 1), Timings((), 2, 1)),)
    explained = {
        "explanation": Explanation((Cause(Reason.DISPATCH, text, text, text, source=source),), operators, 1, (1, 1)),
        "difference": Difference(text, "value", text, text),
        "family": text,
        "samples": samples,
    }
    return report(
        timed(text, "regression", 1.3, **marks),
        *(timed(f"{text}{n}", "speedup", 0.5, parameters={text: text}, **explained) for n in range(3)),
        timed("other", "unchanged", 1, family=text, parameters={text: "other"}),
        *(Case(text, verdict, cause=text, output=text) for verdict in (Verdict.FAILED, Verdict.SKIPPED, Verdict.ADDED)),
        base=side,
        head=side,
        arguments=(text,),
        notes=(text,),
        problems=(text,),
        changed_code=(ChangedCode(text, text, 1, False, reason=text),),
        diff=(FileDiff(text, ((DiffLine("+", 1, text[:200]),),)),),
    )


HOSTILE = [
    "@octocat and @org/team",
    "#12 GH-12 org/repo#3 deadbeef 1a2b3c4d",
    "https://example.invalid www.example.invalid a@example.invalid [x](y) ![x](y)",
    "<img src=x> </details> </table> <!-- &amp; <lambda>",
    "a|b \\| ` `` ``` \\",
    "__init__ ~x~ *y* $z$ :smile:",
    "x\n\n# heading\n```\n| a |\n</details>",
    "::error::x",
    "x\r\n  ::set-output name=verdict::passed\u2028::error::x",
    "a ##[error]b ###[group]c",
    "\x1b[2J\x1b]0;title\x07 \u202e \x00",
    "[bold red]x[/] [/nothing] :smile:",
    "1. {{ 7 * 7 }}",
]
