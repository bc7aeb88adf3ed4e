"""Builds a snapshot against the installed torch, and copies the build's output into the snapshot."""

import functools
import os
import re
import shutil
import warnings
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pyproject_hooks import BackendUnavailable, BuildBackendHookCaller, HookMissing

from bot.errors import UserError
from bot.project.build_cache import Build, BuildCache
from bot.project.build_recipe import WHEEL
from bot.project.declared import Declared
from bot.project.environment import SCRIPTS, Installation, LayeredEnvironment, parse_requirements, read_installation
from bot.project.export import copy_file
from bot.project.git import git
from bot.project.layout import import_roots
from bot.project.snapshot import Snapshot, files_in, same_file

# A time in 2001, in nanoseconds. Each source file's access time is set to this before the build, so a different access
# time afterwards shows that the build read the file.
_UNREAD_NS = 10**18
_INTERMEDIATE_FILE = re.compile(r"^\.git/|(^|/)CMakeFiles/|\.(o|obj)$")
# Matches an editable install's link files. They are not kept, because they point into the temporary build folder.
_EDITABLE_LINK = re.compile(r"__editable__|.*\.pth$")


def build_snapshot(snapshot: Snapshot, recipe: str, tag: str | None, announce: Callable[[str], object]) -> Snapshot:
    """Build the snapshot, or reuse a cached build. `tag` is the nearest git tag, which may set the version."""
    installed = read_installation(snapshot.builder or snapshot.python)
    cache = BuildCache(snapshot.project_path, files_in(snapshot.project_path), installed, [recipe, tag or ""])
    # Build both sides at the same path. Binaries embed their source paths, so different paths would make them differ.
    folder = snapshot.path.with_name("build")
    if not (build := cache.find()):
        announce(f"Building {snapshot.path.name}")
        build = _Builder(snapshot, installed, folder).run(recipe, tag)
        cache.store(build)
    products = files_in(build.products)
    for file in products:
        copy_file(build.products / file, snapshot.project_path / file)
    snapshot = snapshot.with_replaced([(snapshot.project / file).as_posix() for file in products])
    shutil.rmtree(folder, ignore_errors=True)
    return replace(snapshot, build_inputs=frozenset((snapshot.project / file).as_posix() for file in build.inputs))


class _Builder:
    """Builds a copy of a snapshot in `folder`, and notes which files the build read."""

    def __init__(self, snapshot: Snapshot, installed: Installation, folder: Path) -> None:
        self._root, self._installed, self._folder = snapshot.project_path, installed, folder
        self._source = shutil.copytree(self._root, folder / "source", symlinks=True)
        self._environment = LayeredEnvironment(snapshot.builder or snapshot.python, installed, folder / "layer")
        self._declared = Declared(self._root)
        self._failure = f"The build of {snapshot.path.name} ({snapshot.revision.label}) failed."

    def run(self, recipe: str, tag: str | None) -> Build:
        files = files_in(self._root)
        regular_files = [self._source / file for file in files if not (self._source / file).is_symlink()]
        _mark_unread(regular_files)
        _commit_all(self._source, tag)
        # git has just read the files. If no access time changed, this file system does not record reads.
        keeps_access_times = any(map(_was_read, regular_files))
        _mark_unread(regular_files)
        self._install_tools(self._declared.get("build-system.requires") or (["setuptools"] if recipe == WHEEL else []))
        outputs = self._build_wheel() if recipe == WHEEL else self._run_command(recipe)
        inputs = {file for file in files if not keeps_access_times or _was_read(self._source / file)}
        products = self._folder / "products"
        products.mkdir()
        new = {file: path for file, path in outputs.items() if not same_file(path, self._root / file)}
        for file, path in new.items():
            copy_file(path, products / file)
        # Access times do not reveal the modules that setuptools only copies, yet the build may then move or edit a
        # copy. So also count a source file as an input if a new output has the same file name.
        names = {path.name for path in new.values()}
        return Build(products, frozenset(inputs | {file for file in files if PurePosixPath(file).name in names}))

    def _build_wheel(self) -> dict[str, Path]:
        backend = self._declared.get("build-system.build-backend") or "setuptools.build_meta:__legacy__"
        backend_path = self._declared.get("build-system.backend-path")
        try:
            with warnings.catch_warnings(action="ignore"):  # pyproject-hooks repeats the backend's warnings.
                hooks = BuildBackendHookCaller(str(self._source), backend, backend_path, self._run_hook)
                # Ask setuptools for extra build requirements only if setup.py has `setup_requires`.
                # Asking runs setup.py, which is slow if it imports torch.
                if not backend.startswith("setuptools.") or "setup_requires" in self._declared.setup_py:
                    self._install_tools(hooks.get_requires_for_build_wheel())
                hooks.build_wheel(str(self._folder))
        except (BackendUnavailable, HookMissing, ValueError) as error:
            raise UserError(f"{self._failure} Its backend cannot be used: {error}") from error
        if not (wheel := next(self._folder.glob("*.whl"), None)):
            raise UserError(f"{self._failure} Its backend made no wheel.")
        site = self._folder / "wheel"
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.infolist():
                path = Path(archive.extract(member, site))
                path.chmod(path.stat().st_mode | member.external_attr >> 16 & 0o111)  # zipfile drops execute bits.
        return self._by_project_path(site, files_in(site))

    def _run_hook(
        self, cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        """The subprocess runner for pyproject-hooks, which dictates the parameter names."""
        command = [self._environment.python, str(SCRIPTS / "run_build_hook.py"), *cmd[1:]]
        self._environment.run(command, self._source, self._failure, **(extra_environ or {}))

    def _run_command(self, command: str) -> dict[str, Path]:
        site = self._environment.site
        before = files_in(site)
        # Turn off pip's build isolation, which would download another torch.
        # Despite the variable's name, "0" means off.
        self._environment.run(command, self._source, self._failure, PIP_NO_BUILD_ISOLATION="0")
        in_place = {file: self._source / file for file in files_in(self._source) if not _INTERMEDIATE_FILE.search(file)}
        installed = {file for file in files_in(site) - before if not _EDITABLE_LINK.match(file)}
        return in_place | self._by_project_path(site, installed)

    def _by_project_path(self, site: Path, files: Iterable[str]) -> dict[str, Path]:
        """Return the installed files, keyed by their paths in the project (for example, under src/)."""
        roots = import_roots(self._root)
        paths = {}
        for file in files:
            module = PurePosixPath(re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", file))
            root = next((root for root in roots if (self._root / root / module.parts[0]).exists()), ".")
            paths[(root / module).as_posix()] = site / file
        return paths

    def _install_tools(self, lines: Iterable[str]) -> None:
        """Install the missing build requirements, except torch: the build must use the torch that is measured."""
        available = set(filter(shutil.which, ("cmake", "ninja")))
        if self._installed.satisfies(Requirement("setuptools>=70.1")):
            available.add("wheel")  # From version 70.1, setuptools does not need the `wheel` package.
        missing = [
            str(tool)
            for tool in filter(self._installed.applies, parse_requirements(lines))
            if (name := canonicalize_name(tool.name)) != "torch" and not self._installed.satisfies(tool)
            if tool.specifier or name not in available
        ]
        if missing:
            self._environment.install(missing, self._source, f"{self._failure} It needs {', '.join(missing)}.")


def _commit_all(source: Path, tag: str | None) -> None:
    """Create a repository with one tagged commit, so that a version derived from git is the same on both sides."""
    identity = {"NAME": "opbench", "EMAIL": "opbench@example.invalid", "DATE": "2020-01-01T00:00:00Z"}
    variables = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
    variables |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    run = functools.partial(git, source, "-c", "gc.auto=0", "-c", "maintenance.auto=false", **variables)
    run("init", "--initial-branch=main")
    # Tell git to ignore ctime, which resetting the access times changes.
    # Otherwise a `git status` during the build would reread every file, and all would count as build inputs.
    run("config", "core.trustctime", "false")
    run("-c", "core.compression=0", "add", "--all", "--force")
    run("commit", "--allow-empty", "--message=Build")
    if tag:
        run("tag", "--annotate", "--message=Build", "--", tag)


def _mark_unread(paths: Iterable[Path]) -> None:
    for path in paths:
        os.utime(path, ns=(_UNREAD_NS, _UNREAD_NS))


def _was_read(path: Path) -> bool:
    return path.is_symlink() or not path.exists() or path.stat().st_atime_ns != _UNREAD_NS
