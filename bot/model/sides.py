"""Base and head, and a value for each."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum
from typing import Generic, TypeVar

T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")


class Side(Enum):
    BASE = "base"
    HEAD = "head"

    @property
    def other(self) -> "Side":
        return Side.HEAD if self is Side.BASE else Side.BASE


@dataclass(frozen=True)
class Sides(Generic[T_co]):
    """One value for base and one for head. It unpacks in that order."""

    base: T_co
    head: T_co

    @staticmethod
    def of(make: Callable[[Side], U]) -> "Sides[U]":
        return Sides(make(Side.BASE), make(Side.HEAD))

    @staticmethod
    def in_parallel(make: Callable[[Side], U]) -> "Sides[U]":
        with ThreadPoolExecutor() as executor:
            return Sides(*executor.map(make, Side))

    def map(self, convert: Callable[[T_co], U]) -> "Sides[U]":
        return Sides(convert(self.base), convert(self.head))

    def __getitem__(self, side: Side) -> T_co:
        return self.base if side is Side.BASE else self.head

    def __iter__(self) -> Iterator[T_co]:
        return iter((self.base, self.head))
