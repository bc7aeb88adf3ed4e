"""Works out how the workflows install a project's dependencies: as the project does, but with a CPU build of torch.

`uv sync`, `poetry install` and `pdm install` would fetch the CUDA build that a lock file usually names, which is
gigabytes. So the lock file is exported, and `uv pip` installs the same versions with torch from PyTorch's CPU index.
"""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct
from packaging.utils import canonicalize_name

from bot.model.settings import read_toml
from bot.project.build_recipe import WHEEL, default_recipe
from bot.project.declared import Declared, read_text
from bot.project.git import Repository
from bot.scaffold import needs
from bot.scaffold.python_version import python_version

# The lines of a requirements list that only a CUDA build of torch needs, and the suffix of that build's version.
_CUDA_LINE = r"^(nvidia-(cu|nccl|nv)|cuda-|triton([ =<>~;@]|$)|--.*download\.pytorch\.org)"
_CUDA_SUFFIX = r"(==[0-9.]+)\+cu[0-9]+"
_CUDA_WHEEL = (
    r" *@ *https:..download\.pytorch\.org.whl.cu[0-9]+.[a-z]+-([0-9.]+)[^ ;]*"  # A wheel given by its address.
)
_WITHOUT_CUDA = rf"sed -E '/{_CUDA_LINE}/d; s/{_CUDA_SUFFIX}/\1/; s/{_CUDA_WHEEL}/==\1/'"
_CONDA_CUDA_LINE = "^ *- *([a-z-]+::)?(pytorch-cuda|cudatoolkit)"
_CONDA_FILES = ("environment*.y*ml", "conda*.y*ml", "devtools/*envs/*.y*ml", "ci/*env*.y*ml")


class Install(Struct, frozen=True):
    tool: Literal["uv", "micromamba", "pixi"]  # What the workflow sets up first.
    source: str  # Where the dependencies come from, in words for the user.
    commands: tuple[str, ...] = ()  # For bash, in the project's folder.
    python: str = ""  # For uv. The other tools' own files give the version.
    ignores_torch_source: bool = False  # For uv: overrule the index that the project names for torch.
    environment: str = ""  # For pixi.


def choose_install(repository: Repository) -> Install:
    declared = Declared(repository.root / repository.project)
    return (
        _pixi(declared)
        or _uv(declared, repository)
        or _poetry(declared)
        or _pdm(declared)
        or _conda(declared)
        or _pip(declared)
    )


def _pixi(declared: Declared) -> Install | None:
    if not (manifest := read_toml(declared.root / "pixi.toml") or declared.get("tool.pixi")):
        return None
    environment = min(sorted({"default", *manifest.get("environments", ())}), key=_fitness)
    return Install("pixi", f"the pixi environment {environment}", environment=environment)


def _uv(declared: Declared, repository: Repository) -> Install | None:
    # The members of a workspace share the lock file at its root.
    above = (repository.root / folder for folder in repository.project.parents)
    name = canonicalize_name(declared.name)
    workspaces = (root for root in above if name in read_toml(root / "uv.lock").get("manifest", {}).get("members", ()))
    locks = (folder / "uv.lock" for folder in (declared.root, *workspaces))
    if not (lock := next(filter(Path.is_file, locks), None)):
        return None
    groups = needs.needed({"dev": declared.get("tool.uv.dev-dependencies"), **declared.get("dependency-groups", {})})
    flags = [*_each("--extra", needs.extras(declared)), *_each("--group", groups)]
    export = shlex.join(["uv", "export", "--frozen", "--no-hashes", "--no-emit-local", "--no-default-groups", *flags])
    # A workspace often lists the tools for tests once, in a group at its root.
    shared = [] if groups else needs.needed(Declared(lock.parent).get("dependency-groups", {}))
    manifest = Path(os.path.relpath(lock.with_name("pyproject.toml"), declared.root)).as_posix()
    arguments = [*_project(declared), *_each("--group", (f"{manifest}:{group}" for group in shared))]
    return _with_uv(declared, "uv.lock", arguments, export, lock)


def _poetry(declared: Declared) -> Install | None:
    lock = declared.root / "poetry.lock"
    if not (lock.is_file() or declared.get("tool.poetry.dependencies") or declared.get("tool.poetry.group")):
        return None
    groups = {"dev": declared.get("tool.poetry.dev-dependencies"), **declared.get("dependency-groups", {})}
    groups |= declared.get("tool.poetry.group", {})
    flags = [*_each("--extras", needs.extras(declared)), *_each("--with", needs.needed(groups))]
    export = shlex.join(["uvx", "--with", "poetry-plugin-export", "poetry", "export", "--without-hashes", *flags])
    if lock.is_file():
        return _with_uv(declared, lock.name, _editable(declared), export, lock)
    return _with_uv(declared, "Poetry's tables in pyproject.toml", _editable(declared), f"uvx poetry lock\n{export}")


def _pdm(declared: Declared) -> Install | None:
    lock = declared.root / "pdm.lock"
    if not (lock.is_file() or declared.get("tool.pdm.dev-dependencies")):
        return None
    # PDM exports the development groups unasked, and refuses an extra that was not locked.
    locked = read_toml(lock).get("metadata", {}).get("groups", ())
    flags = _each("--group", (extra for extra in needs.extras(declared) if extra in locked))
    export = shlex.join(["uvx", "pdm", "export", "--no-hashes", *(flags if lock.is_file() else ["--pyproject"])])
    source = lock.name if lock.is_file() else "PDM's tables in pyproject.toml"
    return _with_uv(declared, source, _project(declared), export, lock)


def _conda(declared: Declared) -> Install | None:
    found = (file for pattern in _CONDA_FILES for file in sorted(declared.root.glob(pattern)))
    # An environment without torch is for something else, such as building the docs.
    with_torch = [file for file in found if re.search(r"(?m)^ *- *([\w-]+::)?(py)?torch\b", read_text(file))]
    if not with_torch:
        return None
    file = min(with_torch, key=lambda file: _fitness(file.stem)).relative_to(declared.root)
    source, commands = file.as_posix(), []
    if re.search(_CONDA_CUDA_LINE, read_text(declared.root / file), re.MULTILINE):
        # The copy goes beside the original, because the file's `pip:` section may hold relative paths.
        file = file.with_name("opbench-cpu.yml")
        commands += [f"sed -E '/{_CONDA_CUDA_LINE}/d' {shlex.quote(source)} > {shlex.quote(file.as_posix())}"]
    commands += [
        f'micromamba create --yes --prefix "$RUNNER_TEMP/env" --file {shlex.quote(file.as_posix())} pip',
        '"$RUNNER_TEMP/env/bin/python" -m pip install '
        + shlex.join(["pytest", *(_editable(declared) or needs.requirements_of_extras(declared)), *_groups(declared)]),
        'echo "$RUNNER_TEMP/env/bin" >> "$GITHUB_PATH"',
    ]
    return Install("micromamba", source, tuple(commands))


def _pip(declared: Declared) -> Install:
    files, export = needs.requirements_files(declared.root), ""
    source = ", ".join(files) or "the project's metadata"
    text = read_text(declared.root / "requirements.txt")
    # With hashes, a requirement spans several lines, and fits only the build that was hashed.
    if re.search(f"{_CUDA_LINE}|{_CUDA_SUFFIX}", text, re.MULTILINE) and "--hash" not in text:
        export = f"cat {files.pop(0)}"
    return _with_uv(declared, source, [*_each("-r", files), *_project(declared)], export)


def _with_uv(declared: Declared, source: str, arguments: list[str], export: str, lock: Path | None = None) -> Install:
    """Install `arguments`, and the requirements that the command `export` prints, if there is one."""
    commands = []
    if re.search(r"(?m)^\s*(import|from) torch\b", declared.setup_py):
        # uv runs setup.py to list the requirements, which would fail in an isolated environment without torch.
        tools = declared.get("build-system.requires") or ["setuptools"]
        commands += [shlex.join(["uv", "pip", "install", *dict.fromkeys(["torch", *tools])])]
        arguments = ["--no-build-isolation", *arguments]
    install = shlex.join(["uv", "pip", "install", "torch", "pytest", *arguments])
    commands += [*f"{export} |".split("\n"), f"  {_WITHOUT_CUDA} |", f"  {install} -r -"] if export else [install]
    # uv no longer finds a workspace's members once it is told to ignore any source.
    in_workspace = "workspace" in str(declared.get("tool.uv")) or bool(lock and lock.parent != declared.root)
    ignores_torch_source = bool(declared.get("tool.uv.sources.torch")) and not in_workspace
    return Install("uv", source, tuple(commands), python_version(declared, lock), ignores_torch_source)


def _project(declared: Declared) -> list[str]:
    """The arguments of `uv pip install` for what the project's own metadata asks for."""
    if editable := _editable(declared):
        return [*editable, *_groups(declared)]
    metadata = "pyproject.toml" if declared.get("project") else "setup.py" if declared.setup_py else ""
    listed = ["-r", metadata, *_each("--extra", needs.extras(declared))] if metadata else []
    return [*listed, *_groups(declared)]


def _editable(declared: Declared) -> list[str]:
    """The arguments that install the project itself. One that needs a build is left to the bot, which caches builds."""
    is_package = declared.get("tool.uv.package", True) and declared.get("tool.poetry.package-mode", True)
    if (
        not (is_package and (declared.get("build-system") or declared.setup_py))
        or default_recipe(declared.root) == WHEEL
    ):
        return []
    extras = ",".join(needs.extras(declared))
    return ["-e", f".[{extras}]" if extras else "."]


def _groups(declared: Declared) -> list[str]:
    return _each("--group", needs.needed(declared.get("dependency-groups", {})))


def _each(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def _fitness(name: str) -> tuple[bool, ...]:
    """A sort key for the names of environments: first those for the CPU, and among them those for tests."""
    words = set(re.findall("[a-z]+", name.lower()))
    is_for_gpu = not words.isdisjoint(("gpu", "cuda", "cu", "rocm"))
    return is_for_gpu, words.isdisjoint(needs.FOR_TESTS), "cpu" not in words, name not in ("default", "environment")
