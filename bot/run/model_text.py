"""What `bot run --model` prints: the layout of Caffe2's speed_benchmark, and the lines that FAI-PEP reads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from bot.render.escape import plain
from bot.render.wording import count
from bot.run.text import details, observation
from bot.run.timing import Result


class Operator(msgspec.Struct, frozen=True):
    type: str
    shapes: list[list[int]]
    arguments: dict[str, str]
    time: float  # In nanoseconds.
    flops: int
    read: int  # This and the rest are in bytes.
    written: int
    parameters: int

    @property
    def shapes_text(self) -> str:
        return _listed([_listed(shape) for shape in self.shapes])

    @property
    def arguments_text(self) -> str:
        return _listed([f"{{{name}: {value}}}" for name, value in self.arguments.items()])


_TABLES = (
    ("Time", "time", 1e6, "ms"),
    ("FLOP", "flops", 1e9, "GFLOP"),
    ("Feature Memory Read", "read", 1e6, "MB"),
    ("Feature Memory Written", "written", 1e6, "MB"),
    ("Parameter Memory", "parameters", 1e6, "MB"),
)


def summary(result: Result, observed: bool) -> Iterator[str]:
    if observed:
        yield from (observation("NET", "latency", "us", value=f"{time / 1e3:.3f}") for time in result.batches)
    time = result.time
    yield f"Main run finished. Milliseconds per iter: {time / 1e6:.6g}. Iters per second: {1e9 / time:.6g}"
    yield from details(result)


def each_operator(operators: Sequence[Operator]) -> Iterator[str]:
    for index, one in enumerate(operators):
        costs = [f"({one.flops / 1e9:.6g} GFLOP, {one.flops / max(one.time, 1):.4g} GFLOPS)"] if one.flops else []
        costs += [f"({size / 1e6:.6g} MB)" for size in (one.written, one.parameters) if size]
        yield plain(
            " ".join([f"Operator #{index} ({_id(index, one)}, {one.type}) {one.time / 1e6:.6g} ms/iter", *costs])
        )
        yield plain(f"    shapes {one.shapes} arguments {', '.join(map('='.join, one.arguments.items())) or 'none'}")
    for title, field, scale, unit in _TABLES:
        amounts = defaultdict(list)
        for one in operators:
            amounts[one.type].append(getattr(one, field) / scale)
        total = sum(map(sum, amounts.values()))
        yield f"{title} per operator type:"
        for kind, values in sorted(amounts.items(), key=lambda item: -sum(item[1])):
            share = sum(values) / total if total else 0
            yield plain(f"{sum(values):15.6g} {unit}. {share:8.2%}. {kind} ({count(len(values), 'op')})")
        yield f"{total:15.6g} {unit} in Total"


def observed_operators(operators: Sequence[Operator]) -> Iterator[str]:
    for index, one in enumerate(operators):
        subject = _id(index, one)
        yield observation(subject, "latency", "us", value=f"{one.time / 1e3:.3f}")
        yield observation(subject, "flops", "flops", value=str(one.flops))
        yield observation(subject, "tensor_shapes", "", info_string=one.shapes_text)
        yield observation(subject, "op_args", "", info_string=one.arguments_text)


def _id(index: int, operator: Operator) -> str:
    return f"ID_{index}_{operator.type}"


def _listed(items: Sequence[object]) -> str:
    """Caffe2's spelling of a list, with a comma after every item."""
    return "[" + "".join(f"{item}, " for item in items) + "]"
