"""Base and head, and a value for each."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum


class Side(Enum):
    BASE = "base"
    HEAD = "head"

    @property
    def other(self) -> Side:
        return Side.HEAD if self is Side.BASE else Side.BASE


@dataclass(frozen=True)
class Sides[T]:
    """One value for base and one for head. It unpacks in that order."""

    base: T
    head: T

    @staticmethod
    def of[U](make: Callable[[Side], U]) -> Sides[U]:
        return Sides(make(Side.BASE), make(Side.HEAD))

    @staticmethod
    def in_parallel[U](make: Callable[[Side], U]) -> Sides[U]:
        with ThreadPoolExecutor() as executor:
            return Sides(*executor.map(make, Side))

    def map[U](self, convert: Callable[[T], U]) -> Sides[U]:
        return Sides(convert(self.base), convert(self.head))

    def __getitem__(self, side: Side) -> T:
        return self.base if side is Side.BASE else self.head

    def __iter__(self) -> Iterator[T]:
        return iter((self.base, self.head))
