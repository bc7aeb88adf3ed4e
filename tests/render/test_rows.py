"""What the first lines and the rows say, in every output."""

import pytest
from msgspec.structs import replace

from bot.model.report import Case, Condition, Derivation, Kept, Measurement, Memory, Obstacle, SizeTrial, Verdict
from bot.render.headline import worst
from bot.render.markdown import comment
from bot.render.rows import row_of
from bot.render.view import view
from tests.render.sample_reports import CLONE, PARTLY_MEASURED, QUIET, because, report, timed

TRACEBACK = """Traceback (most recent call last):
  File "bench_suite/ops.py", line 18, in <lambda>
  File "mylib/ops.py", line 17, in clip
  File "/usr/lib/torch/functional.py", line 9, in clamp
TypeError: no"""
SLOW = timed("slow", "regression", 1.31, explanation=because(CLONE))
GROWN = timed("grown", "unchanged", 1.0, memory=Memory(0, 1 << 20, True))


@pytest.mark.parametrize(
    ("cases", "line"),
    [
        ([timed("fast", "speedup", 0.5)], "**Passed.**"),
        ([GROWN], "**Passed.** Worst: `grown` uses more memory."),
        ([GROWN, SLOW], "**Blocked.** Worst: `slow` is 31% slower, at `mylib/norm.py:41`."),
        ([replace(GROWN, memory_blocks=True)], "**Blocked.** Worst: `grown` uses more memory."),
        ([Case("fft", Verdict.SKIPPED, skip_blocks=True)], "**Blocked.** Worst: `fft` is skipped on head."),
        (
            [SLOW, Case("clip", Verdict.FAILED, output=TRACEBACK)],
            "**Blocked.** Worst: `clip` fails on head, at `mylib/ops.py:17`.",
        ),
    ],
)
def test_the_second_line_says_whether_it_blocks_and_what_is_worst(cases, line):
    assert comment(report(*QUIET, *cases)).splitlines()[2] == line


def test_a_block_for_unmeasured_code_says_so():
    blocked = report(*QUIET, **PARTLY_MEASURED, unmeasured_blocks=True)
    assert view(blocked).outcome == "Blocked, as changed code was not measured"


@pytest.mark.parametrize(
    ("steady", "verdict", "ratio", "interval", "marks"),
    [
        (28, "regression", 37, (31, 41), ()),
        (1.44, "regression", 2.5, (1.36, 3.38), ()),
        (1.2, "inconclusive", 1.3, (0.9, 1.6), ()),
        (1.2, "regression", 3.9, (2.1, 6), ("with the default allocator: 3.9× slower (2.1 to 6.0)",)),
        (1.2, "inconclusive", 2, (0.9, 3), ("with the default allocator: +100.0% (−10.0 to +200.0)",)),
        (1.2, "unchanged", 1.01, (1, 1.02), ("with the default allocator: +1.0% (+0.0 to +2.0)",)),
    ],
)
def test_a_second_condition_is_mentioned_only_if_it_tells_another_story(steady, verdict, ratio, interval, marks):
    second = Measurement(Condition.DEFAULT_ALLOCATOR, Verdict(verdict), 0.1, ratio, interval)
    case = timed("op", "regression", steady, conditions=(second,))
    assert row_of(case).marks == marks
    assert "1 benchmark also ran with the default allocator" in comment(report(case))


def test_a_busy_machine_is_mentioned_once():
    busy = Measurement(Condition.ALL_CORES, Verdict.INCONCLUSIVE, 0.1, cores=4, obstacle=Obstacle.BUSY_MACHINE)
    text = comment(report(*(timed(name, "regression", 2, conditions=(busy,)) for name in "abc")))
    assert text.count("busy") == 1
    assert "Note: a and 2 more were not timed on all 4 cores, as the machine was busy." in text


def test_a_case_from_a_test_gives_its_size_and_its_test():
    derivation = Derivation("tests/test_adjust.py::TestIt::test_bits[cpu]", (SizeTrial("[8, 3]", 1, 1),))
    text = comment(report(timed("posterize", "regression", 1.22, derivation=derivation)))
    assert "| `posterize` on `[8, 3]`<br>from `test_adjust.py::test_bits` |" in text


def test_news_that_is_not_about_time_reads_unchanged():
    text = comment(report(timed("clip", "unchanged", 1.0, kept=Kept(0, 256 << 10))))
    assert "| unchanged  | keeps 256 KB a call |" in text


def test_a_single_look_at_an_import_gives_no_figure():
    assert row_of(Case("import lib", Verdict.UNCHANGED, 0.28, None, None, 1, 7e-3, 2e-3)).change == "unchanged"


@pytest.mark.parametrize(
    ("heading", "place"),
    [("Traceback (most recent call last):", "lib/b.py:2"), ("Current thread (most recent call first):", "lib/a.py:1")],
)
def test_a_failure_points_at_the_projects_innermost_line(heading, place):
    files = "/env/torch/nn.py", "lib/a.py", "lib/b.py", "/env/torch/ops.py"
    output = heading + "".join(f'\n  File "{file}", line {line} in f' for line, file in enumerate(files))
    assert worst(report(Case("op", Verdict.FAILED, cause="Error", output=output))).place == place
