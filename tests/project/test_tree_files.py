import shutil
import sys

import pytest

from bot.project.git import Repository
from bot.project.snapshot import changed_files, check_out, files_in
from bot.project.tree import Tree
from bot.project.tree_files import LINKED_SIZE

COMMITTED = {"data/large.bin": "x" * LINKED_SIZE, "data/small.txt": "small", "lib.py": "old", "hidden.py": "old"}
EDITS = {"lib.py": "new", "hidden.py": "new", "untracked.txt": "mine"}


@pytest.fixture
def trees(project, tmp_path):
    project.commit(COMMITTED)
    project.git("update-index", "--assume-unchanged", "hidden.py")
    project.write(EDITS)
    repository = Repository.find(project.path)
    revisions = {"base": repository.revision("HEAD"), "head": repository.revision(None)}
    snapshots = (check_out(repository, found, tmp_path / side, sys.executable) for side, found in revisions.items())
    return [Tree(repository, snapshot, ()) for snapshot in snapshots]


def contents(folder):
    return {file: (folder / file).read_text() for file in files_in(folder) if not file.startswith(".git/")}


def copy_for(tree, worker_folder):
    worker_folder.mkdir()
    tree.copied_for_each_worker = True
    return worker_folder.parent / tree.config(worker_folder).path


def test_only_the_files_that_git_lacks_are_backed_up(trees, tmp_path):
    assert changed_files(*(tree.snapshot for tree in trees)) == sorted(EDITS)
    assert [files_in(tmp_path / f"{side}.original") for side in ("base", "head")] == [set(), set(EDITS)]


def test_whatever_a_case_does_to_a_tree_is_undone(project, trees):
    head = trees[1]
    shutil.rmtree(head.path / "data")
    (head.path / "data").symlink_to(project.path / "data")
    (head.path / "lib.py").unlink()
    (head.path / "lib.py/logs").mkdir(parents=True)
    (head.path / "hidden.py").write_text("overwritten")
    (head.path / "empty").mkdir()
    assert head.remove_written_files()
    assert contents(head.path) == contents(project.path) == COMMITTED | EDITS
    assert not (head.path / "empty").exists()
    assert not head.restore_files()


def test_workers_take_turns_with_a_copy_that_shares_only_its_own_sides_large_files(project, trees, tmp_path):
    base, head = trees
    first, second = (copy_for(head, tmp_path / name) for name in ("w1", "w2"))
    assert first != second
    assert [(first / file).samefile(head.path / file) for file in COMMITTED] == [True, False, False, False]

    for file in ("data/large.bin", "data/small.txt", "run.log"):
        (first / file).write_text("written")
    assert (contents(base.path), contents(project.path)) == (COMMITTED, COMMITTED | EDITS)
    third = copy_for(head, tmp_path / "w3")
    (tmp_path / "w1").rmdir()
    assert copy_for(head, tmp_path / "w4") == first
    assert contents(first) == contents(third) == COMMITTED | EDITS
    assert not (third / "data/large.bin").samefile(head.path / "data/large.bin")
