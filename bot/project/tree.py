"""A tree is the folder that a worker runs in: one side's code with either side's suite."""

import functools
import shutil
from dataclasses import replace
from pathlib import Path

from bot.project import build_cache, layout
from bot.project.declared import read_text
from bot.project.export import export_files
from bot.project.git import Repository
from bot.project.layout import Suite
from bot.project.snapshot import Snapshot
from bot.project.tree_files import TreeFiles
from bot.worker.protocol.messages import TreeConfig

_BYTECODE = shutil.ignore_patterns("__pycache__")


class Tree:
    """All trees of a run have paths of equal length, since a longer path alone shifts the heap."""

    def __init__(
        self, repository: Repository, snapshot: Snapshot, suites: tuple[Suite, ...], path: Path | None = None
    ) -> None:
        self.snapshot, self.suites, self.path = snapshot, suites, path or snapshot.path
        self._repository = repository
        export = functools.partial(export_files, repository.root, snapshot.revision.commit)
        self._files = TreeFiles(self.path, snapshot.committed, export)
        self.copied_for_each_worker = False
        # If the project is PyTorch itself, keep its sources off `sys.path`.
        # Workers time the torch that is installed in each side's interpreter.
        is_torch = layout.is_torch(snapshot.path)
        roots = () if is_torch else snapshot.import_roots
        suite_names = {Path(suite.extent).stem for suite in suites if Path(suite.extent).parent.as_posix() in roots}
        self._config = TreeConfig(
            path=str(self.path),
            label=self.path.name,
            project=snapshot.project.as_posix(),
            import_roots=roots,
            packages=layout.packages(self.path, roots) - suite_names,
            definitions=tuple(self.definitions),
            pytest_files={file: suite.pytest_arguments for suite in suites for file in suite.pytest_files},
            asv_files={file: folder for suite in suites for file, folder in suite.asv_files(self.path).items()},
            path_before=snapshot.path_before,
            path_after=snapshot.path_after,
            checkout=str(self.path if is_torch else repository.root),
            ignored=tuple(repository.ignored()),
            # Give each tree its own folder for compiled extensions. torch looks an extension up by name alone, so with
            # a shared folder one side could load the other side's build.
            extensions=f"{self.path}.extensions",
            build_cache=str(build_cache.cache_folder()),
            # Include the names of all native source files in the cache key.
            # Adding a header can change a build, by shadowing another header on the include path.
            build_key=build_cache.environment_digest(sorted(filter(layout.is_native, self._files.names))),
        )

    @property
    def definitions(self) -> list[str]:
        """The folders and files that define the benchmarks."""
        return [path for suite in self.suites for path in (suite.extent, *suite.companions, *suite.helpers)]

    def defines(self, file: str) -> bool:
        """Whether the file is part of the suite."""
        return any(map(Path(file).is_relative_to, self.definitions))

    @property
    def import_roots(self) -> tuple[str, ...]:
        return self._config.import_roots

    @property
    def packages(self) -> frozenset[str]:
        return self._config.packages

    @property
    def compiled(self) -> set[str]:
        """The files that the snapshot's build read, plus the extension sources that torch compiled in a worker."""
        logs = self.path.parent.glob("*.extensions/compiled")
        return {*(self.snapshot.build_inputs or ()), *(file for log in logs for file in read_text(log).splitlines())}

    def with_suite_of(self, donor: Tree, path: Path) -> Tree:
        """A new tree at `path`, with this tree's code and the donor's benchmarks."""
        for tree in (self, donor):
            tree.copied_for_each_worker |= tree.restore_files()
        shutil.copytree(self.path, path, symlinks=True, ignore=_BYTECODE)
        companions = [file for suite in self.suites for file in suite.companions]
        extents = {extent for extent in donor.definitions + companions if not Path(extent).is_absolute()}
        for extent in extents:
            source, target = donor.path / extent, path / extent
            if target.is_dir() and not target.is_symlink():
                shutil.rmtree(target)
            target.unlink(missing_ok=True)
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, target, ignore=_BYTECODE, ignore_dangling_symlinks=True)
            elif source.exists():
                shutil.copy(source, target)
        return Tree(self._repository, self.snapshot.with_replaced(extents), donor.suites, path)

    def borrow(self, file: str, source: Path) -> bool:
        """Copy `source` into the tree as `file`, unless the tree already has that file.

        Return whether it was copied.
        """
        return self._files.add(file, source.resolve())

    def remove_written_files(self) -> bool:
        """Undo the workers' changes to the tree, and return whether there were any.

        After a change, each later worker gets a private copy of the tree. Otherwise a file that one worker leaves
        behind, such as an autotuning result, could make a chance difference look like a real change.
        """
        if self.copied_for_each_worker or not self.restore_files():
            return False
        self.copied_for_each_worker = True
        return True

    def restore_files(self) -> bool:
        """Undo changes to the tree that later workers will not repeat, and return whether there were any."""
        return self._files.restore()

    def config(self, worker_folder: Path) -> TreeConfig:
        """The tree for a worker, which must remove `worker_folder` when it ends."""
        if self.copied_for_each_worker:
            return replace(self._config, path=str(self._files.private_copy(worker_folder)))
        return self._config
