import json

import pytest
from msgspec.structs import replace

from bot.compare import compare
from bot.errors import UserError
from bot.model import gate
from bot.model.notices import Topic, note, problem
from bot.model.report import FORMAT, Case, ChangedCode, Environment, Method, Report, Revision, Shard, Status, Verdict
from bot.model.report_file import read_report
from bot.project.git import Repository
from bot.request import Request
from bot.suite.rows import SuiteComparison
from bot.suite.shards import merge, read_shard
from tests.projects import library, suite_of

pytestmark = pytest.mark.usefixtures("simulated_clock")

BEFORE = dict.fromkeys("abcdefg", 300)
AFTER = BEFORE | {"a": 900, "e": 900, "f": 100}
TRUTH = dict.fromkeys(BEFORE, "unchanged") | {"a": "regression", "e": "regression", "f": "speedup"}


def test_three_shards_merge_into_the_verdicts_of_one_run(project, tmp_path):
    project.commit({"lib.py": library(**BEFORE), "bench_suite/cases.py": suite_of(*BEFORE)})
    project.write({"lib.py": library(**AFTER)})
    files = [tmp_path / f"{index}.json" for index in (1, 2, 3)]
    for index, file in enumerate(files, 1):
        file.write_text(json.dumps(project.compare("--shard", f"{index}/3", "--explain=off").report))
    assert [len(read_report(file).cases) for file in files] == [3, 3, 2]

    run = project.bot("report", *files[::-1], "--json", tmp_path / "all.json", "--markdown", "-")
    assert run.status == 1
    assert "2 regressions, 1 speedup in 8 benchmarks; 3 of 3 changed functions measured" in run.stdout
    assert {case.name: case.verdict for case in read_report(tmp_path / "all.json").cases} == TRUTH | {
        "import lib": "unchanged"
    }

    for given, message in [
        (files[:1], "Shard 2/3, 3/3 is missing"),
        ([*files, files[0]], "Shard 1/3 is repeated"),
        ([*files, "--json", files[0]], "would overwrite"),
    ]:
        run = project.bot("report", *given)
        assert run.status == 2
        assert message in run.stderr


@pytest.mark.parametrize(("head", "timed", "suite_size"), [(BEFORE, 2, 8), (AFTER, 1, 4)])
def test_a_shards_timed_cases_get_its_part_of_the_false_alarm_budget(project, monkeypatch, head, timed, suite_size):
    sizes = []

    def rows(self, share, _):
        sizes.append((len(share), self._conditions.rules.suite_size))
        return []

    monkeypatch.setattr(SuiteComparison, "rows", rows)
    project.commit({"lib.py": library(**BEFORE), "bench_suite/cases.py": suite_of(*BEFORE)})
    project.write({"lib.py": library(**head)})
    compare(Request(Repository.find(project.path), shard=Shard(2, 3)))
    assert sizes == [(timed, suite_size)]


def part(index, *cases, **fields):
    cases = cases or (Case(f"case{index}", Verdict.UNCHANGED),)
    report = Report(FORMAT, Revision("a" * 40), Revision("b" * 40), cases, shard=Shard(index, 2, "digest"))
    return f"{index}.json", replace(report, **fields)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"head": Revision("c" * 40)}, "differ in head"),
        ({"base": Revision("a" * 40, environment=Environment(torch="1.0"))}, "differ in base's torch"),
        ({"method": Method(threshold=0.1)}, "the threshold: 3% and 10%"),
        ({"shard": Shard(2, 3, "digest")}, "the number of shards"),
        ({"shard": Shard(2, 2, "another")}, "the cases or the files"),
        ({"shard": Shard(5, 2, "digest")}, "numbered 1, 5 of 2"),
        ({"shard": None}, "without --shard"),
        (
            {"shard": None, "cases": (), "notices": (problem(Topic.BUILD, "The build failed."),)},
            "2.json is not .* The build failed",
        ),
    ],
)
def test_reports_of_different_runs_are_refused(fields, message):
    name, report = part(2)
    with pytest.raises(UserError, match=message):
        merge([part(1), (name, replace(report, **fields))])


def test_what_every_shard_reports_is_told_once():
    broken = Case("bench_suite/broken.py", Verdict.FAILED)
    merged = merge(
        [
            part(index, broken, notices=(note(Topic.FILES, "A note."), problem(Topic.BUILD, "A problem.")))
            for index in (1, 2)
        ]
    )
    assert (merged.cases, merged.notes, merged.problems) == ((broken,), ("A note.",), ("A problem.",))


def test_shards_may_have_imported_different_siblings():
    def listing(index, *files):
        codes = tuple(ChangedCode("f", file, 1, index == 2, (f"case{index}",) * (index == 2)) for file in files)
        return part(index, changed_code=codes)

    merged = merge([listing(1, "audio.py", "own.py"), listing(2, "core.py", "other.py", "own.py")])
    found = {code.file: code.measured for code in merged.changed_code}
    assert found == {"audio.py": False, "core.py": True, "other.py": True, "own.py": True}
    with pytest.raises(UserError, match=r"differ in the changed code of own\.py"):
        merge([listing(1, "own.py"), listing(2, "own.py", "own.py")])


def test_one_shard_that_calls_the_project_is_enough():
    unused = {"notices": (problem(Topic.NOT_IMPORTED, "Nothing imports lib.py."),)}
    assert gate.status(merge([part(1, **unused), part(2)])) is Status.PASSED
    assert gate.status(merge([part(1, **unused), part(2, **unused)])) is Status.INCOMPLETE
    assert gate.status(merge([part(1, notices=(problem(Topic.BUILD, "Another."),)), part(2)])) is Status.INCOMPLETE


@pytest.mark.parametrize("text", ["0/3", "4/3", "3", "1/0", "a/b", "1/1000", ""])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(UserError, match="expected I/N"):
        read_shard(text)
