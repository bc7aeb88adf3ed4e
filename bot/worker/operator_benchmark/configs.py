"""Config builders. A config is a sequence of one-key dicts, as suites rely on."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Config = Sequence[dict[str, Any]]


def cross_product_configs(**axes: Iterable[Any]) -> list[Config]:
    return list(itertools.product(*([{key: value} for value in values] for key, values in axes.items())))


def config_list(
    *,
    attr_names: Sequence[str],
    attrs: Iterable[Sequence[Any]],
    tags: Iterable[str],
    cross_product_configs: Mapping[str, Iterable[Any]] | None = None,
    **_ignored: Any,
) -> list[Config]:
    crossed = _cross(**cross_product_configs or {})
    rows = op_list(attr_names=attr_names, attrs=attrs)
    tag = {"tags": "_".join(tags)}
    return [[*({key: value} for key, value in row.items()), tag, *rest] for row in rows for rest in crossed]


def op_list(*, attr_names: Sequence[str], attrs: Iterable[Sequence[Any]], **_ignored: Any) -> list[dict[str, Any]]:
    return [{attr_names[column]: value for column, value in enumerate(row)} for row in attrs]


_cross = cross_product_configs  # `config_list` has an argument of that name.
