"""Finds the project's code that a call could run, by following references and names from the live objects.

A few calls do not show every branch: a later call, or other random inputs, may take another. This search errs towards
finding too much.
"""

import contextlib
import dis
import functools
import gc
import importlib.util
import logging
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from ...isolation.imports import is_suite, tree_root

MAX_OBJECTS = 500_000  # Visiting this many objects takes about a second.
MIN_FRAGMENT = 3  # Characters. A shorter string, such as "_", is part of nearly every name.
_REFLECTION = frozenset({"getattr", "globals", "vars", "eval", "exec", "__dict__", "methodcaller", "attrgetter"})
_DYNAMIC_IMPORTS = frozenset({"import_module", "__import__"})
_LAZY_IMPORT = "lazy_import"  # The type that stands for a `lazy import` until its first use, from Python 3.15.
_NUMBERS = (int, float, complex, bool, bytes, type(None))


class CallableCode:
    def __init__(self, roots: Iterable[object]) -> None:
        self.names: set[str] = set()  # Every identifier and string in the code and data that the search has visited.
        self.callables: set[str] = set()
        self.scopes: dict[int, dict[str, Any]] = {}  # The globals of the project's functions that were reached.
        self.complete = True  # False if there may be code that the search could not see.
        # The visited objects, by id. Keeping them alive stops Python from reusing their ids.
        self._seen: dict[int, object] = {}
        self._queue = list(roots)
        self._fragments: set[str] = set()  # Strings from which some function may build a name, as in f"{kind}_step".
        # The namespaces of modules and suite classes. We visit a member only if its name appears in `self.names`.
        self._namespaces: list[Mapping[str, Any]] = []
        while self._queue and len(self._seen) < MAX_OBJECTS:
            self._visit(self._queue.pop())
            if not self._queue:
                self._queue += (member for member in self._named_members() if id(member) not in self._seen)
        self.complete &= not self._queue

    def _named_members(self) -> Iterator[object]:
        for scope in self._namespaces:
            for name, member in list(scope.items()):
                if name in self.names or any(fragment in name for fragment in self._fragments):
                    yield member

    def _visit(self, item: Any) -> None:
        if id(item) in self._seen:
            return
        self._seen[id(item)] = item
        kind = type(item)  # Avoid isinstance. It reads `__class__`, which can make a lazy proxy load its target.
        if kind is str:
            self.names.add(item)
        elif kind is FunctionType:
            self._visit_function(item)
        elif kind is CodeType:
            self.names.update(item.co_names if _is_ours(item.co_filename) else ())
            self._queue += item.co_consts if _is_ours(item.co_filename) else ()
        elif issubclass(kind, ModuleType):
            self._visit_module(item)
        elif issubclass(kind, type):
            self._visit_class(item)
        elif kind.__name__ == _LAZY_IMPORT:
            # The module has not been imported yet, so we cannot see its code.
            top = repr(item).split("'")[1].partition(".")[0]
            self.complete &= bool(top) and not _is_our_package(top)
        elif kind not in _NUMBERS and not _leads_everywhere(item):
            if kind is BuiltinFunctionType:
                self.callables.add(item.__qualname__)
            self._queue += (kind, *gc.get_referents(item))

    def _visit_function(self, function: FunctionType) -> None:
        code, scope = function.__code__, function.__globals__
        self.callables.add(f"{function.__module__}.{function.__qualname__}")
        self._queue += (function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function))
        if not _is_ours(code.co_filename):
            return
        self.scopes[id(scope)] = scope
        names = {name for part in _with_nested(code) for name in part.co_names}
        used = [*(scope[name] for name in names if name in scope), *self._local_imports(code, scope.get("__package__"))]
        self._queue += (code, *used)
        self.complete &= names.isdisjoint(_DYNAMIC_IMPORTS)
        # The function may look up a name that it builds at run time, so visit everything that it could find that way.
        if not names.isdisjoint(_REFLECTION):
            texts = (text for part in _with_nested(code) for text in part.co_consts if type(text) is str)
            self._fragments.update(text for text in texts if text.isidentifier() and len(text) >= MIN_FRAGMENT)
            self._queue += (value for module in used if _is_our_module(module) for value in vars(module).values())
            self._queue += scope.values() if names & {"globals", "eval", "exec"} else ()

    def _local_imports(self, code: CodeType, package: str | None) -> Iterator[object]:
        """The project's modules that a function imports in its body."""
        for level, name, members in (found for part in _with_nested(code) for found in _imports(part)):
            with contextlib.suppress(ImportError):
                name = importlib.util.resolve_name("." * level + name, package)
            top = name.partition(".")[0]
            if _is_our_package(top):
                module = sys.modules.get(name)
                self.complete &= module is not None and vars(module).keys() >= set(members)
                yield from (module, sys.modules.get(top))

    def _visit_module(self, module: ModuleType) -> None:
        if _is_our_module(module):
            self._namespaces.append(scope := object.__getattribute__(module, "__dict__"))
            self._queue += (scope.get("__getattr__"), type(module))

    def _visit_class(self, kind: type) -> None:
        """Any method of the project's classes may be called. A suite's class often holds many unrelated cases."""
        self.callables.add(f"{kind.__module__}.{kind.__qualname__}")
        module = sys.modules.get(str(kind.__module__))
        if _is_our_module(module) or module is None:
            members = vars(kind)
            self.callables.update(members)
            if module and is_suite(vars(module).get("__file__") or ""):
                inherited = {name for base in kind.__mro__[1:] for name in vars(base)} - {"init", "__init__"}
                self._namespaces.append(members)
                self._queue += (value for name, value in members.items() if name in inherited or _is_special(name))
            else:
                self._queue += members.values()
        self._queue += (*kind.__bases__, type(kind))


def _is_special(name: str) -> bool:
    return name.startswith("__") and name != "__init__"


def _leads_everywhere(item: Any) -> bool:
    """Whether an object refers to the whole program, as a module's globals, a logger and pytest's objects do."""
    kind = type(item)
    is_globals = kind is dict and "__spec__" in item
    return is_globals or issubclass(kind, logging.Logger) or str(kind.__module__).startswith(("_pytest", "pluggy"))


def _is_ours(file: str) -> bool:
    """Whether code is the project's or the suite's. Generated code, such as `--stmt`, has a name like <stmt>."""
    return file.startswith(tree_root()) or is_suite(file) or (file.startswith("<") and not file.startswith("<frozen"))


def _is_our_module(module: object) -> bool:
    if not issubclass(type(module), ModuleType):
        return False
    scope = object.__getattribute__(module, "__dict__")
    return any(
        _is_ours(str(path)) for path in ([scope["__file__"]] if scope.get("__file__") else scope.get("__path__", ()))
    )


def _is_our_package(name: str) -> bool:
    return _is_our_module(sys.modules[name]) if name in sys.modules else _is_in_tree(name)


@functools.cache
def _is_in_tree(top_level_name: str) -> bool:
    spec = importlib.util.find_spec(top_level_name) if top_level_name else None
    return bool(spec and any(map(_is_ours, [spec.origin or "", *(spec.submodule_search_locations or ())])))


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _imports(code: CodeType) -> Iterator[tuple[int, str, tuple[str, ...]]]:
    """The level, the module and the members of each import statement. The level and members are loaded just before."""
    if dis.opmap["IMPORT_NAME"] in code.co_code[::2]:
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                yield level.argval, step.argval, members.argval or ()
