"""A real repository and real commands, with comparisons that are worked out instead of timed.

Each commit's times.json gives each case as [microseconds, size, identity]. The code takes `microseconds` for each
unit of the definition's `size`; a case that keeps its `identity` and `size` under a new name has been renamed.
An entry `CASE/CONDITION` gives the microseconds under a further condition, and `import lib` those of the import.
"""

import hashlib
import json
import math
import random
import sys

import pytest
from msgspec.structs import replace

from bot.cli import main
from bot.conditions import once
from bot.conditions.decide import deciding
from bot.errors import UserError
from bot.model.report import Case, Condition, Edit, Environment, Measurement, Method, Report, Revision, Verdict
from bot.model.settings import Settings, override
from bot.model.sides import Sides
from bot.suite.selection import Selection
from tests.projects import Project, Run

IMPORT = "import lib"


class Machine:
    def __init__(self):
        self.environment = Environment("Some CPU", "Linux", "3.12.1", "2.13.0", "glibc, steady")
        self.slowness = 1.0  # Of all times alike, so pairing cancels it.
        self.noise = 0.0  # Of a ratio.
        self.flukes = {}  # By the number of the comparison, a factor that its ratios are wrong by.
        self.unbuildable = set()  # Commits that built once, and no longer do.
        self.times_imports = True
        self.rng = random.Random(0)
        self.requests = []

    def compare(self, request, progress=None):
        self.requests.append(request)
        repository = request.repository
        revisions = repository.revisions(request.base, request.head)
        base, head = (json.loads(repository.ask("show", f"{side.commit}:times.json")) for side in revisions)
        if any(side.commit in self.unbuildable for side in revisions):
            raise UserError("The build failed.")
        settings = request.settings or override(Settings(), request.overrides)
        twins = {name: name if name in base else _lookalike(head[name], base, head) for name in _cases(head)}
        chosen = Selection(settings, request.patterns).names({*_cases(base), *_cases(head)})
        chosen -= set() if self.times_imports else {IMPORT}
        cases = [
            self._case(name, twin, base.get(twin), head[name], settings.threshold)
            for name, twin in twins.items()
            if {name, twin} & chosen
        ]
        cases = [self._with_conditions(case, base, head, settings.threshold) for case in cases]
        cases += [Case(name, Verdict.REMOVED, dropped=True) for name in chosen - {*head, *twins.values()}]
        sides = (Revision(side.commit, environment=self.environment) for side in revisions)
        return Report(1, *sides, tuple(cases), Method(settings.threshold))

    def _case(self, name, twin, old, new, threshold):
        if new[0] == "unbuildable":
            raise UserError("The build failed.")
        facts = {"fingerprint": hashlib.sha256(repr(new[1:]).encode()).hexdigest()}
        if twin and twin != name:
            facts["renamed_from"] = twin
        if new[0] is None:
            return Case(name, Verdict.FAILED, cause="ImportError", same_on_base=bool(old and not old[0]), **facts)
        seconds = new[0] * self.slowness / 1e6
        if not old or not old[0]:
            return Case(name, Verdict.ADDED, head_seconds=seconds * new[1], **facts)
        ratio = new[0] / old[0] * math.exp(self.rng.gauss(0, self.noise)) * self.flukes.get(len(self.requests), 1)
        verdict = _verdict(ratio, threshold)
        if old[1] != new[1]:
            facts["edit"] = Edit(Verdict.REGRESSION, new[1] / old[1], head_seconds=seconds * new[1])
        seconds *= old[1]
        return Case(name, verdict, ratio, (ratio / 1.01, ratio * 1.01), 0.001, 12, seconds / ratio, seconds, **facts)

    def _with_conditions(self, case, base, head, threshold):
        if case.name == IMPORT:
            return self._import(replace(case, origin="import"), threshold)
        if not case.ratio:
            return case
        steady = _measurement(Condition.STEADY, Sides(case.base_seconds, case.head_seconds), threshold)
        further = []
        for condition in Condition:
            if (key := f"{case.name}/{condition}") in base:
                seconds = Sides(base[key][0] / 1e6, head[key][0] / 1e6)
                slower = seconds.head > seconds.base and once.may_have_changed(seconds)
                if slower if condition is Condition.FIRST_CALL else seconds.head != seconds.base:
                    further.append(_measurement(condition, seconds, max(threshold, 0.1)))
        return _decided(case, deciding(steady, further), (steady, *further)) if further else case

    def _import(self, case, threshold):
        if not case.ratio:
            return case
        seconds = Sides(case.base_seconds, case.head_seconds)
        if once.may_have_changed(seconds):
            result = once.within_limits(_measurement(Condition.IMPORT, seconds, once.threshold(seconds, threshold)))
        else:
            look = Sides(seconds.base, seconds.base * self.rng.uniform(0.7, 1.4))
            result = _measurement(Condition.IMPORT, look, once.MIN_SHARE)
            result = replace(result, verdict=Verdict.UNCHANGED, interval=None, pairs=1)
        return _decided(case, result, (result,))


def _cases(times):
    return [name for name in times if not name.endswith(tuple(f"/{condition}" for condition in Condition))]


def _verdict(ratio, threshold):
    changed = Verdict.REGRESSION if ratio > 1 else Verdict.SPEEDUP
    return changed if abs(math.log(ratio)) >= math.log1p(threshold) else Verdict.UNCHANGED


def _measurement(condition, seconds, threshold):
    ratio, cores = seconds.head / seconds.base, 4 if condition is Condition.ALL_CORES else 1
    interval = ratio / 1.01, ratio * 1.01
    return Measurement(condition, _verdict(ratio, threshold), threshold, ratio, interval, 12, *seconds, cores)


def _decided(case, measurement, conditions):
    fields = "condition", "verdict", "ratio", "interval", "pairs", "base_seconds", "head_seconds"
    return replace(case, conditions=conditions, **{field: getattr(measurement, field) for field in fields})


def _lookalike(case, base, head):
    return next((name for name, old in base.items() if name not in head and old[1:] == case[1:]), None)


class InProcessProject(Project):
    """Runs `bot` in this process."""

    def __init__(self, path, machine, monkeypatch, capsys):
        super().__init__(path)
        self.machine, self._monkeypatch, self._capsys = machine, monkeypatch, capsys

    def merge(self, subject=None, **cases):
        """Commit these cases, each a time or a whole [microseconds, size, identity]."""
        times = {name: case if isinstance(case, list) else [case, 1, name] for name, case in cases.items()}
        self.write({"times.json": json.dumps(times)})
        self.git("add", "times.json")
        self.git("commit", "--allow-empty", "-m", subject or "change")
        return self.git("rev-parse", "HEAD")

    def record(self, subject=None, **cases):
        self.merge(subject, **cases)
        return self.bot("baseline", "refresh", "--json", "../out.json")

    def show(self, *arguments):
        return self.bot("baseline", "show", *arguments, "--json", "../out.json")

    def files(self):
        return {path.name: path.read_bytes() for path in sorted((self.path / "baselines").glob("*"))}

    def clone(self, name, url, *flags):
        clone = InProcessProject(self.path.with_name(name), self.machine, self._monkeypatch, self._capsys)
        clone.git("remote", "add", "origin", url)
        clone.git("fetch", *flags, "origin", *(["main"] if flags else []))
        clone.git("checkout", "main")
        return clone

    def bot(self, *arguments):
        out = self.path.with_name("out.json")
        out.unlink(missing_ok=True)
        self._monkeypatch.chdir(self.path)
        self._monkeypatch.setattr(sys, "argv", ["bot", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        stdout, stderr = self._capsys.readouterr()
        assert "Traceback" not in stderr, stderr
        return Run(stop.value.code or 0, stdout, stderr, json.loads(out.read_bytes()) if out.exists() else None)
