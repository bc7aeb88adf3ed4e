"""Which installed libraries a real parent imports for its workers."""

import sys
from dataclasses import replace

import pytest

from bot.model.settings import Settings
from bot.project.git import Repository
from bot.project.snapshot import check_out
from bot.project.tree import Tree
from bot.runner.cleanup import Scratch
from bot.runner.group import WorkerGroup
from bot.runner.launchers import QUIET, Runtime
from bot.runner.pool import WorkerPool
from bot.worker.protocol.messages import Imports, InlineCode, ListImports, Load
from tests.projects import Project, python_path

SAFE = {
    "plain": "",
    "sets_a_variable": "import os; os.environ.setdefault('SET_BY_A_LIBRARY', '1')",
    "later": "import plain",
}
UNSAFE = {
    "starts_a_thread": "import threading, time; threading.Thread(target=time.sleep, args=[60], daemon=True).start()",
    "imports_it": "import starts_a_thread",
    "starts_a_process": "import subprocess; child = subprocess.Popen(['sleep', '60'])",
    "keeps_a_file": "file = open(__file__)",
    "starts_cuda": "import torch; torch.cuda.is_initialized = lambda: True",
    "sets_torch": "import torch; torch.set_default_dtype(torch.float64)",
    "probes_the_project": "try:\n    import lib\nexcept ImportError:\n    pass",
}
OTHERS = {"one_sided": "", "copies_a_patch": "from torch import relu", "crashes": "import os; os._exit(1)"}
PROJECT = {
    "lib.py": "",
    "configuring.py": "import os; os.environ['SET_BY_THE_PROJECT'] = '1'",
    "patching.py": "import torch; torch.relu = lambda x: x",
}


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    installed = tmp_path_factory.mktemp("installed")
    for name, source in (SAFE | UNSAFE | OTHERS).items():
        (installed / f"{name}.py").write_text(source)
    with pytest.MonkeyPatch.context() as patch, Scratch() as scratch:
        patch.setenv("PYTHONPATH", python_path(installed))
        with WorkerPool(scratch, {sys.executable}, Settings(), revisions=2) as pool:
            yield pool


@pytest.fixture(scope="module")
def imports_of(pool, tmp_path_factory):
    """What a fresh worker still has to import for these modules."""
    project = Project(tmp_path_factory.mktemp("shared") / "project")
    project.commit(PROJECT)
    repository = Repository.find(project.path)
    snapshot = check_out(repository, repository.revision("HEAD"), pool.scratch.folder / "head", sys.executable)
    tree = Tree(repository, snapshot, ())

    def imports_of(*modules, runtime=QUIET):
        with WorkerGroup(pool, [tree], [], runtime=runtime) as worker:
            for module in modules:
                worker.ask(Load(InlineCode("pass", imports=module)))
            return worker.ask(ListImports())

    return imports_of


def test_only_libraries_that_both_sides_use_and_that_prove_safe_are_inherited(pool, imports_of):
    names = ["plain", *UNSAFE, "sets_a_variable", "later"]
    head = replace(imports_of(*names, "one_sided"), snapshot="head")
    pool.share([head, head])  # As when an edited benchmark is timed on head's code alone.
    pool.share([replace(imports_of(*names), snapshot="base"), head])
    assert set(imports_of(*names, "one_sided").installed) == {*UNSAFE, "one_sided"}
    assert set(imports_of(*SAFE, runtime=Runtime(cold=True)).installed) >= set(SAFE)


@pytest.mark.parametrize("module", ["configuring", "patching"])
def test_a_library_that_the_project_may_have_influenced_is_not_offered(imports_of, module):
    assert "copies_a_patch" in imports_of("lib", "copies_a_patch").shareable
    assert imports_of(module, "copies_a_patch").shareable == []


def test_the_parent_survives_an_import_that_crashes(pool, imports_of):
    pool.share([Imports([], [], ["crashes"], [], snapshot=side) for side in ("base", "head")])
    assert imports_of("lib").own == ["lib.py"]
