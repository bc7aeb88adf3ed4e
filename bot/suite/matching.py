"""Matches base's cases with head's: the same, edited, renamed, dropped or new."""

from collections import defaultdict
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from operator import attrgetter

from bot.model.sides import Sides
from bot.model.timed_case import with_threads
from bot.suite.discover import Catalogue
from bot.suite.selection import Selection
from bot.worker.protocol.messages import Description


@dataclass(frozen=True, eq=False)
class Match:
    """One row of the report, with each side's definition of the case."""

    base: Description | None
    head: Description | None
    threads: int
    is_import: bool = False
    # True if the two definitions differ only in the names that they use, so this may be a rename. It counts as one only
    # if neither definition runs on the other side's code.
    tentative: bool = False

    def apart(self) -> list[Match]:
        """Split a tentative match into a dropped case and a new case. Any other match is returned unchanged."""
        if not self.tentative:
            return [self]
        return [replace(self, head=None, tentative=False), replace(self, base=None, tentative=False)]

    @property
    def latest(self) -> Description:
        latest = self.head or self.base
        assert latest
        return latest

    @property
    def name(self) -> str:
        return with_threads(self.latest.name, self.threads)

    @property
    def renamed_from(self) -> str | None:
        renamed = self.base and self.base.name != self.latest.name
        return with_threads(self.base.name, self.threads) if self.base and renamed else None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.name, self.renamed_from) if name]

    @property
    def edited(self) -> bool:
        return bool(self.base and self.head and self.base.fingerprint != self.head.fingerprint)


def match_cases(catalogues: Sides[Catalogue], selection: Selection) -> list[Match]:
    """Match cases by name. The remaining cases may have been renamed, so match them by code and then by position."""
    cases = catalogues.map(lambda catalogue: catalogue.cases)
    unmatched = {case.name: case for case in cases.base}
    on_base = {case.name: unmatched.pop(case.name, None) for case in cases.head}
    for identity in (attrgetter("fingerprint"), _position):
        candidates = defaultdict(list)
        for case in filter(identity, unmatched.values()):
            candidates[identity(case)].append(case)
        for case in cases.head:
            if not on_base[case.name] and candidates[identity(case)]:
                on_base[case.name] = unmatched.pop(candidates[identity(case)].pop(0).name)

    alike = _alike(list(unmatched.values()), [case for case in cases.head if not on_base[case.name]], catalogues)
    on_base |= {name: unmatched.pop(case.name) for name, case in alike.items()}

    threads = selection.settings.threads
    matches = [
        Match(on_base[case.name], case, count, tentative=case.name in alike) for case in cases.head for count in threads
    ]
    matches += [Match(case, None, count) for case in unmatched.values() for count in threads]
    if not matches and selection.tested_packages is None:
        return []
    imports = [case for case in catalogues.head.import_cases if case in catalogues.base.import_cases]
    matches += [Match(case, case, 1, is_import=True) for case in imports]
    names = {name for match in matches for name in match.names}
    # With unit tests, a pattern may be meant for a case that is yet to be made.
    chosen = selection.names(names) if selection.tested_packages is None else selection.matching(names)
    return [match for match in matches if not chosen.isdisjoint(match.names)]


def _alike(dropped: list[Description], new: list[Description], catalogues: Sides[Catalogue]) -> dict[str, Description]:
    """Map each new case's name to a dropped case with the same outline, pairing the most similar names first."""
    files = catalogues.map(lambda catalogue: {case.address.origin for case in catalogue.cases} | {*catalogue.broken})
    kept = files.base & files.head

    def identity(case: Description) -> object:
        """A rename stays within its file, unless the file was renamed too."""
        return case.outline, case.device, case.address.origin if case.address.origin in kept else None

    candidates = defaultdict(list)
    for case in dropped:
        candidates[identity(case)].append(case)
    pairs = [(before, after) for after in new if after.outline for before in candidates[identity(after)]]
    pairs.sort(key=lambda pair: -SequenceMatcher(None, pair[0].name, pair[1].name).ratio())
    alike, taken = {}, set()
    for before, after in pairs:
        if after.name not in alike and before.name not in taken:
            alike[after.name] = before
            taken.add(before.name)
    return alike


def _position(case: Description) -> object:
    address = case.address
    return address.position and (address.origin, address.position, address.variant)
