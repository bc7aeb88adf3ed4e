"""Undoes what workers write into a tree, and gives workers copies of it, while copying as little as it can."""

import os
import shutil
import stat
import threading
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from bot.project.export import copy_file

# A tree's copies have hard links to files of at least this many bytes, unless a worker is known to write to them.
# The other side's trees and the user's checkout never share a file with it.
LINKED_SIZE = 1 << 20

Stamp = tuple[int, ...]  # A path's mode, and for a file also metadata that changes when it is written or replaced.
Export = Callable[[list[str], Path], object]  # Writes these files of the commit into a folder.


@dataclass
class _Folder:
    path: Path
    stamps: dict[str, Stamp]  # What the folder should hold.
    worker_folder: Path | None = None  # The folder of the last worker that used it, which exists until that one ends.


class TreeFiles:
    def __init__(self, path: Path, committed: Collection[str], export: Export) -> None:
        """`committed` are the files that `export` can write again. Only the others need a backup in advance."""
        self._tree, self._export = _Folder(path, _stamps(path)), export
        self._backups = path.with_name(f"{path.name}.original")
        self._backed_up = {file for file in self.names if file not in committed}
        for file in self._backed_up:
            copy_file(path / file, self._backups / file)
        self._copies: list[_Folder] = []
        self._written: set[str] = set()
        self._lock = threading.RLock()

    @property
    def names(self) -> list[str]:
        return [path for path, stamp in self._tree.stamps.items() if not _is_folder(stamp)]

    def add(self, file: str, source: Path) -> bool:
        """Copy `source` into the tree as `file`, unless the tree has that file. Return whether it was copied."""
        tree = self._tree
        if file in tree.stamps or (tree.path / file).is_dir():
            return False
        with self._lock:
            for root in (self._backups, tree.path):
                copy_file(source, root / file)
            self._backed_up.add(file)
            for path in (file, *map(str, PurePosixPath(file).parents[:-1])):
                tree.stamps[path] = _stamp((tree.path / path).lstat())
            self._copies.clear()
        return True

    def restore(self) -> bool:
        """Undo the changes to the tree, and return whether there were any."""
        with self._lock:
            return self._restore(self._tree)

    def private_copy(self, worker_folder: Path) -> Path:
        """A clean copy of the tree, for as long as `worker_folder` exists. It is then cleaned and used again."""
        with self._lock:
            idle = (copy for copy in self._copies if not (copy.worker_folder and copy.worker_folder.exists()))
            if copy := next(idle, None):
                self._restore(copy)
            else:
                self.restore()  # A worker may have written through a hard link.
                path = worker_folder.with_suffix(".tree")
                shutil.copytree(self._tree.path, path, symlinks=True, copy_function=self._link_or_copy)
                self._copies.append(copy := _Folder(path, _stamps(path)))
            copy.worker_folder = worker_folder
            return copy.path

    def _link_or_copy(self, source: str, target: str) -> None:
        path = Path(source)
        if path.stat().st_size >= LINKED_SIZE and path.relative_to(self._tree.path).as_posix() not in self._written:
            os.link(source, target)
        else:
            shutil.copy2(source, target)

    def _restore(self, folder: _Folder) -> bool:
        if (now := _stamps(folder.path)) == folder.stamps:
            return False
        changed = sorted({path for path, _ in now.items() ^ folder.stamps.items()})  # A folder precedes its contents.
        self._written.update(changed)
        present = [path for path in changed if path in now]
        for path in present:
            if _is_folder(now[path]):
                (folder.path / path).chmod(stat.S_IRWXU)  # A case may have made it read-only.
        for path in reversed(present):
            if not _is_folder(now[path]):
                (folder.path / path).unlink()
            elif not _is_folder(folder.stamps.get(path, (0,))):
                shutil.rmtree(folder.path / path)
        self._put_back(folder, {path: folder.stamps[path] for path in changed if path in folder.stamps})
        return True

    def _put_back(self, folder: _Folder, stamps: dict[str, Stamp]) -> None:
        self._back_up(path for path, stamp in stamps.items() if not _is_folder(stamp))
        for path, stamp in stamps.items():
            target = folder.path / path
            if _is_folder(stamp):
                target.mkdir(exist_ok=True)
                target.chmod(stat.S_IMODE(stamp[0]))
            else:
                copy_file(self._backups / path, target)
            folder.stamps[path] = _stamp(target.lstat())

    def _back_up(self, files: Iterable[str]) -> None:
        if missing := [file for file in files if file not in self._backed_up]:
            self._export(missing, self._backups)
            self._backed_up.update(missing)


def _stamps(root: str | Path, prefix: str = "") -> dict[str, Stamp]:
    """The stamp of every file and folder below `root`, except `__pycache__`."""
    found = {}
    with os.scandir(root) as entries:
        for entry in entries:
            if entry.name != "__pycache__":
                found[prefix + entry.name] = stamp = _stamp(entry.stat(follow_symlinks=False))
                if _is_folder(stamp) and os.access(entry, os.R_OK | os.X_OK):
                    found |= _stamps(entry.path, f"{prefix}{entry.name}/")
    return found


def _stamp(status: os.stat_result) -> Stamp:
    mode = status.st_mode
    return (mode,) if stat.S_ISDIR(mode) else (mode, status.st_mtime_ns, status.st_size, status.st_ino)


def _is_folder(stamp: Stamp) -> bool:
    return stat.S_ISDIR(stamp[0])
