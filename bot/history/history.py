"""Which baseline belongs to a commit, and each case's history up to it, across renames."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bot.errors import UserError
from bot.history.format import Accepted, Baseline, Key, StoredCase, ratio
from bot.history.store import FOLDER, Store
from bot.model.report import Measurement
from bot.project.git import Repository, git

# How many of the latest baselines a command reads. Older ones can be skipped, since each baseline has running totals.
RECENT = 100


def descends(repository: Repository, commit: str, ancestor: str) -> bool:
    return repository.ask("merge-base", "--is-ancestor", ancestor, commit) is not None


def subject(repository: Repository, commit: str) -> str:
    line = git(repository.root, "show", "--no-patch", "--no-show-signature", "--format=%<(100,trunc)%s", commit)
    return line.encode(errors="replace").decode().strip()


def key_of(repository: Repository, commit: str) -> Key:
    seconds = git(repository.root, "rev-list", "--max-count=1", "--timestamp", commit).split()[0]
    return Key.at(int(seconds), int(git(repository.root, "rev-list", "--count", commit)), commit)


def latest(store: Store, commit: str) -> Key | None:
    """The key of this commit's baseline, or of the nearest ancestor's baseline.

    A rewritten history or a shallow clone may have no such ancestor. The latest baseline by commit time is then used.
    """
    repository, keys = store.repository, store.keys
    ancestors = set(git(repository.root, "rev-list", commit).split()) if keys else set()
    if own := [key for key in keys if key.commit in ancestors]:
        return own[-1]
    now = key_of(repository, commit).time
    earlier = (key for key in reversed(keys) if key.time <= now and not descends(repository, key.commit, commit))
    return next(earlier, None)


def current_history(folder: Path, length: int = RECENT) -> History:
    """The history up to the newest baseline, ignoring baselines known to be on a different branch from the checkout."""
    repository = Repository.find(folder)
    store = Store.open(repository)
    if not (keys := store.keys):
        raise UserError(f"There are no baselines in {FOLDER}/ or on a fetched data branch. Run `bot baseline refresh`.")
    own = latest(store, repository.commit("HEAD"))
    later = [key for key in keys if own is None or key > own][-RECENT:]
    for key in reversed(later):
        if descends(repository, key.commit, "HEAD") or not repository.has(key.commit):
            return History(store, key, length)
    return History(store, own or keys[-1], length)


class Drift(NamedTuple):
    """How far a case is from its anchor."""

    row: StoredCase
    anchor: str
    ratio: float  # The case's time relative to its anchor, under the condition in `row.marks.condition`.
    flagged: bool
    # The measurement that gave the verdict on the drift. Set only if its condition is not the row's own.
    under: Measurement | None = None

    @property
    def deciding_ratio(self) -> float:
        return (self.under and self.under.ratio) or self.ratio


class Point(NamedTuple):
    """A case at one baseline."""

    baseline: Baseline
    row: StoredCase


class History:
    """The recent baselines up to `key`. Cases are looked up by their names in that last baseline."""

    def __init__(self, store: Store, key: Key, length: int = RECENT) -> None:
        keys = [stored for stored in store.keys if stored <= key]
        self.store, self.count, self.oldest = store, len(keys), keys[0]
        self.baselines = store.baselines(keys[-length:])
        self.last = self.baselines[-1]
        self._accepted = [accepted.key for accepted in store.acceptances() if accepted.file.key in keys]
        # Give each case a number that stays the same when the case is renamed.
        # A row inherits the number of the matching row in the previous baseline.
        self._numbers: dict[str, dict[str, int]] = {}
        self._rows: dict[str, dict[int, StoredCase]] = {}
        numbers: dict[str, int] = {}
        for index, baseline in enumerate(self.baselines):
            inherited = self._numbers.get(baseline.previous or "", numbers)
            # Offer each row a number that no other baseline uses. The row takes it only if it has none to inherit.
            rows = enumerate(baseline.rows().values(), start=index << 32)
            numbered = {inherited.get(row.marks.renamed_from or row.name, fresh): row for fresh, row in rows}
            numbers = {row.name: number for number, row in numbered.items()}
            self._rows[baseline.key], self._numbers[baseline.key] = numbered, numbers

    def points(self, name: str, length: int = RECENT) -> list[Point]:
        """The case's rows in the last `length` baselines, oldest first."""
        number = self._numbers[self.last.key].get(name, -1)
        rows = ((baseline, self._rows[baseline.key].get(number)) for baseline in self.baselines[-length:])
        return [Point(baseline, row) for baseline, row in rows if row]

    def steps(self, name: str, anchor: str) -> Iterator[Point]:
        """The case's steps back to the anchor.

        If two jobs raced, only the later step counts, as it spans both merges.
        """
        wanted: str | None = self.last.key
        for point in reversed(self.points(name)):
            if point.baseline.key == wanted and point.baseline.file.key > Key.parse(anchor):
                yield point
                wanted = point.baseline.previous

    def drifts(self) -> dict[str, Drift]:
        """Each case's anchor and drift, counting an acceptance that came after the last baseline was measured."""
        accepted = self._accepted[-1] if self._accepted else ""
        drifts = {}
        for anchor, rows in self.last.cases.items():
            moved = accepted in self._rows and Key.parse(accepted) > Key.parse(anchor)
            for row in rows:
                if moved and (then := self._rows[accepted].get(self._numbers[self.last.key][row.name])):
                    drifts[row.name] = Drift(row, accepted, ratio(row.since_first) / ratio(then.since_first), False)
                else:
                    flagged, under = bool(row.marks.drifted), row.marks.drift_under
                    drifts[row.name] = Drift(row, anchor, ratio(row.since_anchor), flagged, under)
        return drifts

    def accept(self, reason: str) -> str | None:
        """Make the last baseline the anchor. Returns the new file's path, or None if it was accepted before."""
        if self.last.key in self._accepted:
            return None
        accepted = Accepted(key=self.last.key, by=self.store.repository.ask("config", "user.name") or "", reason=reason)
        self.store.add(accepted)
        return self.store.where(accepted.file)
