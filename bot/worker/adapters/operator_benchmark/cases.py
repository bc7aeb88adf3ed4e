"""Turns configs and a benchmark class into the worker's entries."""

import ast
import copy
import functools
import unittest
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from types import FunctionType
from typing import Any

import torch

from ...protocol.messages import Address, Description, Mode
from ..entry import Entry, Subject, Use, case_name, register
from ..fingerprint import callee, syntax
from ..torchscript import torchscript
from .base import TorchBenchmarkBase
from .configs import Config

Benchmark = type[TorchBenchmarkBase]
Operator = Mapping[str, Any]


def _generate(ops_list: Iterable[Operator], configs: Iterable[Config], pt_bench_op: Benchmark, backward: bool) -> None:
    """The parameters have operator_benchmark's names, since a suite may pass them by keyword."""
    rows = [{key: value for item in config for key, value in item.items()} for config in configs]
    if any("tags" not in row for row in rows):
        raise ValueError(f"a config of {pt_bench_op.__name__} has no tags")
    register([OperatorEntry(pt_bench_op, operator, row, backward) for operator in ops_list for row in rows])


generate_pt_tests_from_op_list = functools.partial(_generate, backward=False)
generate_pt_gradient_tests_from_op_list = functools.partial(_generate, backward=True)
generate_pt_test = functools.partial(generate_pt_tests_from_op_list, [{}])
generate_pt_gradient_test = functools.partial(generate_pt_gradient_tests_from_op_list, [{}])


class OperatorEntry(Entry):
    """For a gradient test, variant 0 differentiates every `auto_set` input, and variant n only the nth."""

    def __init__(self, benchmark: Benchmark, operator: Operator, row: Mapping[str, Any], backward: bool) -> None:
        self._benchmark, self._backward = benchmark, backward
        self._name: str | None = operator.get("op_name")
        self._function = {"op_func": operator["op_func"]} if operator else {}
        self.arguments = {key: value for key, value in row.items() if key != "tags"}
        self.tags = [row["tags"]]
        self.family = self._name or benchmark.__name__
        self.label = f"{'backward' if backward else 'forward'}: {benchmark.__name__} {self._name} {row['tags']}"

    @functools.cached_property
    def parameters(self) -> dict[str, str]:
        return super().parameters

    @property
    def device(self) -> str:
        """operator_benchmark treats any attribute whose value is "cuda" as the device."""
        return "cuda" if "cuda" in self.parameters.values() else super().device

    def parts(self, variant: int) -> tuple[object, ...]:
        return self._benchmark, self._function, self.arguments, self._backward, variant

    def describe(self, address: Address) -> Description:
        literal, certain = _name_in_source(self._benchmark, self._backward)  # type: ignore[arg-type]
        family = literal or self.family
        return replace(self._description(address, family, case_name(family, self.parameters)), resolved=certain)

    def resolve(self, address: Address) -> list[Description]:
        instance = self._build(0)
        count = instance.auto_set_calls if self._backward else 0
        extras = [{"bwd": str(variant or "all")} for variant in range(count + 1)] if count else [{}]
        names = [instance.test_name(**self.parameters | extra) for extra in extras]
        family = instance.module_name()
        return [self._description(replace(address, variant=index), family, name) for index, name in enumerate(names)]

    def _description(self, address: Address, family: str, name: str) -> Description:
        shown = f"{name}_BACKWARD" if self._backward else name
        return replace(
            super().describe(address), name=shown, family=family, upstream_name=name, backward=self._backward
        )

    def _build(self, variant: int) -> TorchBenchmarkBase:
        instance = self._benchmark()
        instance.user_given_name = self._name
        instance.gradient_for = variant if self._backward else None
        instance.init(**copy.deepcopy(dict(self.arguments)), **self._function)
        instance.extract_inputs_tuple()
        return instance

    def run(self, address: Address, use: Use) -> None:
        instance = self._build(address.variant)
        inputs = instance.get_inputs()
        if self._backward:
            loss = instance.forward(*inputs).mean()
            if address.variant and not loss.requires_grad:
                raise unittest.SkipTest("the output has no gradient for this input alone")
            call = functools.partial(loss.backward, retain_graph=True)
        else:
            for parameter in instance.parameters():
                if not torch.nn.parameter.is_lazy(parameter):
                    parameter.requires_grad_(False)
            call = functools.partial(_forward(instance, address.mode), *inputs)
            if any(isinstance(value, torch.Tensor) and not value.numel() for value in inputs):
                # An empty input is assumed to be an `out=` tensor, which the first call resizes. Make that call now, so
                # that the resizing is not timed.
                call()
        use(Subject(call, instance, device=self.device, traffic=lambda: _traffic(instance)))


def _traffic(instance: TorchBenchmarkBase) -> float | None:
    size = instance.get_memory_traffic_bytes()
    return None if size is None else float(size)  # A suite's own method may return a tensor or a numpy number.


def _forward(instance: TorchBenchmarkBase, mode: Mode) -> Callable[..., Any]:
    forward: Callable[..., Any] = instance.forward
    if mode is Mode.JIT:
        forward = torchscript("script")(instance).forward
    elif mode is Mode.COMPILE:
        # All cases of a class share one `forward`, and each case recompiles it. Without a reset, torch would hit its
        # recompile limit and fall back to eager mode.
        torch.compiler.reset()
        forward = torch.compile(forward, dynamic=False)
    return forward


@functools.cache
def _name_in_source(benchmark: Benchmark, backward: bool) -> tuple[str | None, bool]:
    """Return the name that `init` sets, and whether that name is certain from the source without running `init`."""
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
    renaming = {"module_name", "test_name", "user_given_name", *["auto_set"] * backward}
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    calls = [node for node in nodes if isinstance(node, ast.Call) and callee(node) != "super"]
    # If a method passes `self` to another function, that function could change the case's name.
    passes_self = any(getattr(argument, "id", "") == "self" for call in calls for argument in call.args)
    may_rename = passes_self or not renaming.isdisjoint(attributes | {method.__name__ for method in methods})
    return (literals[-1] if literals else None), all(sources) and not may_rename and len(namings) == len(literals)
