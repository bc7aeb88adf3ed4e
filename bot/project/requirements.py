"""Gives each side its own version of any requirement that the change touches."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bot.model.notices import Topic, note, problem
from bot.project.declared import Declared, read_text
from bot.project.declared_requirements import MAY_HOLD_REQUIREMENTS, Declaration, DeclaredRequirements
from bot.project.environment import Installation, LayeredEnvironment, read_installation
from bot.project.monorepo import from_project
from bot.project.snapshot import Snapshot, files_in

# Workers are forked from a process that has already imported these packages. If a side installs its own version of one
# of them, or of a dependency, that side needs its own interpreter to fork from.
_PRELOADED = ("torch", "numpy", "scipy", "pytest")


def install_changed_requirements(base: Snapshot, head: Snapshot, changed: list[str]) -> tuple[Snapshot, Snapshot]:
    """Install the changed requirements that each snapshot lacks, or attach a problem if that is impossible."""
    own = filter(None, (from_project(file, head.project) for file in changed))
    if not any(map(MAY_HOLD_REQUIREMENTS.fullmatch, own)):
        return base, head
    old, new = DeclaredRequirements(base.project_path), DeclaredRequirements(head.project_path)
    names = {
        name for name in (*old.runtime, *old.optional, *new.runtime, *new.optional) if old.of(name) != new.of(name)
    }
    names -= {canonicalize_name(Declared(snapshot.project_path).name) for snapshot in (base, head)}
    if not names and old.unnamed == new.unnamed:
        return base, head
    installed = {python: read_installation(python, modules=True) for python in {base.python, head.python}}
    base = _install(base, old, names, old.unnamed - new.unnamed, installed[base.python])
    return base, _install(head, new, names, new.unnamed - old.unnamed, installed[head.python])


def _install(
    snapshot: Snapshot, declared: DeclaredRequirements, names: set[str], unnamed: set[str], installed: Installation
) -> Snapshot:
    side = snapshot.path.name
    used = names & installed.with_dependencies({"torch", *declared.runtime, *_imported(snapshot.path, installed)})
    unmet = {name: _unmet(declared, name, installed) for name in sorted(used)}
    if unmet.get("torch"):
        # Report a problem instead of installing torch.
        # A version number does not say which build (CPU, CUDA, ...) is meant.
        text = (
            f"The torch requirement changed: {side} asks for {', '.join(unmet['torch'])}, but ran "
            f"{installed.versions.get('torch')}. Give each side its own with --base-python and --head-python."
        )
        return snapshot.with_notices(problem(Topic.REQUIREMENTS, text))
    if wanted := [*(line for lines in unmet.values() for line in lines), *sorted(unnamed)]:
        environment = LayeredEnvironment(snapshot.python, installed, snapshot.path.with_name(f"{side}.requirements"))
        failure = f"Cannot install {shlex.join(wanted)} for {side}, so the change of requirement cannot be measured."
        environment.install([*declared.index_options, *wanted], snapshot.project_path, failure)
        found = metadata.distributions(path=[str(environment.site)])
        added = {str(canonicalize_name(package.name)): package.version for package in found}
        if installed.with_dependencies(_PRELOADED).isdisjoint(added):
            snapshot = replace(snapshot, path_before=(*snapshot.path_before, str(environment.site)))
        else:
            snapshot = replace(snapshot, python=environment.python)
        text = f"{side.capitalize()} ran with its own {', '.join(map(' '.join, sorted(added.items())))}."
        return replace(snapshot.with_notices(note(Topic.REQUIREMENTS, text)), builder=environment.python)
    kept = [f"{name} {installed.versions[name]}" for name in sorted(used & installed.versions.keys())]
    text = f"{side.capitalize()} ran with the installed {', '.join(kept)}, as its requirements allow."
    return snapshot.with_notices(note(Topic.REQUIREMENTS, text)) if kept else snapshot


def _unmet(declared: DeclaredRequirements, name: str, installed: Installation) -> list[str]:
    """Return the requirements to pass to pip, or none if the installed version meets the package's declarations."""

    def choose(alternatives: Sequence[Requirement]) -> list[Requirement]:
        applicable = list(filter(installed.applies, alternatives))
        return (list(filter(installed.satisfies, applicable)) or applicable)[:1]

    def choose_for_each(declarations: set[Declaration]) -> list[Requirement]:
        return sorted((requirement for declaration in declarations for requirement in choose(declaration)), key=str)

    # Requirements from different extras or lock file entries may conflict, so require only one of them.
    # Prefer one that pins an exact version or a URL.
    optional = choose_for_each(declared.optional.get(name, set()))
    pins = [requirement for requirement in optional if requirement.url or "==" in str(requirement.specifier)]
    wanted = choose_for_each(declared.runtime.get(name, set())) + choose(pins or optional)
    return [] if all(map(installed.satisfies, wanted)) else list(dict.fromkeys(map(str, wanted)))


def _imported(root: Path, installed: Installation) -> set[str]:
    """Return the installed distributions that the project or its benchmarks import, which excludes linters."""
    sources = (file for file in files_in(root) if file.endswith(".py") and not re.match(r"docs?/|\.|setup\.py", file))
    statement = re.compile(r"^[ \t]*(?:import|from) +(\w+)", re.MULTILINE)
    modules = {module for file in sources for module in statement.findall(read_text(root / file))}
    return {canonicalize_name(name) for module in modules for name in installed.modules.get(module, []) if name}
