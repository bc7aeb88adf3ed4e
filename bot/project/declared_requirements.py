"""Reads a project's requirements from all the places where projects declare them."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
lazy from poetry.core.factory import Factory

from bot.errors import UserError
from bot.model.settings import read_toml
from bot.project.declared import Declared, parse_python, read_text
from bot.project.environment import parse_requirements

MAY_HOLD_REQUIREMENTS = re.compile(r".*\.(toml|cfg|lock|txt|in|ya?ml)|setup\.py|Pipfile")

_FILES = (
    "*requirements*.txt",
    "requirements*.in",
    "constraints*.txt",
    "requirements/*.txt",
    "bench*/requirements*.txt",
)
_RUNTIME_FILES = ("requirements.txt", "requirements.in", "base.txt", "main.txt", "runtime.txt")
_LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")
_INDEX_OPTIONS = ("-i", "-f", "--index-url", "--extra-index-url", "--find-links", "--no-index", "--pre")
_CONDA_ENTRY = re.compile(r"(?m)^\s*- +[\"']?(?:[\w-]+::)?([\w.-]+) *([<>=!~]+) *([\w.*+,<>]+)")

# A declaration lists alternative requirements for one package, and meeting any one is enough.
# Only Poetry allows more than one alternative, as in `~2.11 || ~2.13`.
Declaration = tuple[Requirement, ...]


class DeclaredRequirements:
    """The requirements of the project at `root`, keyed by package name. Each mention of a package is a declaration."""

    def __init__(self, root: Path) -> None:
        self.runtime: dict[str, set[Declaration]] = defaultdict(set)
        self.optional: dict[str, set[Declaration]] = defaultdict(set)  # From extras, groups and lock files.
        self.unnamed: set[str] = set()  # Requirements given only as a path or a URL.
        self.index_options: list[str] = []  # The pip options that say where to find packages.
        declared = Declared(root)
        for lines, runtime in ((_runtime_lines(declared), True), (_optional_lines(declared), False)):
            for line in lines:
                self._add([line], runtime=runtime)
        tables = {"": declared.get("tool.poetry", {}), **declared.get("tool.poetry.group", {})}
        for group, table in tables.items():
            for name, constraint in table.get("dependencies", {}).items():
                self._add(_poetry_alternatives(name, constraint, root), runtime=not group)
        files = {file: file.name in _RUNTIME_FILES for pattern in _FILES for file in sorted(root.glob(pattern))}
        dynamic = declared.get("tool.setuptools.dynamic.dependencies.file", [])
        files |= {root / name: True for name in ([dynamic] if isinstance(dynamic, str) else dynamic)}
        for file, runtime in files.items():
            self._read_file(file, runtime=runtime)

    def of(self, name: str) -> set[Declaration]:
        return self.runtime.get(name, set()) | self.optional.get(name, set())

    def _add(self, alternatives: Iterable[object], *, runtime: bool) -> None:
        if declaration := tuple(parse_requirements(alternatives)):
            (self.runtime if runtime else self.optional)[canonicalize_name(declaration[0].name)].add(declaration)

    def _read_file(self, file: Path, including: tuple[Path, ...] = (), *, runtime: bool) -> None:
        """Read a requirements file in pip's format. `including` lists the files that include it, to stop cycles."""
        for raw_line in read_text(file).replace("\\\n", " ").splitlines():
            line = re.sub(r"(^|\s)#.*|\s--hash[= ]\S+|^\s*(-e|--editable)[ =]", "", raw_line).strip()
            if included := re.fullmatch(r"(-r|-c|--requirement|--constraint)[ =]*(.+)", line):
                if (path := (file.parent / included[2]).resolve()) not in including:
                    self._read_file(path, (*including, path), runtime=runtime and "-r" in included[1])
            elif line.startswith(_INDEX_OPTIONS):
                self.index_options += line.split(maxsplit=1)
            elif (any(parse_requirements([line])) and not line.endswith((".whl", ".tar.gz"))) or " @ " in line:
                self._add([line], runtime=runtime)
            # Skip blank lines, options and the project itself.
            elif runtime and not re.fullmatch(r"|-.*|\./?(\[.*\])?", line):
                self.unnamed.add(line)


def _runtime_lines(declared: Declared) -> Iterator[str]:
    yield from declared.get("project.dependencies", [])
    yield from declared.setup_cfg("options", "install_requires").splitlines()
    yield from declared.setup_argument("install_requires") or []
    for name, entry in read_toml(declared.root / "Pipfile").get("packages", {}).items():
        version = str(entry.get("version", "") if isinstance(entry, dict) else entry).strip()
        yield name + re.sub(r"^(?=\d)", "==", version).removeprefix("*")


def _optional_lines(declared: Declared) -> Iterator[str]:
    for table in ("project.optional-dependencies", "dependency-groups"):
        yield from (line for lines in declared.get(table, {}).values() for line in lines)
    # setup.py may compute its requirements, so any string in it that looks like a requirement counts.
    literals = (str(node.value) for node in ast.walk(parse_python(declared.setup_py)) if isinstance(node, ast.Constant))
    yield from (text for text in literals if re.match(r"[\w.\[\],-]+ *[<>=!~]=? *\d", text))
    for name in _LOCK_FILES:
        yield from _locked(read_toml(declared.root / name))
    for file in declared.root.glob("environment*.y*ml"):
        # conda calls torch `pytorch`, and takes `=2.5` to mean any 2.5.x.
        for name, operator, version in _CONDA_ENTRY.findall(read_text(file)):
            specifier = f"=={version.rstrip('.*')}.*" if operator == "=" else operator + version
            yield re.sub(r"^pytorch(-[cg]pu)?$", "torch", name) + specifier


def _poetry_alternatives(name: str, constraints: Any, root: Path) -> Iterator[str]:
    """A Poetry dependency as standard requirements, one for each range of versions that it allows."""
    for constraint in constraints if isinstance(constraints, list) else [constraints]:
        table = constraint if isinstance(constraint, dict) else {}
        if path := table.get("path") or table.get("file"):
            # Keep the path as written. Poetry would make it absolute, and it would then differ between base and head.
            yield f"{name} @ file:{quote(path)}"
        elif "git" in table and (root / "poetry.lock").exists():
            yield name  # Omit the git URL, which may give only a branch. The lock file supplies the exact commit.
        elif name != "python":
            try:
                dependency = Factory.create_dependency(name, constraint)
            except (ValueError, TypeError) as error:
                raise UserError(f"Cannot read the requirement {name} in pyproject.toml: {error}") from error
            for versions in dependency.constraint.flatten():
                yield dependency.with_constraint(versions).to_pep_508(with_extras=False)


def _locked(lock: dict[str, Any]) -> Iterator[str]:
    """Yield the pinned requirements of a lock file. uv, Poetry, PDM and pylock.toml use different keys for commits."""
    for package in lock.get("package", []) + lock.get("packages", []):
        source = package.get("source") or package.get("vcs") or package
        url = urlsplit(source.get("git") or (source.get("url", "") if source.get("type") == "git" else ""))
        if url.scheme:  # Pin a git dependency by its commit, which can change while the version number stays the same.
            commit = source.get("resolved_reference") or source.get("revision") or source.get("commit-id")
            yield f"{package['name']} @ git+{url.scheme}://{url.netloc}{url.path}@{commit or url.fragment}"
        elif "version" in package and not {"editable", "virtual"} & set(package.get("source", ())):
            markers = " or ".join(f"({marker})" for marker in package.get("resolution-markers", []))
            yield f"{package['name']}=={package['version']}" + (f"; {markers}" if markers else "")
