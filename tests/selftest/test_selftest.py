import pytest

from bot.compare import compare
from bot.model.report import FORMAT, Case, Report, Revision, Verdict
from bot.model.settings import Settings, read_settings
from bot.project.git import Repository
from bot.request import Request
from bot.selftest import selftest
from tests.history.fake_machine import InProcessProject
from tests.projects import library, suite_of

pytestmark = pytest.mark.usefixtures("simulated_clock")


def machine(resolves, false_alarms_below=0):
    """Stands in for a runner on which nothing settles below the threshold `resolves`."""

    def compare(request, progress):
        threshold = request.overrides["threshold"]
        flagged = request.planted_delay or threshold < false_alarms_below
        verdict = Verdict.REGRESSION if flagged else Verdict.UNCHANGED
        case = Case("op", verdict if threshold >= resolves else Verdict.INCONCLUSIVE)
        imported = Case("import lib", Verdict.UNCHANGED, origin="import")
        return Report(FORMAT, Revision("a"), Revision("a"), (case, imported), seconds=50)

    return compare


@pytest.mark.parametrize(
    ("runner", "expected"),
    [
        (machine(0), {0.01: True, 0.02: True, 0.03: True}),
        (machine(0.03), {0.02: False, 0.03: True}),
        (machine(0.1), {0.03: False, 0.05: False, 0.1: True}),
        (machine(0, false_alarms_below=0.05), {0.03: False, 0.05: True}),
        (machine(1), {0.03: False, 0.05: False, 0.1: False, 0.2: False}),
    ],
)
def test_it_stops_at_the_smallest_threshold_that_is_reliable(runner, expected, tmp_path):
    results = selftest(Request(Repository(tmp_path)), "HEAD", 3, runner)
    assert {result.threshold: result.is_reliable for result in results} == expected
    assert all(result.runs == 3 for result in results if result.is_reliable)


def test_a_planted_delay_is_measured_at_its_size(project):
    project.commit({"lib.py": library(op=200), "bench_suite/cases.py": suite_of("op")})
    (case,) = compare(Request(Repository.find(project.path), "HEAD", "HEAD", patterns=("op",), planted_delay=1.0)).cases
    assert (case.verdict, case.ratio) == ("regression", pytest.approx(2, rel=0.01))


@pytest.fixture
def repo(tmp_path, monkeypatch, capsys):
    return InProcessProject(tmp_path / "repo", None, monkeypatch, capsys)


def test_the_command_ends_with_settings_to_paste(repo, monkeypatch):
    monkeypatch.setattr("bot.cli._progress.compare", machine(0.05))
    run = repo.bot("selftest")
    assert (run.status, "caught reliably is 10%" in run.stdout) == (0, True)
    repo.write({"pyproject.toml": run.stdout[run.stdout.index("[tool.bot]") :]})
    assert read_settings(repo.path) == Settings(threshold=0.05, budget=180)


def test_the_command_fails_if_no_threshold_is_reliable(repo, monkeypatch):
    monkeypatch.setattr("bot.cli._progress.compare", machine(1))
    run = repo.bot("selftest")
    assert (run.status, "0 of 1 runs" in run.stdout, "No threshold holds" in run.stderr) == (2, True, True)
