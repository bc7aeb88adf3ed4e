"""Where a project keeps its packages and its suite."""

import sys
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from bot.errors import UserError
from bot.settings import BUNDLED, read_pyproject

# Importable from the root of many projects, and no part of what they ship.
AUXILIARY = frozenset({"setup", "conftest", "noxfile", "test", "tests", "doc", "docs", "examples", "scripts"})


@dataclass(frozen=True)
class Suite:
    """A folder of benchmark files, or one file."""

    path: str  # Relative to a side's root, or absolute for a suite that both sides share.
    extent: str  # What counts as part of it, helpers included.

    @property
    def shared(self) -> bool:
        return Path(self.path).is_absolute()

    def files(self, root: Path) -> list[tuple[str, str]]:
        """Each file to load, as the folder that its imports start from and its path below that."""
        path = root / self.path
        if path.is_file():
            return [(Path(self.path).parent.as_posix(), path.name)]
        found = (file.relative_to(path) for file in sorted(path.rglob("*.py")))
        return [(self.path, file.as_posix()) for file in found if _is_benchmark_file(file)]


def _is_benchmark_file(file: Path) -> bool:
    return file.stem not in ("setup", "conftest") and not any(part.startswith((".", "_")) for part in file.parts)


def import_roots(root: Path) -> tuple[str, ...]:
    """The folders that hold top-level packages, relative to the project's root."""
    setuptools = read_pyproject(root).get("tool", {}).get("setuptools", {})
    packages = setuptools.get("packages")
    declared = [setuptools.get("package-dir", {}).get("", ".")]
    declared += packages.get("find", {}).get("where", []) if isinstance(packages, dict) else []
    folders = [PurePosixPath(folder).as_posix() for folder in ["src", *declared]]
    inner = [
        one for one in folders if one != "." and (root / one).is_dir() and not (root / one / "__init__.py").exists()
    ]
    return (*dict.fromkeys(inner), ".")


def packages(root: Path, roots: tuple[str, ...]) -> frozenset[str]:
    """The top-level names that the project defines."""
    names = {
        path.name.removesuffix(".py")
        for folder in roots
        for path in (root / folder).iterdir()
        if path.suffix == ".py" or (path / "__init__.py").is_file()
    }
    return frozenset(name for name in names if name.isidentifier()) - sys.stdlib_module_names


def locate_suite(spelling: str, root: Path) -> Suite:
    """The suite that a setting names, in the side at `root`."""
    if spelling == BUNDLED:
        package = Path(__file__).parents[1]
        installed, source = package / "bundled", package.parent / "bench_suite"
        spelling = str(installed if installed.is_dir() else source)
    path = Path(spelling)
    if path.is_absolute():
        return Suite(str(path), str(path))
    roots = import_roots(root)
    homes = [Path(folder, name) for folder in roots for name in packages(root, roots)]
    if path.as_posix() in roots:
        raise UserError(f"The suite {spelling!r} holds the project itself. Give it a folder of its own.")
    # A file's neighbours are its helpers, unless they are the project's code.
    alone = path.parent.as_posix() in roots or any(_holds_code(home, path) for home in homes)
    return Suite(path.as_posix(), (path.parent if path.suffix == ".py" and not alone else path).as_posix())


def _holds_code(package: Path, file: Path) -> bool:
    return file.is_relative_to(package) and "bench" not in file.parent.as_posix()
