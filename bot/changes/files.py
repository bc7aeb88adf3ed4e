"""Sorts the changed files into code, data and documents, and lists what changed in each."""

import functools
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from bot.changes.change import Change, Evidence
from bot.changes.functions import changed_functions, removed_functions
from bot.changes.module_level import changed_for_introspection, changed_statements, felt_by_importers
from bot.changes.readers import Readers
from bot.changes.syntax import UNPARSABLE, Module
from bot.model.notices import Topic
from bot.model.report import ChangeKind
from bot.model.sides import Side, Sides
from bot.project.declared_requirements import MAY_HOLD_REQUIREMENTS
from bot.project.layout import is_native, is_project_code
from bot.project.monorepo import from_project
from bot.project.snapshot import Snapshot, changed_files, files_in
from bot.project.tree import Tree
from bot.worker.protocol.reach import import_mark, read_mark

_DOCUMENT = re.compile(
    r"(docs?|\.github)/.*|.*\.(md|rst|ipynb)|(README|LICEN[CS]E|NOTICE|AUTHORS|CHANGELOG|CHANGES|CITATION)[^/]*"
    r"|\.(pre-commit-config|readthedocs)\.ya?ml|mkdocs\.ya?ml"
)
_DIRECTIVE = re.compile(rb"# *(?:cython|distutils|mypyc):.*")  # Comments that a compiler obeys.
_NOT_RUN_BY_CASES = re.compile(r"(docs?|\.github|scripts)/.*|setup\.py")


class ChangedFiles:
    def __init__(self, snapshots: Sides[Snapshot]) -> None:
        self.names, self._roots = changed_files(*snapshots), snapshots.map(lambda snapshot: snapshot.path)
        self._project, self._inner = snapshots.head.project, snapshots.head.in_its_project
        python = {file: modules for file in self.names if (modules := self._parse(file))}
        removed = removed_functions(python.values())
        readers = Readers(lambda: self._sources)
        self._changes: list[Change] = []
        for file in self.names:
            if file in python:
                self._changes += changed_functions(file, python[file], removed)
                self._changes += changed_statements(file, python[file], readers)
                self._changes += changed_for_introspection(file, python[file], readers)
                # Even an empty file matters, because importing it fails on the side that lacks it.
                if not all((root / file).exists() for root in self._roots):
                    self._changes.append(felt_by_importers(file))
            else:
                self._changes.append(self._whole_file(file))

    def changes(self, trees: Sides[Tree]) -> Iterator[Change]:
        """The changes between the prepared trees. Base's suite times both sides, so edits of it are left out."""
        snapshots = [tree.snapshot for tree in trees]
        built = {file for snapshot in snapshots for file in snapshot.build_inputs or ()}
        requirements = any(notice.topic is Topic.REQUIREMENTS for snapshot in snapshots for notice in snapshot.notices)
        for change in (change for change in self._changes if not trees.base.defines(change.file)):
            if (
                requirements
                and change.kind is ChangeKind.DATA
                and MAY_HOLD_REQUIREMENTS.fullmatch(from_project(change.file, self._project) or "")
            ):
                yield replace(change, kind=ChangeKind.REQUIREMENTS, evidence=(), listed=True)
            else:
                listed = (
                    change.listed and is_project_code(self._inner(change.file)) and not trees.head.defines(change.file)
                )
                compiled = change.file in built and change.kind is not ChangeKind.DOCUMENT
                yield replace(change, listed=listed, affects_all=change.affects_all or compiled)

    @functools.cached_property
    def _sources(self) -> dict[str, bytes]:
        """Head's Python files."""
        files = (file for file in files_in(self._roots.head) if file.endswith(".py"))
        run = (file for file in files if not _NOT_RUN_BY_CASES.fullmatch(self._inner(file)))
        return {file: _read(self._roots.head / file) for file in run}

    def only_documentation(self) -> bool:
        """Whether nothing changed but comments, layout, and documents that no code names."""
        if any(change.kind is not ChangeKind.DOCUMENT for change in self._changes):
            return False
        mentions = {pattern for change in self._changes for pattern in _mentions(PurePosixPath(change.file))}
        in_quotes = re.compile(os.fsencode(f"(?:{'|'.join(mentions)})[\"']"))
        return not (mentions and any(map(in_quotes.search, self._sources.values())))

    def _parse(self, file: str) -> Sides[Module] | None:
        paths = self._roots.map(lambda root: root / file)
        # Treat setup.py as one whole file, not as functions. No case imports it, but it controls the build and the
        # requirements.
        if not file.endswith(".py") or self._inner(file) == "setup.py" or any(path.is_symlink() for path in paths):
            return None
        sources = paths.map(_read)
        if _DIRECTIVE.findall(sources.base) != _DIRECTIVE.findall(sources.head):
            return None
        try:
            return sources.map(Module)
        except UNPARSABLE:
            # The file may use syntax that is newer than the Python which runs the bot.
            return None

    def _whole_file(self, file: str) -> Change:
        marks = frozenset({read_mark(file), import_mark(file)})
        change = Change(ChangeKind.DATA, PurePosixPath(file).name, file, 1, Sides(marks, marks))
        if _DOCUMENT.fullmatch(self._inner(file)):
            return replace(change, kind=ChangeKind.DOCUMENT, listed=False)
        exists = (self._roots.head / file).exists()
        change = replace(change, evidence=(Evidence(Side.HEAD, marks, 1),), affects_all=True)
        if is_native(file) or file.endswith(".py"):
            return replace(change, kind=ChangeKind.NATIVE if is_native(file) else ChangeKind.MODULE, listed=exists)
        folders = PurePosixPath(file).parents[:-1]
        in_package = any((self._roots.head / folder / "__init__.py").exists() for folder in folders)
        return replace(change, listed=exists and in_package and not file.endswith((".pyi", "py.typed")))


def _mentions(file: PurePosixPath) -> Iterator[str]:
    """Patterns for the end of a string that leads to a file: its name, its folder, or a suffix as in "*.md"."""
    yield re.escape(file.name)
    if file.suffix:
        yield f"[*}}\"']{re.escape(file.suffix)}"
    if file.parent.name:
        yield f"[\"'/]{re.escape(file.parent.name)}/?"


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
