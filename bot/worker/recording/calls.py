"""A call in a form that either side can make with its own code."""

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

_PLAIN = (bool, int, float, str, tuple)


def function_of(holder: type | str, name: str) -> Any:
    """The plain function behind an attribute of a class, or of the module with this name."""
    found = inspect.getattr_static(importlib.import_module(holder) if isinstance(holder, str) else holder, name)
    if isinstance(found, (staticmethod, classmethod)):
        return found.__func__
    if isinstance(found, property):
        return found.fget
    return found.func if isinstance(found, functools.cached_property) else found


def _parameters_of(holder: type | str, name: str) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function_of(holder, name)).parameters


@dataclass
class Call:
    holder: type | str  # The function's class, or the name of its module.
    name: str
    positional: list[tuple[str, Any]]  # Each value comes with its parameter's name.
    keywords: dict[str, Any]
    required: tuple[str, ...] = ()  # Keywords for which the function must have a parameter of that name.

    def check(self) -> None:
        """Older code may take a new option in its `**kwargs` and ignore it. The sides would then do different jobs."""
        known = _parameters_of(self.holder, self.name) if self.required else ()
        if unknown := [keyword for keyword in self.required if keyword not in known]:
            raise TypeError(f"{self.name}() has no parameter {unknown[0]!r}")

    def bound(self) -> Callable[[], object]:
        self.check()
        values = (value for _, value in self.positional)
        return functools.partial(function_of(self.holder, self.name), *values, **self.keywords)


@dataclass
class History:
    """How a test made one of the project's objects. Each side repeats that, since its objects may differ inside."""

    constructor: Call  # Like the steps, it leaves out `self`.
    marks: set[str]  # The marks that the constructor ran.
    steps: list[Call] = field(default_factory=list)  # The methods that were given tensors, such as a metric's `update`.


def rebuild(constructor: Call, steps: list[Call], weights: Mapping[str, torch.Tensor], training: bool | None) -> object:
    assert isinstance(constructor.holder, type)
    for call in (constructor, *steps):
        call.check()
    instance = constructor.holder(*(value for _, value in constructor.positional), **constructor.keywords)
    if isinstance(instance, torch.nn.Module):
        _load_weights(instance, weights)
        instance.train(bool(training))
    for step in steps:
        getattr(instance, step.name)(*(value for _, value in step.positional), **step.keywords)
    return instance


def _load_weights(module: torch.nn.Module, weights: Mapping[str, torch.Tensor]) -> None:
    """Load the weights that still fit. Growth, or the change itself, may have altered some shapes."""
    if len(kinds := {(weight.device, weight.dtype) for weight in weights.values()}) == 1:
        module.to(*kinds.pop())
    for name, parameter in module.named_parameters():
        if name in weights and weights[name].shape == parameter.shape:
            parameter.requires_grad_(weights[name].requires_grad).detach().copy_(weights[name].detach())


class Invocation(NamedTuple):
    """A call as it was seen in a frame. Making a `Call` of it takes longer, so that is done only when needed."""

    code: CodeType
    module: str
    holder: type | str
    values: dict[str, Any]  # Keyed by parameter name.

    @staticmethod
    def of(frame: FrameType) -> "Invocation | None":
        """None if the frame's function cannot be found by its name, as with a closure, or if it is a generator."""
        code, scope, variables = frame.f_code, frame.f_globals, frame.f_locals
        if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_NESTED) or "<" in code.co_name:
            return None
        variadic = bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + variadic]
        # Copy the containers, since the function may empty them.
        values = {name: value.copy() if type(value := variables[name]) in (list, dict) else value for name in names}
        if names[:1] in (("self",), ("cls",)):
            first = values[names[0]]
            holder = first if issubclass(type(first), type) else type(first)
        else:
            holder = scope["__name__"] if code.co_name in scope else _class_of_static_method(code, scope)
        return Invocation(code, scope["__name__"], holder, values) if holder else None

    @property
    def instance(self) -> object:
        return self.values.get("self")

    @property
    def is_autograd(self) -> bool:
        """Whether this is the forward pass of a custom `torch.autograd.Function`."""
        return self.code.co_name == "forward" and isinstance(self.holder, type(torch.autograd.Function))

    @property
    def title(self) -> str:
        return self.code.co_name if isinstance(self.holder, str) else f"{self.holder.__name__}.{self.code.co_name}"

    def call(self, on_head: bool, with_instance: bool = True) -> Call:
        """Arguments that equal their defaults are left out, so that each side uses its own defaults."""
        code, name = self.code, self.code.co_name
        parameters = _parameters_of(self.holder, name)
        defaults = {key: item.default for key, item in parameters.items() if item.default is not item.empty}
        values = {key: self._replayable(value) for key, value in self.values.items()}
        further_keywords = values.popitem()[1] if code.co_flags & inspect.CO_VARKEYWORDS else {}
        rest_name, rest = values.popitem() if code.co_flags & inspect.CO_VARARGS else ("", ())
        positional = [
            (key, values.pop(key))
            for index, key in enumerate(code.co_varnames[: code.co_argcount])
            if rest or self.is_autograd or key not in defaults or index < code.co_posonlyargcount
        ] + [(rest_name, value) for value in rest]
        if self.is_autograd:  # Only `apply` can supply the context that such a function needs.
            return Call(self.holder, "apply", [("cls", self.holder), *(p for p in positional if p[0] != "ctx")], {})
        keywords = {key: value for key, value in values.items() if not _is_default(value, defaults.get(key, values))}
        required = tuple(keywords) if on_head else ()
        return Call(self.holder, name, positional[not with_instance :], keywords | further_keywords, required)

    def _replayable(self, value: object) -> Any:
        """An optimizer's constructor uses up `model.parameters()`, but keeps what that gave."""
        if inspect.isgenerator(value) and self.code.co_name == "__init__" and is_optimizer(self.instance):
            return tuple(parameter for group in self.values["self"].param_groups for parameter in group["params"])
        return value


def is_optimizer(item: object) -> bool:
    """Wrappers of optimizers often have the same interface without being subclasses."""
    has_interface = all(hasattr(type(item), method) for method in ("step", "zero_grad", "state_dict"))
    return has_interface and not isinstance(item, torch.nn.Module)


def _class_of_static_method(code: CodeType, scope: Mapping[str, object]) -> Any:
    classes = (value for value in scope.values() if issubclass(type(value), type))
    members = ((holder, vars(holder).get(code.co_name)) for holder in classes)
    static = ((holder, inspect.unwrap(member.__func__)) for holder, member in members if type(member) is staticmethod)
    return next((holder for holder, function in static if getattr(function, "__code__", None) is code), None)


def _is_default(value: object, default: object) -> bool:
    return value is default or (type(value) is type(default) in _PLAIN and repr(value) == repr(default))
