import pytest

from bot.errors import UserError
from bot.project.export import export_commit
from tests.projects import Project, library, suite_of

pytestmark = pytest.mark.usefixtures("simulated_clock")


def test_a_change_in_a_submodule_is_measured(project, tmp_path):
    inner = Project(tmp_path / "inner")
    inner.commit({"__init__.py": library(op=200)})
    project.git("submodule", "add", str(inner.path), "lib")
    project.commit({"bench_suite/cases.py": suite_of("op")}, "before")
    inner.commit({"__init__.py": library(op=600)})
    project.git("submodule", "update", "--remote")
    project.commit({}, "after")
    assert project.compare("before", "after").verdicts == {"op": "regression"}


@pytest.fixture
def shallow(project, tmp_path):
    """Makes `project` a clone with a shallow submodule, and gives a commit whose submodule commit the clone lacks."""
    inner = Project(tmp_path / "inner")
    inner.commit({"file": "old"})
    project.git("submodule", "add", inner.path.as_uri(), "lib")
    old = project.commit({})
    inner.commit({"file": "new"})
    project.git("submodule", "update", "--remote")
    project.commit({})
    project.git("clone", "--recurse-submodules", "--shallow-submodules", ".", str(tmp_path / "clone"))
    project.path = tmp_path / "clone"
    return old


def test_a_shallow_submodule_is_fetched_elsewhere(project, shallow, tmp_path):
    assert export_commit(project.path, shallow, tmp_path / "out") == {}
    assert (tmp_path / "out/lib/file").read_text() == "old"


def test_a_private_submodule_is_fetched_with_its_own_settings_or_the_error_says_why(
    project, shallow, tmp_path, monkeypatch
):
    # These two commands stand in for ssh, so nothing connects anywhere.
    refuses, accepts = tmp_path / "refuses", 'git upload-pack "$INNER" #'
    refuses.write_text("#!/bin/sh\necho 'Permission denied (publickey).' >&2; exit 255")
    refuses.chmod(0o755)
    monkeypatch.delenv("GIT_SSH_COMMAND", raising=False)
    monkeypatch.setenv("GIT_SSH", str(refuses))
    monkeypatch.setenv("GIT_SSH_VARIANT", "ssh")
    monkeypatch.setenv("INNER", str(tmp_path / "inner"))
    project.git("-C", "lib", "remote", "set-url", "origin", "git@localhost:inner.git")
    with pytest.raises(UserError, match=r"lib lacks commit .* `fetch-depth: 0` .* Permission denied"):
        export_commit(project.path, shallow, tmp_path / "refused")
    project.git("-C", "lib", "config", "core.sshCommand", accepts)
    export_commit(project.path, shallow, tmp_path / "out")
    assert (tmp_path / "out/lib/file").read_text() == "old"
