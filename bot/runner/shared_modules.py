"""The third-party modules that parents import once, so that workers need not."""

import sys
from collections import Counter
from collections.abc import Sequence

from bot.worker.protocol.messages import Imports


class SharedModules:
    def __init__(self) -> None:
        self._wanted: dict[str, None] = {}  # An ordered set.
        self._refused: set[str] = set()
        self.reserved: set[str] = set()  # The top-level names of which a side has its own version.

    def add(self, imports: Sequence[Imports]) -> None:
        """Add the standard modules that any of these workers needed, and the other modules that all of them needed.

        A library that only one side imports stays out, because importing it may change how fast the calls are.
        """
        self.reserved = self.reserved.union(*(imported.reserved for imported in imports))
        uses = Counter(name for imported in imports for name in imported.shareable)
        common = (name for name in uses if uses[name] == len(imports) or _package(name) in sys.stdlib_module_names)
        # Replace the collections instead of changing them, since another lane may be reading them.
        self._wanted = self._wanted | dict.fromkeys(name for name in common if _package(name) not in self.reserved)

    def missing_from(self, loaded: frozenset[str]) -> list[str]:
        return [name for name in self._wanted if name not in loaded and name not in self._refused]

    def refuse(self, modules: Sequence[str]) -> None:
        self._refused.update(modules)

    def refuse_package(self, modules: Sequence[str]) -> None:
        """Refuse the first module, and the others from its package, which are likely to import it."""
        self.refuse([name for name in modules if _package(name) == _package(modules[0])])


def _package(module: str) -> str:
    return module.partition(".")[0]
