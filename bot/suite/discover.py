"""Asks a worker which cases a tree's suite defines."""

import contextlib
import hashlib
import time
from collections import Counter
from dataclasses import dataclass, field, replace

from bot.errors import UserError
from bot.model.sides import Sides
from bot.project.ignored_data import IgnoredData
from bot.project.tree import Tree
from bot.runner.client import WorkerError
from bot.runner.group import WorkerGroup
from bot.runner.launchers import Cores
from bot.runner.pool import WorkerPool
from bot.suite.packages import imported_packages
from bot.suite.selection import Selection
from bot.worker.protocol.messages import (
    Describe,
    Description,
    HasMoreCases,
    Imports,
    InlineCode,
    Load,
    Origin,
    Resolve,
    SuiteFile,
)

MAX_CASES = 20_000  # Far more than any real suite has. A larger count points to a mistake in a grid of parameters.


@dataclass
class Catalogue:
    cases: list[Description] = field(default_factory=list)
    broken: dict[Origin, WorkerError] = field(default_factory=dict)
    # Cases that the selection excludes. They are never set up.
    unselected: list[Description] = field(default_factory=list)
    # The imports made by loading the suite; empty if the worker died.
    imports: list[Imports] = field(default_factory=list)
    import_cases: list[Description] = field(default_factory=list)
    load_seconds: float = 0  # How long importing the suite and the project took.

    def load(self, origin: Origin, worker: WorkerGroup, selection: Selection) -> None:
        worker.clients()
        start = time.monotonic()
        if worker.ask(HasMoreCases(origin, selection.filter, max(0, MAX_CASES - len(self.cases)))):
            raise UserError(f"The suite has more than {MAX_CASES:,} cases. Select fewer with --suite or --tag.")
        worker.ask(Load(origin))
        self.load_seconds += time.monotonic() - start


def discover_both(pool: WorkerPool, trees: Sides[Tree], selection: Selection, data: IgnoredData) -> Sides[Catalogue]:
    """Discover both sides' cases. If a file fails to load because ignored data is missing, copy the data and retry."""
    data.lend_named(trees)
    while True:
        catalogues = Sides(*pool.map(lambda tree, cores: discover(pool, tree, selection, cores), trees))
        for tree in trees:
            tree.remove_written_files()
        errors = [(error.cause, error.output) for catalogue in catalogues for error in catalogue.broken.values()]
        if not data.lend_missing(errors, trees):
            return catalogues


def discover(pool: WorkerPool, tree: Tree, selection: Selection, cores: Cores) -> Catalogue:
    catalogue = Catalogue()
    with WorkerGroup(pool, [tree], cores) as worker:
        for origin in selection.origins(tree):
            try:
                catalogue.load(origin, worker, selection)
                found = worker.ask(Describe(origin))
            except WorkerError as error:
                catalogue.broken[origin] = error
                continue
            wanted = list(filter(selection.wants, found))
            catalogue.unselected += [case for case in found if not selection.wants(case)]
            catalogue.cases += [variant for case in wanted for variant in _resolved(case, worker)]
        # With no suite, the packages that the tests import stand for the project.
        tested = [] if selection.settings.suite else [*(selection.tested_packages or ())]
        for package in tested:
            with contextlib.suppress(WorkerError):  # The import's own case will report the error.
                catalogue.load(InlineCode("pass", imports=package), worker, selection)
        catalogue.imports = worker.audit()
        packages = imported_packages(tree, (file for imports in catalogue.imports for file in imports.own))
        for package in (tested or packages) if selection.times_imports else ():
            catalogue.import_cases += worker.ask(Describe(InlineCode(f"import {package}")))
    return replace(catalogue, cases=_distinct(catalogue.cases))


def _resolved(case: Description, worker: WorkerGroup) -> list[Description]:
    try:
        return [case] if case.resolved else worker.ask(Resolve(case.address))
    except WorkerError:
        # Keep the case under its provisional name. The error will recur, and be reported, when the case is timed.
        return [case]


def _distinct(cases: list[Description]) -> list[Description]:
    """Merge identical duplicates. Different cases that share a name get a suffix that does not depend on order."""
    merged: dict[tuple[str, str, str], Description] = {}
    for case in cases:
        merged.setdefault((case.name, case.fingerprint, case.address.position), case)
    uses = Counter(name for name, *_ in merged)
    return [case if uses[case.name] == 1 else replace(case, name=_suffixed(case)) for case in merged.values()]


def _suffixed(case: Description) -> str:
    address = case.address
    assert isinstance(address.origin, SuiteFile)
    identity = f"{address.origin.path} {address.key} {address.variant}"
    return f"{case.name}_{hashlib.sha256(identity.encode()).hexdigest()[:6]}"
