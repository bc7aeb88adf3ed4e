"""Real workers, forked from one parent."""

import os
import signal
import sys
from dataclasses import dataclass

import pytest

from bot.model.settings import Settings
from bot.project.git import Repository
from bot.project.snapshot import check_out
from bot.project.tree import Tree
from bot.runner.cleanup import Scratch
from bot.runner.client import WorkerError
from bot.runner.group import WorkerGroup
from bot.runner.pool import WorkerPool
from bot.worker.protocol.messages import Close, ListImports
from tests.projects import Project
from tests.runner.processes import eventually, is_running


@pytest.fixture(scope="module")
def pool():
    with Scratch() as scratch, WorkerPool(scratch, {sys.executable}, Settings()) as pool:
        yield pool


@pytest.fixture(scope="module")
def trees(pool, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("group") / "project")
    project.commit({"lib.py": ""})
    repository = Repository.find(project.path)
    folders = (pool.scratch.folder / side for side in ("base", "head"))
    snapshots = (check_out(repository, repository.revision("HEAD"), folder, sys.executable) for folder in folders)
    return [Tree(repository, snapshot, ()) for snapshot in snapshots]


@pytest.fixture
def group_of(pool, trees):
    cores = sorted(os.sched_getaffinity(0))[:1] if hasattr(os, "sched_getaffinity") else []
    return lambda size: WorkerGroup(pool, trees[:size], cores)


def pids(group):
    return {client.process.pid for client in group.clients()}


def kill(client):
    os.kill(client.process.pid, signal.SIGKILL)
    with pytest.raises(WorkerError, match="Killed by SIGKILL") as caught:
        client.ask(ListImports())
    assert caught.value.fatal


def test_a_worker_starts_when_first_needed_and_outlives_an_exception(group_of):
    with group_of(1) as group:
        assert not group.alive
        first = pids(group)
        with pytest.raises(WorkerError, match="needs an open case") as caught:
            group.ask(Close())
        assert (caught.value.fatal, group.alive, pids(group)) == (False, True, first)


def test_a_dead_worker_is_replaced(group_of):
    with group_of(1) as group:
        first = pids(group)
        kill(group.clients()[0])
        assert not group.alive
        assert group.ask(ListImports()).foreign == []
        assert pids(group).isdisjoint(first)


@pytest.mark.parametrize("victim", [0, 1], ids=["base", "head"])
def test_both_workers_of_a_pair_are_replaced_if_either_dies(group_of, victim):
    with group_of(2) as group:
        first, survivor = pids(group), group.clients()[1 - victim].process.pid
        kill(group.clients()[victim])
        assert len(pids(group) - first) == 2
        assert [client.ask(ListImports()).foreign for client in group.clients()] == [[], []]
        eventually(lambda: not is_running(survivor))


def test_closing_ends_the_workers_and_the_next_use_starts_fresh_ones(group_of):
    with group_of(2) as group:
        first = pids(group)
        group.close()
        assert not group.alive
        eventually(lambda: not any(map(is_running, first)))
        assert len(pids(group) - first) == 2


def test_an_audit_starts_no_worker_and_passes_over_a_death(group_of):
    with group_of(2) as group:
        group.audit()
        assert not group.alive
        os.kill(group.clients()[0].process.pid, signal.SIGKILL)
        group.audit()
        assert not group.alive


@dataclass(frozen=True)
class ExpectsANumber(ListImports):
    def reply_type(self):
        return int

    def __reduce__(self):
        return ListImports, ()


def test_a_reply_of_the_wrong_type_costs_only_that_request(group_of):
    with group_of(1) as group:
        with pytest.raises(WorkerError, match="could not be read"):
            group.ask(ExpectsANumber())
        assert group.ask(ListImports()).foreign == []
