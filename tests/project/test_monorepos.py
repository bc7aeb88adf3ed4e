import pytest

from bot.changes.files import ChangedFiles
from bot.history.store import folder_of
from bot.model.sides import Sides
from bot.project.git import Repository
from bot.project.snapshot import check_out
from bot.project.tree import Tree
from bot.request import Request
from tests.projects import library, suite_of

pytestmark = pytest.mark.usefixtures("simulated_clock")

FILES = {
    "libs/vision/pyproject.toml": '[project]\nname = "vision"\n[tool.bot]\nsuite = "perf"\nmemory-threshold = "40%"',
    "libs/vision/src/vision/__init__.py": "from core import work",
    "libs/vision/perf/cases.py": "assert open('pyproject.toml')\n" + suite_of("work", package="vision"),
    "libs/core/setup.py": "",
    "libs/core/core/__init__.py": library(work=100),
    "libs/audio/setup.py": "",
    "libs/audio/audio.py": library(play=100),
}


def test_a_project_in_a_subfolder_has_its_own_settings_and_gets_its_sides_siblings(project):
    project.commit(FILES)
    project.commit({"libs/core/core/__init__.py": library(work=300), "libs/audio/audio.py": library(play=300)})
    project.path /= "libs/vision/src"
    run = project.compare("HEAD~1", "HEAD", "--explain=off")
    assert (run.verdicts, run.report["method"]["memory_threshold"]) == ({"work": "regression"}, 0.4), run.stderr
    assert [code["file"] for code in run.report["changed_code"]] == ["libs/core/core/__init__.py"]


@pytest.mark.parametrize(
    ("files", "baselines"),
    [({}, "libs/core/baselines"), ({"pyproject.toml": "[tool.bot]"}, "baselines")],
    ids=["nearest", "set up at the root"],
)
def test_the_project_is_the_nearest_unless_only_the_root_uses_the_bot(project, files, baselines):
    project.write(FILES | files)
    assert folder_of(Repository.find(project.path / "libs/core/core")) == baselines


def test_a_siblings_docs_and_setup_script_are_not_taken_for_its_code(project, tmp_path):
    project.commit(FILES)
    project.write({"libs/core/docs/guide.txt": "", "libs/core/setup.py": "def build(): pass"})
    repository = Repository.find(project.path / "libs/vision")
    names = Sides(base="HEAD", head=None)
    snapshots = names.map(lambda name: check_out(repository, repository.revision(name), tmp_path / str(name), None))
    changes = ChangedFiles(snapshots).changes(snapshots.map(lambda snapshot: Tree(repository, snapshot, ())))
    found = [(change.name, change.kind.value, change.listed) for change in changes]
    assert found == [("guide.txt", "document", False), ("setup.py", "module", False)]


def test_none_is_a_word_for_the_tests_but_a_path_for_the_suite(project):
    project.commit(FILES | {"libs/vision/pyproject.toml": '[tool.bot]\nsuite = "none"\ntests = "none"'})
    settings = Request(Repository.find(project.path / "libs/vision")).settings_in(project.path)
    assert (settings.suite, settings.tests) == (("libs/vision/none",), ("none",))
    project.path /= "libs/core"
    assert "no benchmark suite at libs/core/none" in project.compare("--suite", "none").stderr
