"""Finds a project's packages and its suite."""

import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from bot.errors import UserError
from bot.model.settings import BUNDLED
from bot.project.asv_config import asv_folders
from bot.project.declared import Declared, read_text
from bot.project.suite_helpers import helpers_among_tests

# Many projects have these modules and folders at their root, but do not ship them.
AUXILIARY = frozenset({"setup", "conftest", "noxfile", "test", "tests", "doc", "docs", "examples", "scripts"})
_NATIVE = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cu", ".cuh", ".pyx", ".pxd", ".rs", ".mm")

# If a suite is inside one of these top-level folders, everything else in that folder counts as the suite's helpers.
_SUITE_FOLDERS = frozenset({"bench", "benches", "benchmark", "benchmarks", "bench_suite", "test", "tests"})
# Matches folder and module names that suggest benchmarks or tests rather than the project's own code.
_SUITE_NAME = re.compile(r"(^|_)(bench(es|marks?|marking)?|perf(ormance)?|tests?)(_|$)")
_PYTEST_SETTINGS = ("pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


@dataclass(frozen=True)
class Suite:
    """A folder of benchmark files, or one file."""

    path: str  # Relative to a side's root, or absolute for a suite that both sides share.
    extent: str  # The folder or file that holds the suite and its helpers.
    companions: tuple[str, ...] = ()  # The conftest.py and pytest settings files in the parent folders of `extent`.
    pytest_files: tuple[str, ...] = ()
    pytest_arguments: tuple[str, ...] = ()
    helpers: tuple[str, ...] = ()  # Modules under `tests/` that the suite imports. They may be outside `extent`.
    asv_folder: str = ""  # Set if `path` is a part of an asv suite.

    def under(self, root: Path) -> Suite:
        """The suite with its paths below `root`. If `root` is absolute, both sides share the suite."""

        def placed(*paths: str) -> tuple[str, ...]:
            return tuple((root / path).as_posix() for path in paths)

        path, extent = placed(self.path, self.extent)
        lists = (placed(*paths) for paths in (self.companions, self.pytest_files, self.helpers))
        companions, pytest_files, helpers = lists
        asv = self.asv_folder and placed(self.asv_folder)[0]
        return Suite(path, extent, companions, pytest_files, self.pytest_arguments, helpers, asv)

    def files(self, root: Path) -> list[tuple[str, str]]:
        """Return each file to load, as the folder that its imports start from and its path within that folder."""
        path = root / self.path
        if path.is_file():
            return [(Path(self.path).parent.as_posix(), path.name)]
        found = (file.relative_to(path) for file in sorted(path.rglob("*.py")))
        files = [file.as_posix() for file in found if self.asv_folder or _is_benchmark_file(file)]
        return [(self.path, file) for file in files if not self._is_script(file, path)]

    def asv_files(self, root: Path) -> dict[str, str]:
        """The files for the asv adapter, each with `asv_folder`."""
        files = (f"{folder}/{file}" for folder, file in (self.files(root) if self.asv_folder else ()))
        return {file: self.asv_folder for file in files if not _imports_benchmark_api(read_text(root / file))}

    def _is_script(self, file: str, folder: Path) -> bool:
        """Whether `file` is a plain script in a pytest suite. pytest would not load such a script either."""
        beside_tests = bool(self.pytest_files) and f"{self.path}/{file}" not in self.pytest_files
        return beside_tests and not _imports_benchmark_api(read_text(folder / file))


def _imports_benchmark_api(source: str) -> bool:
    return bool(re.search(r"^\s*(import|from) .*\b(opbench|operator_benchmark)\b", source, re.MULTILINE))


def has_pytest_benchmarks(source: str) -> bool:
    return bool(
        re.search(r"def (test|bench|time)\w*\([^)]*\b(codspeed_)?benchmark(_weave)?\b|\bmark\.benchmark\b", source)
    )


def _is_for_pytest(file: Path) -> bool:
    source = read_text(file)
    tests = re.search(r"^\s*(async )?def test|^class Test", source, re.MULTILINE)
    named = file.stem.startswith("test_") or file.stem.endswith("_test")
    return bool((tests and named) or has_pytest_benchmarks(source)) and not _imports_benchmark_api(source)


def _is_benchmark_file(file: Path) -> bool:
    return file.stem not in ("setup", "conftest") and not any(part.startswith((".", "_")) for part in file.parts)


def import_roots(root: Path) -> tuple[str, ...]:
    """The folders that hold top-level packages, relative to the project's root."""
    declared = [PurePosixPath(folder) for folder in ["src", *Declared(root).package_folders]]
    folders = [folder.as_posix() for folder in declared if not folder.is_absolute() and ".." not in folder.parts]
    present = [folder for folder in folders if folder != "." and (root / folder).is_dir()]
    return (*dict.fromkeys(folder for folder in present if not (root / folder / "__init__.py").exists()), ".")


def packages(root: Path, roots: tuple[str, ...]) -> frozenset[str]:
    """The top-level names that the project defines."""
    names = {
        path.name.partition(".")[0]
        for folder in roots
        for path in (root / folder).iterdir()
        if path.suffix in (".py", ".so", ".pyd") or (path / "__init__.py").is_file()
    }
    return frozenset(name for name in names if name.isidentifier()) - sys.stdlib_module_names


def is_native(file: str) -> bool:
    return file.endswith(_NATIVE)


def is_project_code(file: str) -> bool:
    """Whether a file may be part of what the project ships, as opposed to its tests, benchmarks, scripts and docs."""
    top, *inner = file.removesuffix(".py").split("/")
    is_test = any(part in ("test", "tests", "conftest") or part.startswith("test_") for part in (top, *inner))
    return not (top.startswith(".") or top in AUXILIARY | _SUITE_FOLDERS or is_test)


def is_torch(root: Path) -> bool:
    return (root / "torch" / "__init__.py").is_file()


def locate_suite(setting: str, root: Path, pytest_arguments: tuple[str, ...] = ()) -> Suite:
    """The suite that a setting names, in the project at `root`."""
    suite = _with_extent(setting, root)
    if asv := next((asv for asv in asv_folders(root) if (root / suite.path).is_relative_to(root / asv)), None):
        folder = (root / asv).as_posix() if Path(suite.path).is_absolute() else asv
        return _with_helpers(replace(suite, asv_folder=folder), root)
    files = [f"{folder}/{file}" for folder, file in suite.files(root)]
    if not (for_pytest := tuple(file for file in files if _is_for_pytest(root / file))):
        return _with_helpers(suite, root)
    above = [] if Path(suite.path).is_absolute() else Path(suite.extent).parents
    companions = [
        (folder / name).as_posix()
        for folder in above
        for name in ("conftest.py", *_PYTEST_SETTINGS)
        if (root / folder / name).is_file() and ("test" in name or "pytest" in read_text(root / folder / name))
    ]
    suite = replace(suite, companions=tuple(companions), pytest_files=for_pytest, pytest_arguments=pytest_arguments)
    return _with_helpers(suite, root)


def _with_helpers(suite: Suite, root: Path) -> Suite:
    extent = root / suite.extent
    # If the extent is the whole tests folder, it already contains every helper that could be found there.
    if extent.is_dir() and suite.extent in ("test", "tests"):
        return suite
    files = [extent, *extent.rglob("*.py"), *(root / file for file in suite.companions)]
    return replace(suite, helpers=helpers_among_tests(root, files))


def _with_extent(setting: str, root: Path) -> Suite:
    """The suite's path and extent. The extent is copied between sides, so it must hold none of the project's code."""
    if setting == BUNDLED:
        package = Path(__file__).parents[1]
        installed, source = package / "bundled", package.parent / "bench_suite"
        setting = str(installed if installed.is_dir() else source)
    path = Path(setting)
    if path.is_absolute():
        return Suite(str(path), str(path))
    roots = import_roots(root)
    code = _code_packages(root, roots, read_text(root / path))
    held = {package for package in code if package.is_relative_to(path)}
    if path.as_posix() in roots or (held and held == code) or any(_has_project_name(root, package) for package in held):
        raise UserError(f"The suite {setting!r} holds the project itself. Give it a folder of its own.")
    if path.parts[0] in _SUITE_FOLDERS and Path(path.parts[0]) not in code:
        return Suite(path.as_posix(), path.parts[0])
    # The files beside a single-file suite are its helpers, unless they are the project's code.
    subfolders = [path.parent.relative_to(package).parts for package in code if path.parent.is_relative_to(package)]
    among_code = path.parent.as_posix() in roots or any(not any(map(_SUITE_NAME.search, parts)) for parts in subfolders)
    return Suite(path.as_posix(), (path.parent if path.suffix == ".py" and not among_code else path).as_posix())


def _code_packages(root: Path, roots: tuple[str, ...], suite_source: str) -> set[Path]:
    """Return the packages with the project's code. A folder without __init__.py counts if the suite imports it."""
    imported = re.findall(r"^\s*(?:import|from) (\w+)", suite_source, re.MULTILINE)
    paths = {Path(folder, name) for folder in roots for name in {*packages(root, roots), *imported} - AUXILIARY}
    present = {path for path in paths if (root / path).is_dir() or (root / path).with_suffix(".py").is_file()}
    return {path for path in present if not _SUITE_NAME.search(path.name) or _has_project_name(root, path)}


def _has_project_name(root: Path, package: Path) -> bool:
    return canonicalize_name(Declared(root).name) == canonicalize_name(package.name)
