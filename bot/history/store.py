"""Finds the stored files, in the working tree and on the data branch, and adds to them."""

import os
import secrets
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from bot.errors import UserError
from bot.history.format import MAX_FILE_BYTES, Accepted, Baseline, Key, StoredFile, decode, encode
from bot.model.settings import DATA_BRANCH
from bot.project.git import Repository, git, listing

FOLDER = "baselines"
_BLOBS_AT_ONCE = 200  # Blobs per `git show`, so that its command line stays within every system's limit.


class Blob(NamedTuple):
    revision: str
    id: str
    size: int


def folder_of(repository: Repository) -> str:
    return repository.in_project(FOLDER)


def in_folder(repository: Repository) -> dict[StoredFile, Path]:
    folder = repository.root / folder_of(repository)
    paths = folder.iterdir() if folder.is_dir() else ()
    return {file: path for path in paths if (file := StoredFile.named(path.name))}


def in_commit(repository: Repository, revision: str) -> dict[StoredFile, Blob]:
    folder = folder_of(repository)
    if repository.ask("rev-parse", "--verify", "--quiet", f"{revision}:{folder}") is None:
        return {}
    rows = (row.split(maxsplit=4) for row in listing(repository.root, "ls-tree", "--long", revision, f"{folder}/"))
    return {
        file: Blob(revision, blob, int(size))
        for _, kind, blob, size, path in rows
        if kind == "blob" and (file := StoredFile.named(path.removeprefix(f"{folder}/")))
    }


def _on_data_branch(repository: Repository) -> dict[StoredFile, Blob]:
    patterns = f"refs/heads/{DATA_BRANCH}", f"refs/remotes/*/{DATA_BRANCH}"
    branches = git(repository.root, "for-each-ref", "--format=%(refname:short)", *patterns).splitlines()
    return {file: blob for branch in branches for file, blob in in_commit(repository, branch).items()}


class Store:
    def __init__(self, repository: Repository, places: Mapping[StoredFile, Path | Blob]) -> None:
        self.repository, self._places = repository, dict(places)
        self._baselines: dict[Key, Baseline] = {}

    @classmethod
    def open(cls, repository: Repository) -> Store:
        return cls(repository, {**_on_data_branch(repository), **in_folder(repository)})

    @classmethod
    def seen_from(cls, repository: Repository, base: str) -> Store:
        """The store without files committed after `base`, so that a change cannot supply its own history."""
        untracked = {
            Path(path).name for path in listing(repository.root, "ls-files", "--others", "--", folder_of(repository))
        }
        local = {file: path for file, path in in_folder(repository).items() if path.name in untracked}
        return cls(repository, {**_on_data_branch(repository), **in_commit(repository, base), **local})

    @property
    def keys(self) -> list[Key]:
        """The key of every baseline, the oldest first."""
        return sorted(file.key for file in self._places if not file.accepted)

    def acceptances(self) -> list[Accepted]:
        return self.read(sorted(file for file in self._places if file.accepted), Accepted)

    def baselines(self, keys: Sequence[Key]) -> list[Baseline]:
        new = [key for key in keys if key not in self._baselines]
        self._baselines.update(zip(new, self.read([StoredFile(key) for key in new], Baseline), strict=True))
        return [self._baselines[key] for key in keys]

    def where(self, file: StoredFile) -> str:
        place = self._places.get(file)
        return f"{place.revision + ':' if isinstance(place, Blob) else ''}{folder_of(self.repository)}/{file.name}"

    def read[Document: (Baseline, Accepted)](self, files: Sequence[StoredFile], kind: type[Document]) -> list[Document]:
        places = [self._places[file] for file in files]
        for file, place in zip(files, places, strict=True):
            if (place.size if isinstance(place, Blob) else place.stat().st_size) > MAX_FILE_BYTES:
                raise UserError(f"{self.where(file)} is larger than a baseline may be ({MAX_FILE_BYTES >> 20} MB).")
        blobs = dict(self._contents(list({place.id: place for place in places if isinstance(place, Blob)}.values())))
        contents = (blobs[place.id] if isinstance(place, Blob) else place.read_bytes() for place in places)
        return [decode(data, kind, file, self.where(file)) for file, data in zip(files, contents, strict=True)]

    def _contents(self, blobs: list[Blob]) -> Iterable[tuple[str, bytes]]:
        for start in range(0, len(blobs), _BLOBS_AT_ONCE):
            batch = blobs[start : start + _BLOBS_AT_ONCE]
            data = os.fsencode(git(self.repository.root, "show", *(blob.id for blob in batch)))
            for blob, end in zip(batch, accumulate(blob.size for blob in batch), strict=True):
                yield blob.id, data[end - blob.size : end]

    def add(self, document: Baseline | Accepted) -> None:
        """Write the document atomically. An existing file is left as it is."""
        path = self.repository.root / folder_of(self.repository) / document.file.name
        path.parent.mkdir(exist_ok=True)
        partial = path.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            with partial.open("xb") as file:
                file.write(encode(document))
                file.flush()
                os.fsync(file.fileno())
            if not path.exists():
                partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        self._places[document.file] = path
