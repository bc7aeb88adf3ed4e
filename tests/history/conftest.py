import pytest

from tests.history.fake_machine import InProcessProject, Machine


@pytest.fixture(autouse=True)
def _outside_a_pull_request(monkeypatch):
    monkeypatch.delenv("GITHUB_EVENT_NAME", raising=False)


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr("bot.history.comparing.compare", machine.compare)
    monkeypatch.setattr("bot.cli._progress.compare", machine.compare)
    return machine


@pytest.fixture
def repo(tmp_path, machine, monkeypatch, capsys):
    return InProcessProject(tmp_path / "repo", machine, monkeypatch, capsys)


@pytest.fixture
def remote(repo, tmp_path):
    """A bare repository that is `repo`'s origin."""
    path = tmp_path / "remote.git"
    repo.git("init", "--bare", "-b", "main", path)
    repo.git("remote", "add", "origin", path.as_uri())
    return path
