"""Matches base's cases with head's: the same, edited, renamed, dropped or new."""

from collections import defaultdict
from dataclasses import dataclass
from operator import itemgetter

from bot.suite.selection import Selection, with_threads
from bot.worker.protocol import Description


@dataclass(frozen=True, eq=False)
class Match:
    """One row of the report, with each side's definition of it."""

    base: Description | None
    head: Description | None
    threads: int

    @property
    def latest(self) -> Description:
        latest = self.head or self.base
        assert latest
        return latest

    @property
    def name(self) -> str:
        return with_threads(self.latest["name"], self.threads)

    @property
    def renamed_from(self) -> str | None:
        renamed = self.base and self.base["name"] != self.latest["name"]
        return with_threads(self.base["name"], self.threads) if self.base and renamed else None

    @property
    def edited(self) -> bool:
        return bool(self.base and self.head and self.base["fingerprint"] != self.head["fingerprint"])


def match(base: list[Description], head: list[Description], selection: Selection) -> list[Match]:
    unmatched = {case["name"]: case for case in base}
    twins = {case["name"]: unmatched.pop(case["name"], None) for case in head}
    for look in (itemgetter("fingerprint"), _place):
        lookalikes = defaultdict(list)
        for case in filter(look, unmatched.values()):
            lookalikes[look(case)].append(case)
        for case in head:
            if not twins[case["name"]] and lookalikes[look(case)]:
                twins[case["name"]] = unmatched.pop(lookalikes[look(case)].pop(0)["name"])

    couples: list[tuple[Description | None, Description | None]] = [(twins[case["name"]], case) for case in head]
    couples += [(case, None) for case in unmatched.values()]
    matches = [Match(*couple, threads) for couple in couples for threads in selection.settings.threads]
    if not matches:
        return []
    chosen = selection.names({name for one in matches for name in (one.name, one.renamed_from) if name})
    return [one for one in matches if one.name in chosen or one.renamed_from in chosen]


def _place(case: Description) -> object:
    address = case["address"]
    return address["place"] and (address["suite"], address["file"], address["place"], address["variant"])
