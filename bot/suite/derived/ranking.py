"""Guesses from the source which tests run a function: those that use it, or use the code that uses it."""

import ast
import functools
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from bot.changes.syntax import FunctionNode
from bot.project.declared import parse_python, read_text
from bot.project.snapshot import files_in
from bot.worker.protocol.recording import without_parameters

CALLER_WEIGHT = 0.5  # A test of a function's caller counts this much of a test of the function.
# The search for callers stops after this many names, or once it has this many tests that beat any that it could add.
MAX_NAMES, ENOUGH_TESTS = 30, 6
MAX_FILES = 20  # The most files to parse for one name. Those with the most similar paths come first.
USUAL_NAMES = 40  # A test that uses more names than this is a catalogue of many things, and counts for less.
NAMED_AFTER = 1.0  # The extra weight of a test whose name or parameters contain the name that was searched for.
SIMILAR_PATH = 0.02  # The weight of a test whose only link to the function is a word in its file's path.
REMEMBERED = 1.0  # The weight of a test that ran the function in an earlier comparison.


class _Definition(NamedTuple):
    path: tuple[str, ...]  # Such as ("TestBlur", "test_shape").
    uses: frozenset[str]


@dataclass(frozen=True)
class Ranking:
    """Higher scores mean that a test is more likely to run the function."""

    files: Mapping[str, float]
    _tests: Mapping[tuple[str, ...], float]  # Keyed by the file, then the class, if any, and the function.
    _names: Mapping[str, float]

    def among(self, files: Collection[str]) -> Ranking:
        return replace(self, files={file: score for file, score in self.files.items() if file in files})

    def score(self, file: str, test: str) -> float:
        path = _path_of(file, test)
        in_name = _squashed(test)
        named = max((weight for name, weight in self._names.items() if name in in_name), default=0)
        return sum(self._tests.get(path[:length], 0) for length in range(1, len(path) + 1)) + NAMED_AFTER * named


class SourceIndex:
    def __init__(self, root: Path, test_files: Collection[str], packages: Collection[str]) -> None:
        self._tests, self._packages = set(test_files), packages
        self._sources = {file: read_text(root / file) for file in sorted(files_in(root)) if file.endswith(".py")}
        self._definitions = functools.cache(lambda file: list(self._read(file)))

    def rank(self, file: str, function: str, remembered: Iterable[tuple[str, str]] = ()) -> Ranking:
        scores, done = defaultdict[tuple[str, ...], float](float), dict[str, float]()
        pending = {name: 1.0 for name in function.split(".") if not name.startswith("__")}
        while pending and len(done) < MAX_NAMES:
            name = max(pending, key=pending.__getitem__)
            if sum(score > 2 * pending[name] for score in scores.values()) >= ENOUGH_TESTS:
                break
            # A name that is defined many times, such as `forward`, says little about which definition is meant.
            done[name] = weight = pending.pop(name) / self._times_defined(name)
            users = dict(self._users(name, file))
            callers = {path[1] for path in users if not self._is_test(path)} - done.keys()
            for path in filter(self._is_test, users):
                scores[path] += weight * (1 + _similarity(path[0], file)) * min(1, USUAL_NAMES / users[path])
            for caller in sorted(callers):
                pending[caller] = max(pending.get(caller, 0), weight * CALLER_WEIGHT / math.log2(1 + len(callers)))
        for test_file, test in remembered:
            scores[_path_of(test_file, test)] += REMEMBERED
        for test_file in self._tests:
            scores[test_file,] += SIMILAR_PATH * (0.1 + _similarity(test_file, file))
        files = {path[0]: scores[path] for path in sorted(scores, key=scores.__getitem__) if path[0] in self._tests}
        names = {_squashed(Path(file).stem): SIMILAR_PATH} | {_squashed(name): weight for name, weight in done.items()}
        return Ranking(files, scores, names)

    def _is_test(self, path: tuple[str, ...]) -> bool:
        return path[0] in self._tests and "test" in path[1].lower()

    def _times_defined(self, name: str) -> int:
        return max(1, sum(text.count(f"def {name}(") for text in self._sources.values()))

    def _users(self, name: str, near: str) -> Iterator[tuple[tuple[str, ...], int]]:
        """The definitions that use the name. Each is its file with its path there, and how many names it uses."""
        word = re.compile(rf"\b{re.escape(name)}\b")
        files = [file for file, text in self._sources.items() if name in text and word.search(text)]
        for file in sorted(files, key=lambda file: -_similarity(file, near))[:MAX_FILES]:
            yield from (
                ((file, *found.path), len(found.uses)) for found in self._definitions(file) if name in found.uses
            )

    def _read(self, file: str) -> Iterator[_Definition]:
        body = parse_python(self._sources[file]).body
        imports = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
        originals = {alias.asname: alias.name for node in imports for alias in node.names if alias.asname}
        # A name after `torch.`, or after any other library's name, is not the project's.
        libraries = {
            alias.asname or alias.name.partition(".")[0]
            for node in imports
            for alias in (node.names if isinstance(node, ast.Import) else ())
            if alias.name.partition(".")[0] not in self._packages
        }

        def definition(path: tuple[str, ...], nodes: Iterable[ast.AST]) -> _Definition:
            names = {name for node in nodes for name in _names_used(node, libraries)}
            return _Definition(path, frozenset(originals.get(name, name) for name in names))

        for node in body:
            if isinstance(node, FunctionNode):
                yield definition((node.name,), [node])
            elif isinstance(node, ast.ClassDef):
                tests = [part for part in node.body if isinstance(part, FunctionNode) and part.name.startswith("test")]
                yield from (definition((node.name, test.name), [test]) for test in tests)
                yield definition((node.name,), (part for part in ast.iter_child_nodes(node) if part not in tests))
            elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                yield definition((node.targets[0].id,), [node.value])


def _path_of(file: str, test: str) -> tuple[str, ...]:
    return file, *without_parameters(test).split("::")


def _names_used(tree: ast.AST, libraries: Collection[str]) -> Iterator[str]:
    """Strings count too, because a registry is given a name, as in `create_model("resnet18")`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) not in libraries:
            yield node.attr
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


@functools.cache
def _words(file: str) -> frozenset[str]:
    return frozenset(re.findall(r"[a-z0-9]+", file.lower().removesuffix(".py"))) - {"test", "tests", "src"}


def _similarity(first: str, second: str) -> float:
    """The share of words that two paths have in common, from 0 to 1."""
    return len(_words(first) & _words(second)) / max(1, len(_words(first) | _words(second)))


def _squashed(name: str) -> str:
    """`rms_norm` and `RMSNorm` both give "rmsnorm"."""
    return name.replace("_", "").lower()
