"""Finds the statements that differ among those which a file runs when it is imported."""

import ast
import builtins
from collections.abc import Iterator

from bot.changes.change import Change, Evidence
from bot.changes.readers import Readers
from bot.changes.syntax import FunctionNode, Module, Statement, names_bound, names_read, own_lines
from bot.model.report import ChangeKind
from bot.model.sides import Side, Sides
from bot.worker.protocol.reach import Mark, import_mark, read_mark

UNNAMED = "module-level code"


def changed_statements(file: str, modules: Sides[Module], readers: Readers) -> Iterator[Change]:
    old, new = _effective(modules.base, modules.head, readers), _effective(modules.head, modules.base, readers)
    if [statement.text for statement in old] == [statement.text for statement in new]:
        # Only new or removed names can differ here. The report need not list that, but the run must not end early as
        # if only documentation had changed. `Reaches` will notice if a new import loads another module.
        if [part.text for part in modules.base.statements] != [part.text for part in modules.head.statements]:
            yield Change(ChangeKind.MODULE, UNNAMED, file, listed=False)
        return
    yield (any_import := felt_by_importers(file))
    known = {statement.text for statement in old}
    named: dict[str, Statement] = {}
    for statement in new:  # Skip function definitions here, because `changed_functions` reports them.
        if statement.text not in known and not isinstance(statement.node, FunctionNode):
            named.setdefault(next(iter(names_bound(statement.node)), ""), statement)
    for name, statement in named.items():
        line, users = statement.node.lineno, readers.of(name) if name else None
        evidence = (Evidence(Side.HEAD, users or any_import.triggers.head, line, own_lines(statement.node)),)
        yield Change(ChangeKind.MODULE, statement.owner + name if name else UNNAMED, file, line, evidence=evidence)


def felt_by_importers(file: str) -> Change:
    marks = frozenset({import_mark(file), read_mark(file)})
    return Change(ChangeKind.MODULE, UNNAMED, file, triggers=Sides(marks, marks), listed=False)


def _effective(module: Module, other: Module, readers: Readers) -> list[Statement]:
    """The statements of `module`, without those that only define a name which unchanged code cannot use."""
    taken = {name for statement in other.statements for name in names_bound(statement.node)}
    taken |= {name for name, _ in other.functions} | set(vars(builtins))
    star_imports = "*" in taken

    def only_adds_a_name(statement: Statement) -> bool:
        names = names_bound(statement.node)
        if names == ["__all__"]:
            return True
        is_new = not any(name in taken or name == "*" or name.startswith("__") for name in names)
        return (
            is_new
            and not (statement.owner or star_imports)
            and _only_binds(statement.node)
            and readers.optional_names.isdisjoint(names)
        )

    return [statement for statement in module.statements if not only_adds_a_name(statement)]


def _only_binds(node: ast.stmt) -> bool:
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return not names_read(node) - set(vars(builtins)) and not any(type(part) is ast.Call for part in ast.walk(node))
    return isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and node.module != "__future__")


def changed_for_introspection(file: str, modules: Sides[Module], readers: Readers) -> Iterator[Change]:
    """Docstrings and the order of functions are no change, except to a case that runs code which looks at them."""
    base, head = modules
    moved = [key for key in base.functions if key in head.functions] != [
        key for key in head.functions if key in base.functions
    ]
    names = ["vars", "globals", "__dict__"] * moved + ["__doc__", "getdoc"] * (base.docstrings() != head.docstrings())
    if names and (marks := readers.of(*names)) != frozenset():
        triggers = Sides(frozenset[Mark](), marks or frozenset({import_mark(file)}))
        yield Change(ChangeKind.MODULE, UNNAMED, file, triggers=triggers, listed=False)
