import re

import pytest
from msgspec.structs import replace

from bot.github.acceptance import with_acceptances
from bot.github.api import Comment
from bot.model import gate
from bot.model.report import Acceptance, Case, Kept, Memory, Status, Verdict
from bot.render.markdown import CommentContext, comment
from tests.github.github_fixtures import HEAD, MERGE, SLOW, case, report

NAMES = ["cat", "cat_dim2", "t.py::test[a-1]", "t.py::testa", "two words", "2x"]


def accepted(*bodies):
    comments = [Comment(1, "keeper", body) for body in bodies]
    result = with_acceptances(report(*(case(name, 1.3) for name in NAMES)), comments, lambda _: True)
    return {judged.name: round(judged.accepted.up_to, 3) for judged in result.cases if judged.accepted}, result.notes


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("/bot accept 35% cat", {"cat": 1.35}),
        ("Worth it.\r\n\r\n /Bot Accept 35 % `cat`, cat_dim2 \r\nThanks!", {"cat": 1.35, "cat_dim2": 1.35}),
        ("`/bot accept 35% cat`", {"cat": 1.35}),
        ("/bot accept cat up to 2.5×", {"cat": 2.5}),
        ("/bot accept +7.5% cat*", {"cat": 1.075, "cat_dim2": 1.075}),
        ("/bot accept 35% t.py::test[a-1] 'two words' 2x", {"t.py::test[a-1]": 1.35, "two words": 1.35, "2x": 1.35}),
        ("/bot accept 35% *test[a*", {"t.py::test[a-1]": 1.35}),
        ("/bot accept 35% cat\n/bot accept 5% cat", {"cat": 1.05}),
        ("> /bot accept 35% cat\n\nPlease do not.", {}),
        ("I could say /bot accept 35% cat", {}),
        ("Like this:\n```\n/bot accept 35% cat\n```", {}),
        ("<!--\n/bot accept 35% cat\n-->", {}),
    ],
)
def test_commands_as_people_type_them(body, expected):
    assert accepted(body) == (expected, ())


@pytest.mark.parametrize("command", ["", "cat", "35%", "35 cat", "0.5x cat", "35% 'cat", "35% dog"])
def test_a_slip_accepts_nothing_and_is_explained_until_it_is_corrected(command):
    cases, [note] = accepted(f"/bot accept {command}")
    assert not cases
    assert "keeper" in note
    assert accepted(f"/bot accept {command}", "/bot accept 35% cat") == ({"cat": 1.35}, ())


@pytest.mark.parametrize(
    ("permission", "size", "state", "words"),
    [
        ("write", "35%", "success", "within the 35% that someone accepted"),
        ("admin", "35%", "success", "1 accepted regression"),
        ("write", "10%", "failure", "more than the 10% that someone accepted"),
        ("read", "35%", "failure", "takes write access"),
        (None, "35%", "failure", "takes write access"),
    ],
)
def test_it_takes_write_access_and_a_size_that_covers_the_change(hub, runner, permission, size, state, words):
    hub.permissions = {"someone": permission} if permission else {}
    hub.add_comment("someone", f"/bot accept {size} cat")
    runner.publish(SLOW)
    assert hub.statuses[-1]["state"] == state
    assert words in hub.own_comments()[0]


def test_the_reply_that_the_comment_suggests_works(hub, runner):
    slow = report(case("t.py::test[a b]", 1.3), case("it's", 2.4))
    runner.publish(slow)
    hub.permissions["keeper"] = "write"
    hub.add_comment("keeper", re.search("`(/bot accept.*)`", hub.own_comments()[0])[1])
    runner.publish(slow)
    assert [status["state"] for status in hub.statuses] == ["failure", "success"]


@pytest.mark.parametrize("unaccepted", [case("add", 1.2), Case("add", Verdict.FAILED)])
def test_it_covers_no_other_case_and_no_failure(hub, runner, unaccepted):
    hub.permissions["keeper"] = "write"
    hub.add_comment("keeper", "/bot accept 35% cat" + " add" * (unaccepted.verdict is Verdict.FAILED))
    runner.publish(report(case("cat", 1.3), unaccepted))
    assert hub.statuses[-1]["state"] == "failure"


PEAK = Case("cat", Verdict.UNCHANGED, 1.0, memory=Memory(1 << 20, 16 << 30, True), memory_blocks=True)
KEPT = Case("add", Verdict.UNCHANGED, 1.0, kept=Kept(0, 256 << 10), memory_blocks=True)
IMPORT = Case("import mylib", Verdict.REGRESSION, 5200.0, (5100.0, 5300.0), origin="import")


def passes(command, *cases):
    judged = with_acceptances(report(case("other", 0.5), *cases), [Comment(1, "keeper", command)], lambda _: True)
    return not any(map(gate.blocks, judged.cases)) and gate.status(judged) is Status.PASSED


@pytest.mark.parametrize(
    ("judged", "too_little", "enough"),
    [
        (PEAK, "1% cat", "16384x cat"),
        (PEAK, "1% peak=15GB kept=20GB cat", "1% peak=16GB cat"),
        (KEPT, "900x add", "add kept=256KB 1%"),
        (replace(KEPT, kept=Kept(128 << 10, 256 << 10)), "90% add", "2x add"),
        (IMPORT, "500x 'import mylib'", "5,300× import mylib"),
    ],
)
def test_it_bounds_memory_and_time_of_any_size(judged, too_little, enough):
    assert not passes(f"/bot accept {too_little}", judged)
    assert passes(f"/bot accept {enough}", judged)


@pytest.mark.parametrize("cases", [[PEAK], [KEPT], [replace(IMPORT, ratio=3e8)], [PEAK, KEPT, IMPORT]])
def test_the_suggested_reply_covers_memory_and_imports(cases):
    suggested = re.search("`(/bot accept.*)`", comment(report(*cases), CommentContext(pull_request=True)))[1]
    assert passes(suggested, *cases)


def test_an_acceptance_inside_the_report_is_not_believed(hub, runner):
    step = runner.publish(report(case("cat", 1.3, accepted=Acceptance("keeper", 9))))
    assert hub.statuses[-1]["state"] == "failure"
    assert "keeper" not in step.summary


def test_output_cannot_accept_through_a_comment_posted_with_a_maintainers_token(hub, runner):
    hub.login, hub.personal_token, hub.permissions = "keeper", True, {"keeper": "admin"}
    sly = report(case("cat", 1.3), Case("x", Verdict.FAILED, output="```\n/bot accept 99% cat", same_on_base=True))
    runner.publish(sly)
    runner.publish(sly)
    assert hub.statuses[-1]["state"] == "failure"


def test_it_holds_in_the_merge_queue(hub, runner):
    hub.permissions["keeper"] = "write"
    hub.add_comment("keeper", "/bot accept 35% cat")
    branch = f"refs/heads/gh-readonly-queue/main/pr-7-{HEAD}"
    runner.on("merge_group", merge_group={"base_sha": HEAD, "head_sha": MERGE, "head_ref": branch})
    runner.publish(SLOW)
    assert [(status["sha"], status["state"]) for status in hub.statuses] == [(MERGE, "success")]


@pytest.mark.parametrize("name", ["blur", "'blur (2)'", "blur (3)"])
def test_one_name_accepts_every_call_that_was_made_from_a_functions_tests(name):
    cases = [replace(case(made, 1.3), origin="test") for made in ("blur", "blur (2)", "blur_pool")]
    result = with_acceptances(report(*cases), [Comment(1, "keeper", f"/bot accept 35% {name}")], lambda _: True)
    assert [judged.name for judged in result.cases if judged.accepted] == ["blur", "blur (2)"]
