import time

import pytest
from jsonschema import ValidationError

from bot.github.api import ATTEMPTS
from bot.model.report import Case, Verdict
from tests.github import github_description as description
from tests.github.github_fixtures import (
    CLEAN,
    HEAD,
    MERGE,
    NEWER,
    SLOW,
    case,
    commit,
    git,
    merge_for_testing,
    report,
    write,
)
from tests.github.github_stand_in import WORKFLOW_LOGIN, Fault

ON_CHANGE = {"pyproject.toml": '[tool.bot]\ncomment = "on-change"'}


def test_a_regression_gets_a_comment_a_status_on_the_head_and_a_summary(hub, runner):
    step = runner.publish(SLOW)
    assert (step.status, step.outputs) == (0, {"verdict": "blocked"})
    [comment] = hub.own_comments()
    assert comment.partition("\n")[2] == step.summary
    assert step.summary.startswith("### 🔴 1 regression in 2 benchmarks")
    link = f"{hub.origin}/team/lib/actions/runs/5"
    words = "1 regression in 2 benchmarks"
    assert hub.statuses == [
        {"sha": HEAD, "state": "failure", "context": "opbench", "description": words, "target_url": link}
    ]


@pytest.mark.parametrize(("settings", "comments"), [({}, [1, 1, 1, 1]), (ON_CHANGE, [0, 0, 1, 1])])
def test_clean_clean_regress_fix_makes_one_comment(hub, runner, settings, comments):
    write(runner.workspace, settings)
    for push, expected in zip((CLEAN, CLEAN, SLOW, CLEAN), comments, strict=True):
        runner.publish(push)
        assert len(hub.comments) == expected
    assert hub.calls.count("create_comment") == 1
    assert "🟢 No change" in hub.own_comments()[0]
    assert [status["state"] for status in hub.statuses] == ["success", "success", "failure", "success"]


@pytest.mark.parametrize("news", [case("x", 0.5), case("x", 1.0, dropped=True), Case("x", Verdict.SKIPPED)])
def test_on_change_speaks_up_for_news_that_does_not_block(hub, runner, news):
    write(runner.workspace, ON_CHANGE)
    runner.publish(report(*CLEAN.cases, news))
    assert len(hub.comments) == 1


def test_each_name_keeps_its_own_comment_and_status(hub, runner):
    for name, result in (("gpu", SLOW), ("gpu-2", SLOW), ("", SLOW), ("gpu", CLEAN)):
        runner.publish(result, "--name", name)
    assert ["🔴" in comment for comment in hub.own_comments()] == [False, True, True]
    assert [status["context"] for status in hub.statuses] == ["opbench/gpu", "opbench/gpu-2", "opbench", "opbench/gpu"]


def test_the_comment_is_found_on_any_page_and_a_pasted_marker_is_not(hub, runner):
    runner.publish(SLOW)
    ours = hub.comments.pop()
    pasted = hub.add_comment("stranger", ours["body"])
    quoted = hub.add_comment(WORKFLOW_LOGIN, "Another bot says:\n" + ours["body"])
    for _ in range(205):
        hub.add_comment("stranger", "+1")
    hub.comments.append(ours)
    runner.publish(CLEAN)
    assert ["🟢" in comment["body"] for comment in (pasted, quoted, ours)] == [False, False, True]
    assert len(hub.comments) == 208


@pytest.mark.parametrize("token", ["personal", "app", "app with a setting"])
def test_other_tokens_keep_one_comment_too(hub, runner, token):
    hub.login, hub.personal_token = "someone", token == "personal"
    if token == "app with a setting":
        write(runner.workspace, {"pyproject.toml": '[tool.bot]\ncomment-author = "SomeOne"'})
    runner.publish(SLOW)
    first = hub.comments[0]["id"]
    step = runner.publish(CLEAN)
    assert [(comment["id"], "🟢" in comment["body"]) for comment in hub.comments] == [(first, True)]
    assert ("Set comment-author" in step.log) == (token == "app")


def test_a_late_run_leaves_the_newer_commits_result(hub, runner):
    hub.add_pull(7, NEWER)
    runner.on_pull_request(NEWER)
    runner.publish(SLOW)
    runner.on_pull_request(HEAD)
    assert runner.publish(CLEAN).status == 0
    assert "🔴" in hub.own_comments()[0]
    assert [(status["sha"], status["state"]) for status in hub.statuses] == [(NEWER, "failure"), (HEAD, "success")]


def test_an_earlier_run_leaves_a_later_runs_result_of_the_same_commit(hub, runner):
    for run, result in ((9, CLEAN), (10, SLOW), (9, CLEAN)):
        runner.set(GITHUB_RUN_ID=run)
        runner.bot("action", "start")
        step = runner.publish(result)
    assert [status["state"] for status in hub.statuses] == ["pending", "success", "pending", "failure"]
    assert ("🔴" in hub.own_comments()[0], "No change" in step.summary) == (True, True)


def test_a_read_only_token_does_not_stop_the_start(hub, runner):
    hub.read_only = True
    assert runner.bot("action", "start").status == 0


def test_could_not_compare_replaces_the_old_verdict(hub, runner):
    runner.publish(CLEAN)
    runner.publish(report(problems=("The build failed.",)))
    [comment] = hub.own_comments()
    assert "Could not compare\n\n**Not passed.**\n\nThe build failed." in comment
    assert hub.statuses[-1]["state"] == "error"


def test_thousands_of_regressions_fit_the_comment_the_status_and_the_summary(hub, runner):
    others = [Case("x", verdict, same_on_base=verdict is Verdict.FAILED) for verdict in Verdict] * 1000
    step = runner.publish(report(*(case(f"{'ü' * 150}{i}", 1.1 + i / 1000) for i in range(2000)), *others))
    [comment] = hub.own_comments()
    assert "3,000 regressions" in comment
    assert "ü1999`" in comment.split("\n")[7 + 2 * comment.count("The budget ended")]
    assert f"[full report]({hub.origin}/team/lib/actions/runs/5)" in comment
    assert len(comment) < len(step.summary) < len(step.summary.encode()) < 1 << 20
    assert hub.statuses[0]["state"] == "failure"


@pytest.mark.parametrize("fault", [Fault(502, stored=True), Fault(None, stored=True), Fault(502), Fault(None)], ids=str)
@pytest.mark.parametrize("operation", ["create_comment", "edit_comment", "list_comments", "create_status"])
def test_a_lost_reply_never_makes_a_second_comment(hub, runner, waits, operation, fault):
    hub.faults[operation] = [fault]
    assert [runner.publish(push).status for push in (CLEAN, SLOW)] == [0, 0]
    [comment] = hub.own_comments()
    assert "🔴" in comment
    assert "delete_comment" not in hub.calls
    assert (waits, hub.statuses[-1]["state"]) == ([1], "failure")


def test_duplicates_from_a_race_are_removed(hub, runner):
    runner.publish(SLOW)
    oldest = hub.comments[0]
    hub.add_comment(WORKFLOW_LOGIN, oldest["body"])
    runner.publish(CLEAN)
    assert hub.comments == [oldest]


def test_retries_end_and_the_status_is_set_all_the_same(hub, runner, waits):
    hub.faults["create_comment"] = [Fault(503)] * 99
    step = runner.publish(SLOW)
    assert (step.status, hub.calls.count("create_comment"), waits) == (2, ATTEMPTS, [1, 2, 4, 8])
    assert "error: Could not post the comment: 503" in step.log
    assert hub.statuses[0]["state"] == "failure"
    assert "1 regression" in step.summary


@pytest.mark.parametrize(
    ("fault", "wait"),
    [
        (Fault(429, headers={"Retry-After": 7}), 7),
        (Fault(403, headers={"Retry-After": 9}), 9),
        (Fault(429), 60),
        (Fault(403, message="You have exceeded a secondary rate limit. Please wait."), 60),
    ],
)
def test_a_rate_limit_is_waited_out(hub, runner, waits, fault, wait):
    hub.faults["create_comment"] = [fault]
    assert runner.publish(SLOW).status == 0
    assert (waits, len(hub.comments)) == ([wait], 1)


@pytest.mark.parametrize(("seconds", "status", "slept"), [(40, 0, 1), (3000, 2, 0)])
def test_the_hourly_limit_is_waited_out_only_if_it_ends_soon(hub, runner, waits, seconds, status, slept):
    headers = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + seconds}
    hub.faults["list_comments"] = [Fault(403, message="API rate limit exceeded", headers=headers)]
    step = runner.publish(SLOW)
    assert (step.status, len(waits)) == (status, slept)
    assert "1 regression" in step.summary


@pytest.mark.parametrize(("result", "status", "verdict"), [(CLEAN, 0, "passed"), (SLOW, 1, "blocked")])
def test_with_a_read_only_token_the_summary_and_the_verdict_stand(hub, runner, waits, result, status, verdict):
    hub.read_only = True
    step = runner.publish(result)
    assert (step.status, step.outputs["verdict"], waits) == (status, verdict, [])
    assert "in 2 benchmarks" in step.summary
    assert "::warning title=opbench::GitHub refused" in step.log


def test_a_merge_queue_gets_a_status_only(hub, runner):
    runner.on("merge_group", merge_group={"base_sha": HEAD, "head_sha": MERGE})
    runner.publish(SLOW)
    assert ([(status["sha"], status["state"]) for status in hub.statuses], hub.comments) == ([(MERGE, "failure")], [])


def test_a_change_that_is_left_out_passes_without_a_comment(hub, runner):
    assert runner.bot("publish", "--skipped").outputs == {"verdict": "skipped"}
    assert (hub.statuses[0]["state"], hub.comments) == ("success", [])


def test_being_left_out_replaces_an_older_commits_verdict_but_not_its_own(hub, runner):
    runner.publish(SLOW)
    runner.bot("publish", "--skipped")
    assert ("🔴" in hub.own_comments()[0], len(hub.statuses)) == (True, 1)
    hub.add_pull(7, NEWER)
    runner.on_pull_request(NEWER)
    runner.bot("publish", "--skipped")
    assert "Not measured" in hub.own_comments()[0]


def test_the_settings_and_the_template_come_from_base(hub, runner):
    settings = '[tool.bot]\ncomment-template = "ci/comment.j2"\n'
    base = commit(runner.workspace, {"pyproject.toml": settings, "ci/comment.j2": "Base says {{ headline }}"})
    git(runner.workspace, "switch", "--create", "feature")
    head = commit(runner.workspace, {"pyproject.toml": settings + 'comment = "on-change"', "ci/comment.j2": "Fine!"})
    runner.set(GITHUB_SHA=merge_for_testing(runner.workspace))
    hub.add_pull(7, head)
    runner.on_pull_request(head, base)
    runner.publish(CLEAN)
    assert hub.own_comments()[0].endswith("\nBase says No change in 2 benchmarks\n")


@pytest.mark.parametrize(
    ("files", "note"),
    [
        ({"pyproject.toml": '[tool.bot]\ncomment-template = "t"', "t": "{{ nothing }}"}, "template failed"),
        ({"pyproject.toml": '[tool.bot]\ncomment-template = "t"'}, "does not exist"),
        ({"pyproject.toml": "[tool.bot]\ncoment = 1"}, "Unknown setting"),
    ],
)
def test_a_broken_style_does_not_cost_the_verdict(hub, runner, files, note):
    write(runner.workspace, files)
    assert runner.publish(SLOW).status == 0
    assert "1 regression" in hub.own_comments()[0]
    assert note in hub.own_comments()[0]


@pytest.mark.parametrize(
    ("variables", "flags", "message"),
    [
        ({"GITHUB_EVENT_NAME": ""}, [], "GITHUB_EVENT_NAME is not set"),
        ({"GITHUB_API_URL": ""}, [], "GITHUB_API_URL is not set"),
        ({"GITHUB_TOKEN": ""}, [], "GITHUB_TOKEN is not set"),
        ({"GITHUB_EVENT_PATH": "nowhere"}, [], "Cannot read the pull_request event"),
        ({"GITHUB_EVENT_NAME": "pull_request_target"}, [], "Use pull_request"),
        ({}, ["--name", "a -->"], "Bad name"),
        ({}, ["--skipped"], "in place of a report"),
    ],
)
def test_bad_input_gets_a_clear_error_and_no_request(hub, runner, variables, flags, message):
    runner.set(**variables)
    step = runner.publish(SLOW, *flags)
    assert (step.status, hub.calls) == (2, [])
    assert message in step.log


@pytest.mark.skipif(
    not description.DESCRIPTION.exists(),
    reason=f"the stand-in was not checked against GitHub's OpenAPI description; {description.INSTALL}",
)
def test_the_description_rejects_what_github_would_not_send_or_take():
    route = "/repos/{owner}/{repo}/statuses/{sha}"
    with pytest.raises(ValidationError):
        description.check_request("POST", route, {}, {"state": "neutral"})
    with pytest.raises(ValidationError):
        description.whole_reply("POST", route, 201, {"id": "one"})
