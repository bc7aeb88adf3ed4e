"""Turns configs and a benchmark class into the worker's entries."""

import ast
import copy
import functools
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any

import torch

from ..entry import Entry, Subject, case_name, register
from ..fingerprint import callee, digest, syntax
from ..protocol import Address, Description
from .base import TorchBenchmarkBase
from .configs import Config

Benchmark = type[TorchBenchmarkBase]
Operator = Mapping[str, Any]


def generate_pt_test(configs: Iterable[Config], pt_bench_op: Benchmark) -> None:
    _generate([{}], configs, pt_bench_op, backward=False)


def generate_pt_gradient_test(configs: Iterable[Config], pt_bench_op: Benchmark) -> None:
    _generate([{}], configs, pt_bench_op, backward=True)


def generate_pt_tests_from_op_list(
    ops_list: Iterable[Operator], configs: Iterable[Config], pt_bench_op: Benchmark
) -> None:
    _generate(ops_list, configs, pt_bench_op, backward=False)


def generate_pt_gradient_tests_from_op_list(
    ops_list: Iterable[Operator], configs: Iterable[Config], pt_bench_op: Benchmark
) -> None:
    _generate(ops_list, configs, pt_bench_op, backward=True)


def _generate(operators: Iterable[Operator], configs: Iterable[Config], benchmark: Benchmark, backward: bool) -> None:
    rows = [{key: value for item in config for key, value in item.items()} for config in configs]
    if any("tags" not in row for row in rows):
        raise ValueError(f"a config of {benchmark.__name__} has no tags")
    register([OperatorEntry(benchmark, operator, row, backward) for operator in operators for row in rows])


class OperatorEntry(Entry):
    """For a gradient test, variant 0 differentiates every `auto_set` input, and variant n only the nth."""

    def __init__(self, benchmark: Benchmark, operator: Operator, row: Mapping[str, Any], backward: bool) -> None:
        self._benchmark, self._backward = benchmark, backward
        self._name: str | None = operator.get("op_name")
        self._function = {"op_func": operator["op_func"]} if operator else {}
        self.arguments = {key: value for key, value in row.items() if key != "tags"}
        self.tags = [row["tags"]]
        self.family = self._name or benchmark.__name__
        self.label = f"{benchmark.__name__} {self._name} {row['tags']} {backward}"

    def fingerprint(self, variant: int = 0) -> str:
        return digest(self._benchmark, self._function, self.arguments, self._backward, variant)

    def describe(self, address: Address) -> Description:
        name, certain = _name_in_source(self._benchmark, self._backward)  # type: ignore[arg-type]
        return {**self._description(address, name or self.family), "final": certain}

    def resolve(self, address: Address) -> list[Description]:
        instance = self._build(0)
        family = instance.module_name()
        if not (self._backward and instance.auto_set_calls):
            return [self._description(address, family)]
        return [
            self._description({**address, "variant": variant}, family, f"bwd{variant or 'all'}")
            for variant in range(instance.auto_set_calls + 1)
        ]

    def _description(self, address: Address, family: str, *suffixes: str) -> Description:
        return {
            **super().describe(address),
            "name": case_name(family, self.parameters, *suffixes, *["BACKWARD"] * self._backward),
            "family": family,
            "fingerprint": self.fingerprint(address["variant"]),
        }

    def _build(self, variant: int) -> TorchBenchmarkBase:
        instance = self._benchmark()
        instance.user_given_name = self._name
        instance.gradient_for = variant if self._backward else None
        instance.init(**copy.deepcopy(dict(self.arguments)), **self._function)
        return instance

    def run(self, variant: int, hold: Callable[[Subject], None]) -> None:
        instance = self._build(variant)
        call = functools.partial(instance.forward, *instance.inputs.values())
        if self._backward:
            call = functools.partial(call().mean().backward, retain_graph=True)
        else:
            for parameter in instance.parameters():
                if not torch.nn.parameter.is_lazy(parameter):
                    parameter.requires_grad_(False)
        hold(Subject(call, instance, device=self.device))


@functools.cache
def _name_in_source(benchmark: Benchmark, backward: bool) -> tuple[str | None, bool]:
    """The name that `init` sets, and whether the source alone proves the case's name, which spares running it."""
    classes = [kind for kind in benchmark.__mro__ if kind not in TorchBenchmarkBase.__mro__]
    methods = [member for kind in classes for member in vars(kind).values() if isinstance(member, FunctionType)]
    sources = [syntax(method) for method in methods]
    nodes = [node for source in sources for function in source for node in ast.walk(function)]
    namings = [node for node in nodes if isinstance(node, ast.Attribute) and node.attr == "set_module_name"]
    literals = [
        str(step.value.args[0].value)
        for function in (syntax(benchmark.init) if isinstance(benchmark.init, FunctionType) else [])
        for step in getattr(function, "body", [])
        if isinstance(step, ast.Expr) and isinstance(step.value, ast.Call) and callee(step.value) == "set_module_name"
        if step.value.args and isinstance(step.value.args[0], ast.Constant)
    ]
    opaque = {"module_name", "test_name", "user_given_name", *["auto_set"] * backward}
    surprises = (
        not all(sources)
        or any(method.__name__ in opaque for method in methods)
        or any(isinstance(node, ast.Attribute) and node.attr in opaque for node in nodes)
        # A helper that is handed `self` could do any of the above.
        or any(
            isinstance(node, ast.Call) and callee(node) != "super" and "self" in map(_id, node.args) for node in nodes
        )
    )
    return (literals[-1] if literals else None), not surprises and len(namings) == len(literals)


def _id(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else ""
