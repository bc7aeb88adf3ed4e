"""Makes a worker import its own side of the project, whatever is installed, and reports what was imported."""

import functools
import os
import site
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import BuiltinImporter, FrozenImporter, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import FrameType, FunctionType, ModuleType
from typing import Any

from ..protocol.messages import Imports, Start
from . import compiler, extensions, state, variables
from .children import Children

_OURS = (__name__.partition(".")[0], "opbench", "operator_benchmark", "__main__", "__mp_main__")

# These are globals because a worker uses one tree for its whole life.
_trees: list[str] = []
_suites: list[str] = []
_inherited: set[str] = set()  # The modules that were imported before the worker was given a tree.


def note_inherited() -> None:
    """Call this in the parent. After a fork, reading every module's name would copy each page that holds one."""
    _inherited.update(sys.modules)


def _inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


def is_suite(file: str) -> bool:
    """Whether a file belongs to the suite, as opposed to the project or a library."""
    return any(_inside(file, suite) for suite in _suites)


def tree_root() -> str:
    """The folder of the worker's tree."""
    return _trees[-1]


def project_line(frame: FrameType | None) -> tuple[str, int] | None:
    """The innermost line of the project in a stack, with the path from the project's root."""
    while frame:
        file = frame.f_code.co_filename
        if _trees and _inside(file, tree_root()) and not is_suite(file):
            return Path(file).relative_to(tree_root()).as_posix(), frame.f_lineno
        frame = frame.f_back
    return None


def portable(text: str) -> str:
    """Make the tree's paths in `text` relative, since each side has a different folder."""
    for tree in _trees:
        text = text.replace(tree + os.sep, "").replace(tree, os.curdir)
    return text


class Isolation:
    """An import finder that takes the project's packages from the worker's tree and from nowhere else."""

    def __init__(self, start: Start) -> None:
        self.config = config = start.tree
        self.tree = Path(config.path)
        self.roots = [str(self.tree / root) for root in config.import_roots]
        self.pytest_files = {Path(file): arguments for file, arguments in config.pytest_files.items()}
        self.asv_files = {Path(file): folder for file, folder in config.asv_files.items()}
        # torch's global settings as the project's imports leave them. Every case starts from these, because a setting
        # that the project makes on import is part of what we measure.
        self.project_state = state.capture()
        sys.dont_write_bytecode = config.in_place
        _trees[:] = [str(self.tree.resolve()), str(self.tree)]
        _suites[:] = [str(self.tree / suite) for suite in config.definitions]
        self._not_project = [os.path.realpath(sys.prefix), str(self.tree), *config.ignored, *_suites]
        self._seed, self._importing = start.seed, False
        # The names of the packages that were installed only for this side. Importing another copy of one is an error,
        # just as it is for the project's own packages.
        self._provided = _top_level_names(config.path_before)
        self._reserved = config.packages | self._provided | _top_level_names(config.path_after)
        self._library_folders = [entry for entry in sys.path if entry and not self.in_tree(entry)]
        self._children = None if config.in_place else self._isolate_children(Path(start.temporary_folder).parent)
        variables.watch()

        self._attachments: dict[str, Callable[[ModuleType], None]] = {
            extensions.MODULE: extensions.Extensions(config, Path(start.compiling_flag)).attach,
            compiler.MODULE: functools.partial(compiler.attach, Path(start.compiling_flag)),
        }
        for name in self._attachments.keys() & sys.modules.keys():
            self._attachments[name](sys.modules[name])

        inherited_path = [self.in_tree(entry) or entry for entry in sys.path]
        sys.path[:] = [*self.roots, *config.path_before, *inherited_path, *config.path_after]
        standard = (BuiltinImporter, FrozenImporter, PathFinder)
        finders = [finder if finder in standard else _Redirected(finder, self) for finder in sys.meta_path]
        sys.meta_path[:] = [self, *finders]

    def _isolate_children(self, folder: Path) -> Children:
        config = self.config
        paths = {"roots": self.roots, "before": config.path_before, "after": config.path_after}
        return Children(
            folder, config.packages, tree=config.path, checkout=config.checkout, not_project=self._not_project, **paths
        )

    def in_tree(self, path: str) -> str | None:
        """The path in this tree that matches `path`, if `path` is part of the project in the user's checkout."""
        real = os.path.realpath(path)
        if _inside(real, self.config.checkout) and not any(_inside(real, folder) for folder in self._not_project):
            return str(self.tree / Path(real).relative_to(self.config.checkout))
        return None

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in self._attachments:
            return _after_import(PathFinder.find_spec(name, path), self._attachments[name])
        if name in self.config.packages:
            path = self.roots
        elif self._importing or not any(map(self._holds_project_code, path or ())):
            return None
        spec = PathFinder.find_spec(name, path)
        loader = spec and spec.loader
        if isinstance(loader, SourceFileLoader) and not self._importing and not is_suite(loader.path):
            loader.exec_module = functools.partial(self._import_project, loader.exec_module)  # type: ignore[method-assign]
        return spec

    def _holds_project_code(self, folder: str) -> bool:
        """`bot run` works in the user's own folder, which may hold their environment too."""
        return _inside(folder, str(self.tree)) and not any(_inside(folder, place) for place in site.getsitepackages())

    def _import_project(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        """Execute a project module, and record the changes that it and its imports make to torch's global settings."""
        before, no_bytecode = state.capture(), sys.dont_write_bytecode
        sys.dont_write_bytecode, self._importing = self.config.in_place, True
        # Ignore environment variables here. The `variables` module already preserves those that an import sets.
        del before["variables"]
        if self._children:
            self._children.log_if_forked(module.__name__, module.__file__ or "")
        try:
            # Import the project with this pair's seed, not the fixed seed that suites are imported with. Random values
            # drawn on import may affect speed, so they should vary from pair to pair.
            with state.seeded(self._seed):
                execute(module)
        finally:
            sys.dont_write_bytecode, self._importing = no_bytecode, False
        self.project_state.update(state.changes(before))

    def imports(self) -> Imports:
        """Report the imported project files, any wrong copies of them, and the modules that are safe to preload."""
        own, libraries, installed = [], [], dict[str, str]()
        stand_ins = _inherited & self._provided
        foreign = [f"the installed {name}, not its side's own" for name in sorted(stand_ins)]
        from_children = self._children.imported() if self._children else []
        for name, file, true_name in (*self._loaded(), *((name, file, name) for name, file in from_children)):
            top = name.partition(".")[0]
            if not Path(file).is_absolute() or is_suite(file):
                continue
            if top in sys.stdlib_module_names and top not in self._reserved:
                libraries.append(name)
            elif _inside(real := os.path.realpath(file), str(self.tree)):
                own.append(Path(real).relative_to(self.tree).as_posix())
            elif self.in_tree(real):
                foreign.append(file)
            elif true_name == name and top in (*Path(real).parts, Path(real).stem):
                # Reaching this branch means that the module belongs to an installed package. The test above rules out
                # aliases in `sys.modules`, and extensions that were compiled into a cache folder.
                foreign += [file] * (top in self.config.packages)
                installed.setdefault(top, file)
                # A parent has only the interpreter's own `sys.path`, on which it must find this same file.
                libraries += [name] * any(file.startswith(folder + os.sep + top) for folder in self._library_folders)
        for file in self._children.copies_in_reach() if self._children else ():
            foreign.append(f"{file} in a child interpreter that ignores PYTHONPATH, as under -I or -E")
        libraries = [name for name in dict.fromkeys(libraries) if isinstance(sys.modules.get(name), ModuleType)]
        shareable = [] if self._may_have_influenced(libraries) else libraries
        return Imports(own, foreign, shareable, sorted(self._reserved), installed)

    def _may_have_influenced(self, libraries: Sequence[str]) -> bool:
        """Whether importing the libraries before the project, as a parent does, could give another result.

        That is so if the project or the suite changed an environment variable, or if a library holds a function of the
        project's, such as one that the project had patched into torch.
        """
        for name, importer in variables.changed_by:
            by_library = importer and not (_inside(importer, str(self.tree)) or is_suite(importer))
            if not (by_library or name.startswith(("PYTEST_", "_TORCHINDUCTOR_"))):
                return True
        members = (member for name in libraries for member in list(vars(sys.modules[name]).values()))
        files = (member.__code__.co_filename for member in members if type(member) is FunctionType)
        return any(_inside(file, str(self.tree)) for file in files)

    def _loaded(self) -> Iterator[tuple[str, str, object]]:
        """Yield the `sys.modules` key, the file and the `__name__` of each module that the cases imported."""
        for name, module in list(sys.modules.items()):
            top = name.partition(".")[0]
            if top in _OURS or (name in _inherited and top not in self.config.packages):
                continue
            if isinstance(module, ModuleType) and isinstance(file := vars(module).get("__file__"), str):
                yield name, file, vars(module).get("__name__")


def _top_level_names(folders: Sequence[str]) -> set[str]:
    return {path.name.split(".")[0] for folder in folders for path in Path(folder).iterdir()}


def _after_import(spec: ModuleSpec | None, step: Callable[[ModuleType], None]) -> ModuleSpec | None:
    """Make the spec call `step` with its module, once the module has been imported."""
    if spec and spec.loader:
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            step(module)

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
    return spec


class _Redirected:
    """Wraps an installed finder, such as an editable install's, so that it cannot supply the project."""

    def __init__(self, finder: Any, isolation: Isolation) -> None:
        self._finder, self._isolation = finder, isolation

    def __getattr__(self, name: str) -> Any:
        return getattr(self._finder, name)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] in self._isolation.config.packages or not hasattr(self._finder, "find_spec"):
            return None
        spec: ModuleSpec | None = self._finder.find_spec(name, path, target)
        if spec and spec.has_location and (file := self._isolation.in_tree(spec.origin or "")):
            folder = Path(file).parents[1 if spec.submodule_search_locations else 0]
            return PathFinder.find_spec(name, [str(folder)])
        return spec
