import pytest

from tests.history.fake_machine import InProcessProject, Machine


@pytest.fixture
def repo(tmp_path, monkeypatch, capsys):
    machine = Machine()
    monkeypatch.setattr("bot.cli._progress.compare", machine.compare)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    repo = InProcessProject(tmp_path / "repo", machine, monkeypatch, capsys)
    for time in (100, 200):
        repo.merge(add=time)
    return repo


def test_two_outputs_to_one_path_are_refused_before_measuring(repo):
    run = repo.bot("baseline", "refresh", "--json", "same", "--markdown", "same")
    assert (run.status, "both name" in run.stderr, repo.machine.requests) == (2, True, [])


def test_a_scan_makes_its_page_only_on_request(repo, monkeypatch):
    assert repo.bot("scan", "HEAD~1..HEAD", "--html", "scan.html").status == 1
    assert "2.0× slower" in (repo.path / "scan.html").read_text("utf-8")
    monkeypatch.setattr("bot.cli.scan.scan_page", None)
    assert repo.bot("scan", "HEAD~1..HEAD").status == 1
