"""What a worker's `anatomy` study says of one side. Every figure is for one call of the case."""

from collections.abc import Sequence

from msgspec import Struct

Line = tuple[str, int]
Stack = tuple[Line, ...]  # The project's frames, innermost first.


class Tensor(Struct, frozen=True):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str

    @property
    def layout(self) -> str:
        dimensions = range(len(self.shape))
        if not self.strides or self._is_packed(dimensions):
            return "contiguous"
        if len(dimensions) in (4, 5) and self._is_packed([0, *dimensions[2:], 1]):
            return "channels_last"
        return f"strides {list(self.strides)}"

    def _is_packed(self, order: Sequence[int]) -> bool:
        step = 1
        for dimension in reversed(order):
            if self.shape[dimension] > 1 and self.strides[dimension] != step:
                return False
            step *= self.shape[dimension]
        return True

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}" + ("" if self.layout == "contiguous" else f" {self.layout}")


class Row(Struct, frozen=True):
    """An operator that the case itself called, with one set of inputs."""

    name: str
    inputs: tuple[Tensor | str, ...] = ()
    calls: float = 1
    seconds: float = 0
    self_seconds: float = 0
    flops: float = 0
    allocated: int = 0
    largest: int = 0  # Its largest allocation.
    inner: tuple[str, ...] = ()  # The operators that it calls, busiest first.
    waits: float = 0  # For a GPU.
    transfers: float = 0
    stacks: tuple[Stack, ...] = ()

    @property
    def key(self) -> tuple[str, tuple[Tensor | str, ...]]:
        return self.name, self.inputs

    @property
    def tensors(self) -> list[Tensor]:
        """Python's numbers arrive as tensors of no dimension, and are left out."""
        return [one for one in self.inputs if isinstance(one, Tensor) and one.shape]

    @property
    def arguments(self) -> list[str]:
        return [one for one in self.inputs if isinstance(one, str)]


class Function(Struct, frozen=True):
    file: str
    line: int
    name: str
    seconds: dict[str, float]  # Outside operators, by the library function that it called; "" for its own code.
    lines: tuple[int, ...] = ()  # Those that ran.


class Setback(Struct, frozen=True):
    reason: str
    stack: Stack = ()


class Profile(Struct, frozen=True):
    operators: tuple[Row, ...]
    outside: float = 0  # Seconds in no operator.
    functions: tuple[Function, ...] = ()
    nodes: int = 0  # Operations that autograd recorded.
    breaks: tuple[Setback, ...] = ()
    recompiles: tuple[Setback, ...] = ()

    @property
    def seconds(self) -> float:
        return self.outside + sum(row.seconds for row in self.operators)
