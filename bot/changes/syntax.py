"""Reads a Python file into functions and statements, in a form that ignores comments, docstrings and layout."""

import ast
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
Position = tuple[int, int]  # A statement's line and column.
UNPARSABLE = (SyntaxError, ValueError, RecursionError)

_BLOCK_FIELDS = ("body", "orelse", "finalbody", "handlers", "cases")
# These decorators only wrap a function. Any other may do work during the import, such as filling a registry.
_PLAIN_DECORATORS = frozenset(
    {"property", "setter", "getter", "deleter", "cached_property", "staticmethod", "classmethod", "abstractmethod"}
    | {"overload", "override", "final", "cache", "lru_cache", "contextmanager", "no_grad", "inference_mode"}
)


@dataclass(frozen=True)
class Statement:
    node: ast.stmt
    text: str  # The statement's nesting and syntax, without the statements inside it.
    raises: bool = False  # The statement is in a block that ends with `raise`.
    # The classes or inner functions that enclose the statement, each followed by a dot, as in "Outer.Inner.".
    owner: str = ""

    @property
    def position(self) -> Position:
        return self.node.lineno, self.node.col_offset


class Function(NamedTuple):
    node: FunctionNode
    header: str  # The function's nesting, signature and decorators.
    statements: list[Statement]  # Includes the statements of its inner functions.

    @property
    def entry(self) -> Position:
        """The statement that runs in every call."""
        return self.statements[0].position if self.statements else (self.node.lineno, self.node.col_offset)

    @property
    def text(self) -> tuple[str, ...]:
        return self.header, *(statement.text for statement in self.statements)


class Module:
    def __init__(self, source: bytes) -> None:
        """Raises one of UNPARSABLE if the source cannot be parsed."""
        # The key is (qualified name, number of earlier functions with that name). The number tells apart functions that
        # share a name, such as a property's getter and setter.
        self.functions: dict[tuple[str, int], Function] = {}
        self.statements: list[Statement] = []  # The statements that run when the module is imported.
        self._repeats = Counter[str]()
        # Hide warnings about the project's code, such as invalid escapes in strings.
        with warnings.catch_warnings(action="ignore"):
            self._tree = ast.parse(source)
        self._read(self._tree.body, "", "")
        # A `def` matters as a statement only if it runs other code, or if its place decides what its name refers to.
        others = (part for part in self.statements if not isinstance(part.node, FunctionNode))
        rebound = {part.owner + name for part in others for name in names_bound(part.node)}
        self.statements = [
            part
            for part in self.statements
            if not isinstance(part.node, FunctionNode)
            or _works_at_import(part.node)
            or part.owner + part.node.name in rebound
        ]

    def docstrings(self) -> list[str]:
        owners = (node for node in ast.walk(self._tree) if isinstance(node, FunctionNode | ast.ClassDef))
        return sorted(f"{node.name} {text}" for node in owners if (text := ast.get_docstring(node)))

    def _read(self, block: Sequence[ast.stmt], nesting: str, owner: str) -> None:
        for node in _without_docstrings(block):
            text = nesting + _own_syntax(node)
            if isinstance(node, FunctionNode):
                name = owner + node.name
                self.functions[name, self._repeats[name]] = Function(node, text, list(_statements(node.body)))
                self._repeats[name] += 1
                self.statements.append(Statement(node, text, owner=owner))
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self.statements += (Statement(part, nesting + ast.dump(part), owner=owner) for part in _split(node))
            else:
                self.statements.append(Statement(node, text, owner=owner))
                if isinstance(node, ast.ClassDef):
                    self._read(node.body, f"{nesting}class {node.name} ", f"{owner}{node.name}.")
                else:
                    for label, inner in _blocks(node):
                        self._read(inner, f"{text} {label} ", owner)


def own_lines(node: ast.stmt) -> range:
    """The statement's lines, without those of the statements inside it."""
    inner = [block[0].lineno for _, block in _blocks(node) if block]
    last = max(node.lineno, min(inner) - 1) if inner else node.end_lineno or node.lineno
    return range(node.lineno, last + 1)


def names_bound(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        return [(alias.asname or alias.name).partition(".")[0] for alias in node.names]
    if isinstance(node, FunctionNode | ast.ClassDef):
        return [node.name]
    return [part.id for part in _own_nodes(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]


def names_read(node: ast.stmt) -> set[str]:
    """The variables and attributes that the statement itself reads."""
    parts = (part for part in _own_nodes(node) if isinstance(part, ast.Name | ast.Attribute))
    # Ignore a bare `__doc__`. It is the module's own docstring, which scripts read to print --help.
    parts = (part for part in parts if getattr(part, "id", "") != "__doc__")
    return {part.id if isinstance(part, ast.Name) else part.attr for part in parts if isinstance(part.ctx, ast.Load)}


def _statements(
    block: Sequence[ast.stmt], nesting: str = "", owner: str = "", raises: bool = False
) -> Iterator[Statement]:
    # A block that ends with `raise` counts as an error path only if it cannot return or yield before that.
    raises |= bool(block) and isinstance(block[-1], ast.Raise) and not any(map(_has_return, block))
    for node in _without_docstrings(block):
        yield Statement(node, nesting + _own_syntax(node), raises, owner)
        inner_owner = f"{owner}{node.name}." if isinstance(node, FunctionNode | ast.ClassDef) else owner
        for label, inner in _blocks(node):
            yield from _statements(inner, f"{nesting}{label} ", inner_owner, raises)


def _has_return(node: ast.stmt) -> bool:
    return any(isinstance(part, ast.Return | ast.Yield) for part in ast.walk(node))


def _blocks(node: ast.stmt) -> Iterator[tuple[str, list[ast.stmt]]]:
    yield from ((field, getattr(node, field)) for field in ("body", "orelse", "finalbody") if hasattr(node, field))
    yield from ((f"except{index}", handler.body) for index, handler in enumerate(getattr(node, "handlers", ())))
    yield from ((f"case{index}", case.body) for index, case in enumerate(getattr(node, "cases", ())))


def _own_fields(node: ast.AST) -> Iterator[object]:
    """The values of a statement's fields, and those of its `except` and `case` clauses, without their blocks."""
    for field, value in ast.iter_fields(node):
        if field in ("handlers", "cases"):
            yield from (part for clause in value for part in _own_fields(clause))
        elif field not in _BLOCK_FIELDS:
            yield field
            yield from value if isinstance(value, list) else [value]


def _own_syntax(node: ast.stmt) -> str:
    parts = (ast.dump(value) if isinstance(value, ast.AST) else repr(value) for value in _own_fields(node))
    return f"{type(node).__name__}({', '.join(parts)})"


def _own_nodes(node: ast.stmt) -> Iterator[ast.AST]:
    return (part for value in _own_fields(node) if isinstance(value, ast.AST) for part in ast.walk(value))


def _without_docstrings(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for node in block:
        if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and type(node.value.value) is str):
            yield node


def _split(node: ast.Import | ast.ImportFrom) -> Iterator[ast.stmt]:
    """One import statement for each name, so that adding a name leaves the others unchanged."""
    for alias in node.names:
        part = ast.Import([alias]) if isinstance(node, ast.Import) else ast.ImportFrom(node.module, [alias], node.level)
        yield ast.copy_location(part, node)


def _works_at_import(node: FunctionNode) -> bool:
    """Whether defining the function runs other code: a decorator, or a call in a default value."""
    decorators = (ast.unparse(part).partition("(")[0].rpartition(".")[2] for part in node.decorator_list)
    return not _PLAIN_DECORATORS.issuperset(decorators) or any(type(part) is ast.Call for part in ast.walk(node.args))
