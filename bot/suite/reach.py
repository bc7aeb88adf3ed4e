"""Finds the cases that cannot feel a change, and the changes that no timed case ran."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence

from bot.changes.change import Change, Evidence
from bot.conditions.tracing import Tracer
from bot.measure.prober import Prober
from bot.measure.task import Target, Task
from bot.model.report import ChangedCode, ChangedStatement, ChangeKind
from bot.model.sides import Side, Sides
from bot.worker.protocol.reach import Mark, Reach, TakeReach, import_mark, read_mark

# A case that runs changed code may cache the result. A later case in the same worker could then use that result and
# look untouched. So the later cases are checked again in fresh workers, up to this many passes in all. Any case that is
# still in doubt after that is timed.
MAX_PASSES = 3

BySide = Mapping[Side, Reach]  # A side on which the case failed is missing.


class Reaches:
    def __init__(self, changes: Sequence[Change]) -> None:
        self._changes = changes
        self._marks = Sides.of(lambda side: _union(change.marks(side) for change in changes))
        self._triggers = Sides.of(lambda side: _union(change.triggers[side] for change in changes))
        # The marks that each case ran, keyed by (side, target, number of threads).
        self._ran: dict[tuple[Side, Target, int], frozenset[Mark]] = {}

    def affect_every_case(self, imported: Collection[str]) -> bool:
        """Whether no case can be skipped, given the project's files that the suite imports."""
        at_import = any(not triggers.isdisjoint(map(import_mark, imported)) for triggers in self._triggers)
        return at_import or any(change.affects_all for change in self._changes)

    def untouched(self, tracer: Tracer, tasks: Sequence[Task]) -> set[Task]:
        """The tasks that run nothing that changed. A task that fails, or leaves any doubt, is not among them."""
        proven: set[Task] = set()
        for _ in range(MAX_PASSES):
            reaches = self._observe(tracer, tasks)
            if not tasks or len({reach.modules_at_import for reach in reaches[tasks[0]].values()}) > 1:
                break
            alike = len(list(itertools.takewhile(self._left_the_same, reaches.values())))
            proven.update(task for task in tasks[:alike] if self._cannot_change(reaches[task]))
            tasks = [task for task in tasks[alike + 1 :] if self._cannot_change(reaches[task])]
        return proven

    def import_is_untouched(self, tracer: Tracer, task: Task) -> bool:
        """Whether an import runs no changed code and loads the same modules. Unlike a timing, that has no noise."""
        return self._left_the_same(self._observe(tracer, [task])[task])

    def add(self, task: Task, ran: Mapping[Side, Collection[Mark]]) -> None:
        """Take over the marks that a task is already known to run."""
        self._ran |= {_key(task, side): frozenset(marks) for side, marks in ran.items()}

    def changed_code(
        self, tracer: Tracer, timed: Mapping[str, Task], built: frozenset[Mark]
    ) -> dict[Change, ChangedCode]:
        """Say which of the `timed` cases, keyed by name, ran each change. The marks in `built` count as run."""
        changes = [change for change in self._changes if change.listed]
        unseen = [task for task in timed.values() if _key(task, Side.HEAD) not in self._ran]
        by_function = any(change.kind is ChangeKind.FUNCTION for change in changes)
        # For a changed function, we list the cases that run it, so observe every case. Other changes count for all
        # cases at once, so try one case first, and observe the rest only if some part has still not run.
        for tasks in [unseen] if by_function else [unseen[:1], unseen[1:]]:
            if by_function or any(self._missing(changes, timed.values(), built)):
                self._observe(tracer, tasks)
        found = {}
        for change, missing in zip(changes, self._missing(changes, timed.values(), built), strict=True):
            if change.kind is ChangeKind.FUNCTION:
                cases = tuple(name for name, task in timed.items() if self._enters(task, change))
            else:
                cases = () if missing else tuple(timed)
            line = missing[0].line if missing and cases else change.line
            # With no suite, module-level code is measured by the import's own row.
            reached = bool(cases or change.kind is ChangeKind.MODULE)
            statements = tuple(
                ChangedStatement(part.lines[0], part.lines[-1], reached and part not in missing, part.side is Side.BASE)
                for part in change.evidence
                if part.lines
            )
            found[change] = ChangedCode(
                change.name, change.file, line, reached and not missing, cases, change.kind, statements=statements
            )
        return found

    def _missing(
        self, changes: Iterable[Change], tasks: Collection[Task], built: frozenset[Mark]
    ) -> list[list[Evidence]]:
        """For each change, the parts that none of the tasks ran."""
        ran = Sides.of(lambda side: built | _union(self._marks_run(task, side) for task in tasks))
        return [[part for part in change.evidence if part.marks.isdisjoint(ran[part.side])] for change in changes]

    def _enters(self, task: Task, function: Change) -> bool:
        return any((self._marks_run(task, side) & function.marks(side)) - {read_mark(function.file)} for side in Side)

    def _marks_run(self, task: Task, side: Side) -> frozenset[Mark]:
        return self._ran.get(_key(task, side), frozenset()) if side in task.targets else frozenset()

    def _observe(self, tracer: Tracer, tasks: Sequence[Task]) -> Mapping[Task, BySide]:
        def take(prober: Prober, task: Task, side: Side) -> Reach:
            reach = prober.run(TakeReach(self._marks[side]), task, side)
            self._ran[_key(task, side)] = frozenset(reach.ran)
            return reach

        reaches = tracer.on_each_side(tasks, take, audit=True)
        for tree in {target.tree for task in tasks for target in task.targets.values()}:
            tree.remove_written_files()
        return reaches

    def _left_the_same(self, reaches: BySide) -> bool:
        """Whether the case ran no changed code, and so left the same behind in both sides' workers."""
        ran = (self._triggers[side].intersection(reach.ran) for side, reach in reaches.items())
        return len(reaches) == len(Side) and not any(ran) and reaches[Side.BASE].modules == reaches[Side.HEAD].modules

    def _cannot_change(self, reaches: BySide) -> bool:
        doubts = (
            reach.opaque or self._triggers[side].intersection(reach.ran + reach.reachable)
            for side, reach in reaches.items()
        )
        same_callables = len(reaches) == len(Side) and reaches[Side.BASE].callables == reaches[Side.HEAD].callables
        return same_callables and not any(doubts)


def _union(sets: Iterable[frozenset[Mark]]) -> frozenset[Mark]:
    return frozenset(itertools.chain.from_iterable(sets))


def _key(task: Task, side: Side) -> tuple[Side, Target, int]:
    return side, task.targets[side], task.threads
