"""Small records that one command leaves in the cache for the next. Losing them only costs time."""

import contextlib
import hashlib
import json

import msgspec

from bot.project.build_cache import cache_folder


class CachedNotes[Note]:
    """A dictionary in a JSON file. `key` is any JSON value that tells it from the others in the cache's `folder`."""

    def __init__(self, folder: str, key: object, kind: type[dict[str, Note]]) -> None:
        name = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]
        self._path = cache_folder().with_name(folder) / f"{name}.json"
        self.notes: dict[str, Note] = {}
        with contextlib.suppress(OSError, msgspec.DecodeError):
            self.notes = msgspec.json.decode(self._path.read_bytes(), type=kind)

    def save(self) -> None:
        with contextlib.suppress(OSError):  # The cache may be read-only.
            self._path.parent.mkdir(parents=True, exist_ok=True)
            partial = self._path.with_suffix(".partial")  # An interrupted write must not lose the earlier notes.
            partial.write_bytes(msgspec.json.encode(self.notes))
            partial.replace(self._path)
