"""Gives each side its own version of any requirement that the change touches."""

import re
import shlex
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bot.errors import UserError
from bot.sides.declared import Declared, read_text
from bot.sides.environment import Installation, Layer, parse, probe
from bot.sides.side import Side, files_in

_LISTS = (
    "*requirements*.txt",
    "requirements*.in",
    "constraints*.txt",
    "requirements/*.txt",
    "bench*/requirements*.txt",
)
_RUNTIME_LISTS = ("requirements.txt", "requirements.in", "base.txt", "main.txt", "runtime.txt")
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")
_PACKAGING = re.compile(
    r"pyproject\.toml|setup\.(py|cfg)|.*\.lock|pylock\.toml|.*(requirements|constraints).*\.(txt|in)"
)
_INDEX_OPTIONS = ("-i", "-f", "--index-url", "--extra-index-url", "--find-links", "--no-index", "--pre")
# The common parent imports these for both sides, so a side that has its own needs its own parents.
_PRELOADED = ("torch", "numpy", "scipy", "pytest")


@dataclass
class Wishes:
    """One side's requirements. Each kind is by name, with one entry for each place that names it."""

    runtime: dict[str, set[Requirement]] = field(default_factory=lambda: defaultdict(set))
    other: dict[str, set[Requirement]] = field(default_factory=lambda: defaultdict(set))  # Extras, groups and locks.
    unnamed: set[str] = field(default_factory=set)  # Paths and addresses.
    options: list[str] = field(default_factory=list)  # Where pip should look.

    def add(self, line: object, *, runtime: bool) -> None:
        if isinstance(line, str) and (requirement := parse(line)):
            (self.runtime if runtime else self.other)[canonicalize_name(requirement.name)].add(requirement)

    def of(self, name: str) -> set[Requirement]:
        return self.runtime.get(name, set()) | self.other.get(name, set())


def read_wishes(root: Path) -> Wishes:
    declared, wishes = Declared(root), Wishes()
    runtime = [
        *(declared.pyproject("project", "dependencies") or []),
        *declared.setup_cfg("options", "install_requires").splitlines(),
        *(declared.setup_argument("install_requires") or []),
        *_poetry(declared.pyproject("tool", "poetry", "dependencies") or {}),
    ]
    groups = [declared.pyproject("project", "optional-dependencies"), declared.pyproject("dependency-groups")]
    other = [line for table in groups for lines in (table or {}).values() for line in lines]
    other += [text for text in declared.setup_strings if re.match(r"[\w.\[\],-]+ *[<>=!~]=? *\d", text)]
    other += [line for name in _LOCKS for line in _locked(root / name)]
    for line in runtime:
        wishes.add(line, runtime=True)
    for line in other:
        wishes.add(line, runtime=False)
    for file in sorted({file for pattern in _LISTS for file in root.glob(pattern)}):
        _read_list(file, wishes)
    return wishes


def _read_list(file: Path, wishes: Wishes) -> None:
    for whole in read_text(file).replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash[= ]\S+|^\s*(-e|--editable)[ =]", "", whole).strip()
        if line.startswith(_INDEX_OPTIONS):
            wishes.options += line.split(maxsplit=1)
        elif (parse(line) and not line.endswith((".whl", ".tar.gz"))) or " @ " in line:
            wishes.add(line, runtime=file.name in _RUNTIME_LISTS)
        elif file.name in _RUNTIME_LISTS and not re.fullmatch(r"|-.*|\./?(\[.*\])?", line):
            wishes.unnamed.add(line)


def _poetry(dependencies: dict[str, object]) -> Iterator[str]:
    for name, value in dependencies.items():
        version = str(value.get("version", "*") if isinstance(value, dict) else value).strip()
        if name != "python":
            yield name + re.sub(r"^(?=\d)", "==", re.sub(r"^(\^|~(?!=))", ">=", version)).removeprefix("*")


def _locked(file: Path) -> Iterator[str]:
    try:
        lock = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"Cannot read {file.name}: {error}.") from error
    for package in lock.get("package", []) + lock.get("packages", []):
        if "version" in package and not {"editable", "virtual"} & set(package.get("source", ())):
            markers = " or ".join(f"({marker})" for marker in package.get("resolution-markers", []))
            yield f"{package['name']}=={package['version']}" + (f"; {markers}" if markers else "")


def provide(base: Side, head: Side, changed: list[str]) -> tuple[Side, Side]:
    """The sides, each with what it lacks of the changed requirements, or with the reason that it cannot have it."""
    if not any(map(_PACKAGING.fullmatch, changed)):
        return base, head
    old, new = read_wishes(base.path), read_wishes(head.path)
    names = {name for one in (old, new) for name in (*one.runtime, *one.other) if old.of(name) != new.of(name)}
    names -= {canonicalize_name(Declared(side.path).name) for side in (base, head)}
    if not names and old.unnamed == new.unnamed:
        return base, head
    installed = {python: probe(python, modules=True) for python in {base.python, head.python}}
    return (
        _provided(base, old, names, old.unnamed - new.unnamed, installed[base.python]),
        _provided(head, new, names, new.unnamed - old.unnamed, installed[head.python]),
    )


def _provided(side: Side, wishes: Wishes, names: set[str], unnamed: set[str], installed: Installation) -> Side:
    used = installed.with_dependencies({"torch", *wishes.runtime, *_imported(side.path, installed)})
    lacking = {name: unmet for name in sorted(names & used) if (unmet := _unmet(wishes, name, installed))}
    if unmet := lacking.pop("torch", []):
        # Which build of a version is meant, for which device and from which index, is not ours to guess.
        problem = (
            f"The torch requirement changed: {side.path.name} asks for {', '.join(unmet)}, but ran "
            f"{installed.versions.get('torch')}. Give each side its own with --base-python and --head-python."
        )
        return replace(side, problems=(*side.problems, problem))
    wanted = [*(line for unmet in lacking.values() for line in unmet), *sorted(unnamed)]
    if not wanted:
        kept = [f"{name} {installed.versions[name]}" for name in sorted(names & used & installed.versions.keys())]
        note = f"{side.path.name.capitalize()} ran with the installed {', '.join(kept)}, as its requirements allow."
        return replace(side, notes=(*side.notes, note)) if kept else side
    layer = Layer(side.python, installed, side.path.with_name(f"{side.path.name}.requirements"))
    failure = (
        f"Cannot install {shlex.join(wanted)} for {side.path.name}, so the change of requirement cannot be measured."
    )
    layer.install([*wishes.options, *wanted], side.path, failure)
    added = dict(_distributions(layer.site))
    note = f"{side.path.name.capitalize()} ran with its own {', '.join(map(' '.join, added.items()))}."
    side = replace(side, notes=(*side.notes, note), builder=layer.python)
    if installed.with_dependencies(_PRELOADED).isdisjoint(added):
        return replace(side, path_before=(*side.path_before, str(layer.site)))
    return replace(side, python=layer.python)


def _unmet(wishes: Wishes, name: str, installed: Installation) -> list[str]:
    """What to install, if the installed version will not do. Extras and forks of a lock may exclude each other."""
    runtime, other = (
        sorted(filter(installed.applies, kind.get(name, ())), key=str) for kind in (wishes.runtime, wishes.other)
    )
    pins = [one for one in other if one.url or any(clause.operator in ("==", "===") for clause in one.specifier)]
    choices = pins or other
    wanted = runtime + ([one for one in choices if installed.satisfies(one)] or choices)[:1]
    return [] if all(map(installed.satisfies, wanted)) else list(dict.fromkeys(map(str, wanted)))


def _imported(root: Path, installed: Installation) -> set[str]:
    """The installed distributions that the project or its benchmarks import, unlike a linter."""
    sources = (file for file in files_in(root) if file.endswith(".py") and not re.match(r"docs?/|\.|setup\.py", file))
    statement = re.compile(r"^[ \t]*(?:import|from) +(\w+)", re.MULTILINE)
    modules = {module for file in sources for module in statement.findall(read_text(root / file))}
    return {canonicalize_name(name) for module in modules for name in installed.modules.get(module, []) if name}


def _distributions(site: Path) -> Iterator[tuple[str, str]]:
    for folder in sorted(site.glob("*.dist-info")):
        name, _, version = folder.stem.partition("-")
        yield canonicalize_name(name), version
