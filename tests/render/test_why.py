import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from bot.cli.report import command
from bot.model import gate
from bot.model.report import Acceptance, Cause, Difference, Memory, Reason, Status
from bot.model.report_file import encode_report
from bot.render import why, wording
from bot.render.findings import findings, scope
from bot.render.markdown import COMMENT_BYTES, CommentContext, comment
from tests.render.sample_reports import CAT, CLONE, EXPLAINED, QUIET, because, cat, report, timed
from tests.render.test_terminal import printed

SIZES = range(1, 41)


def scopes(*cases):
    return [scope(finding) for finding in findings(report(*cases))]


def test_forty_shapes_with_one_cause_are_one_finding():
    assert scopes(*(cat(size, dim) for size in SIZES for dim in range(3))) == ["40 of 120 cases of cat, only dim=2"]


def test_a_finding_that_holds_everywhere_says_so():
    assert scopes(*(cat(size, 2) for size in SIZES)) == ["all 40 cases of cat"]


def test_twenty_benchmarks_that_one_line_slowed_are_one_row():
    cases = [
        timed(f"op{n}", "regression", 2 + n, family=f"op{n}" * (n % 2), explanation=because(CLONE)) for n in range(20)
    ]
    assert scopes(*cases, *QUIET) == ["20 benchmarks with this cause"]
    assert comment(report(*cases)).count("aten::clone") == 1
    lines = printed(report(*cases)).splitlines()
    assert (sum("× slower" in line for line in lines), "    and 14 more" in lines) == (6, True)


def test_families_with_no_line_or_operator_in_common_stay_apart():
    vague = because(Cause(Reason.PYTHON))
    assert not scopes(*(timed(name, "regression", 2, family=name, explanation=vague) for name in "abc"))


def test_two_parameters_can_say_where_it_holds():
    cases = (cat(m, d, "regression" if m < 4 and d == 2 else "unchanged") for m in SIZES for d in (1, 2))
    assert scopes(*cases) == ["3 of 80 cases of cat, only M=1 or 2 or 3 and dim=2"]


@pytest.mark.parametrize(("verdict", "where"), [("unchanged", ""), ("inconclusive", ", only dim=2")])
def test_only_a_decided_exception_refutes_the_scope(verdict, where):
    assert scopes(*(cat(size, 2) for size in SIZES), cat(99, 2, verdict), cat(1, 1)) == [
        f"40 of 42 cases of cat{where}"
    ]


@pytest.mark.parametrize(
    "other",
    [
        {"explanation": because(CLONE)},
        {"explanation": because(replace(CAT, source=CLONE.source))},
        {"explanation": because()},
        {"difference": Difference("result", "shape", "[1]", "[2]")},
        {"accepted": Acceptance("octo-cat", 2)},
    ],
)
def test_a_case_with_another_story_keeps_its_own_row(other):
    (finding,) = findings(report(*(cat(size, 2) for size in (1, 2, 3)), replace(cat(4, 2), **other)))
    assert finding.cases == ("cat_M3_dim2", "cat_M2_dim2", "cat_M1_dim2")


def test_a_huge_finding_is_cut_to_fit_with_its_true_size():
    text = comment(report(*(cat(size, 2) for size in range(3000))))
    assert len(text.encode()) <= COMMENT_BYTES
    assert "stands for all 3,000 cases of cat" in text


def test_the_json_holds_the_findings(tmp_path):
    (file := tmp_path / "report.json").write_bytes(encode_report(EXPLAINED))
    CliRunner().invoke(command, [str(file), "--json", str(file)])
    (finding,) = json.loads(file.read_text())["findings"]
    assert (finding["only"], len(finding["cases"])) == ({"dim": ["2"]}, 3)


def test_a_speedup_that_changed_the_result_is_no_good_news():
    changed = timed("gelu", "speedup", 0.5, difference=Difference("result", "dtype", "float32", "float16"))
    text = comment(report(changed, *QUIET))
    assert text.startswith("### ⚠️ 1 changed result in 4 benchmarks\n")
    assert "| 2.0× faster (" in text  # Not in bold.


def test_a_shape_is_one_piece_of_code():
    cause = Cause(Reason.SHAPE, "aten::bmm", "[8, 16, 4]", "[64, 32, 32], [64, 32, 1]")
    text = comment(report(timed("bmm", "regression", 2, explanation=because(cause))))
    assert "`aten::bmm` on `[64, 32, 32], [64, 32, 1]`, was `[8, 16, 4]`" in text


def test_memory_that_blocks_can_be_accepted():
    grown = timed("pad", "unchanged", 0.9, memory=Memory(0, 1 << 20, True), memory_blocks=True)
    text = comment(report(grown), CommentContext(pull_request=True))
    assert text.startswith("### 🔴 1 memory increase in 1 benchmark\n")
    assert "/bot accept 5% peak=1076KB pad" in text
    # An acceptance in a stored report has no limit on memory.
    assert gate.status(report(replace(grown, accepted=Acceptance("octo-cat", 1.05)))) is Status.PASSED


@pytest.mark.parametrize("reason", Reason)
def test_every_reason_has_words_of_its_own(reason):
    phrases = [why.phrase(Cause(reason, "{subject}", "before", "after", (1, 2))) for reason in Reason]
    assert phrases.count(phrases[list(Reason).index(reason)]) == (2 if reason in ("loop", "replaced") else 1)


@pytest.mark.parametrize(("size", "text"), [(0, "0 B"), (1023, "1.0 KB"), (1 << 20, "1.0 MB"), (300 << 20, "300 MB")])
def test_sizes(size, text):
    assert wording.size(size) == text
