"""Finds the functions that differ between two versions of a file, and their changed statements."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from bot.changes.change import Change, Evidence
from bot.changes.syntax import Function, Module, Statement, own_lines
from bot.model.report import ChangeKind
from bot.model.sides import Side, Sides
from bot.worker.protocol.reach import Mark, read_mark, statement_mark

Text = tuple[str, ...]

MAX_EXACT_DIFF = 200  # Statements. An exact diff of a longer function can take minutes if its statements repeat.


def removed_functions(files: Iterable[Sides[Module]]) -> Counter[Text]:
    """The functions that head removed. If one appears in another file, it has only moved."""
    return Counter(
        function.text for base, head in files for key, function in base.functions.items() if key not in head.functions
    )


def changed_functions(file: str, modules: Sides[Module], removed: Counter[Text]) -> Iterator[Change]:
    for key in dict.fromkeys([*modules.head.functions, *modules.base.functions]):
        old, new = versions = Sides(modules.base.functions.get(key), modules.head.functions.get(key))
        if old and new and old.text == new.text:
            continue
        triggers = versions.map(lambda function: _triggers(file, function))
        # Do not list a removed or moved function in the report, but still time the cases that run it. A moved function
        # sees another module's globals, so it may behave differently.
        if not new or (not old and removed[new.text]):
            yield Change(ChangeKind.FUNCTION, key[0], file, triggers=triggers, listed=False)
            continue
        entry = Evidence(Side.HEAD, frozenset({statement_mark(file, *new.entry)}), new.node.lineno, own_lines(new.node))
        statements = list(_changed_statements(old, new))
        evidence = tuple(
            Evidence(side, frozenset({statement_mark(file, *part.position)}), line, own_lines(part.node))
            for side, part, line in statements
        ) or (entry,)
        # If all the changed statements are in one inner function, report the change as `outer.inner`.
        owners = {part.owner for _, part, _ in statements}
        name = f"{key[0]}.{owners.pop()}".rstrip(".") if len(owners) == 1 else key[0]
        # A new function that only raises, or whose body is `pass` or `...`, just declares an interface. No benchmark is
        # expected to run it, so the report does not list it.
        declares = not old and all(part.raises or _is_placeholder(part.node) for part in new.statements)
        line = evidence[0].line if old else new.node.lineno
        yield Change(ChangeKind.FUNCTION, name, file, line, triggers, evidence, listed=not declares)


def _triggers(file: str, function: Function | None) -> frozenset[Mark]:
    """A compiler such as TorchScript reads a function's source in place of running it."""
    return frozenset({statement_mark(file, *function.entry), read_mark(file)} if function else ())


def _changed_statements(old: Function | None, new: Function) -> Iterator[tuple[Side, Statement, int]]:
    """Head's new and edited statements and base's deleted ones, each with its line in head's file.

    Those that lead to an error are left out, since no benchmark is expected to run them.
    """
    before, after = old.statements if old else [], new.statements
    matcher = SequenceMatcher(
        None, [part.text for part in before], [part.text for part in after], autojunk=len(after) > MAX_EXACT_DIFF
    )
    for edit, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if edit == "delete":
            line = after[min(new_start, len(after) - 1)].node.lineno if after else new.node.lineno
            parts = [(Side.BASE, part, line) for part in before[old_start:old_end]]
        else:
            parts = [(Side.HEAD, part, part.node.lineno) for part in after[new_start:new_end] if edit != "equal"]
        yield from ((side, part, line) for side, part, line in parts if not part.raises)


def _is_placeholder(node: ast.stmt) -> bool:
    return ast.unparse(node) in ("pass", "...")
