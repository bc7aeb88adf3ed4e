"""Operators that read or write at given indices."""

import torch
from torch import Tensor
from torch.nn import functional

from ._cases import FLOAT, FLOATS, Case, Operator, backward, forward, long, short


class Indexed(Case):
    """An operator gets the indices of whole slices, and the same indices for each element."""

    def init(self, op_func: Operator, N: int, dim: int, device: str) -> None:
        self.op_func = op_func
        slices = torch.randint(N, (N,), device=device)
        elements = slices.unsqueeze(1 - dim).expand(N, N).contiguous()
        self.inputs = {"x": self.rand((N, N), device), "dim": dim, "slices": slices, "elements": elements}

    def forward(self, x: Tensor, dim: int, slices: Tensor, elements: Tensor) -> Tensor:
        return self.op_func(x, dim, slices, elements)


class Masked(Case):
    def init(self, op_func: Operator, N: int, device: str) -> None:
        self.op_func = op_func
        x = self.rand((N, N), device)
        self.inputs = {"x": x, "mask": x > 1}

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.op_func(x, mask)


class Lookup(Case):
    def init(self, op_func: Operator, rows: int, width: int, bags: int, dtype: torch.dtype, device: str) -> None:
        self.op_func = op_func
        indices = torch.randint(rows, (bags, 8), device=device)
        self.inputs = {"indices": indices, "table": self.rand((rows, width), device, dtype)}

    def forward(self, indices: Tensor, table: Tensor) -> Tensor:
        return self.op_func(indices, table)


READS = {
    "index_select": lambda x, dim, slices, elements: x.index_select(dim, slices),
    "gather": lambda x, dim, slices, elements: x.gather(dim, elements),
    "index": lambda x, dim, slices, elements: x[:, slices] if dim else x[slices],
}
WRITES = {
    "index_add": lambda x, dim, slices, elements: x.index_add(dim, slices, x),
    "index_fill": lambda x, dim, slices, elements: x.index_fill(dim, slices, 0),
    "scatter": lambda x, dim, slices, elements: x.scatter(dim, elements, x),
    "scatter_add": lambda x, dim, slices, elements: x.scatter_add(dim, elements, x),
}
MASKS = {
    "masked_fill": lambda x, mask: x.masked_fill(mask, 0),
    "masked_select": torch.masked_select,
    "nonzero": lambda x, mask: mask.nonzero(),
}
LOOKUPS = {
    "embedding": functional.embedding,
    "embedding_bag_sum": lambda indices, table: functional.embedding_bag(indices, table, mode="sum"),
    "embedding_bag_max": lambda indices, table: functional.embedding_bag(indices, table, mode="max"),
}

forward(Indexed, READS | WRITES, short(N=[128], dim=[0, 1]) + long(N=[1024], dim=[0, 1]))
backward(Indexed, READS, short(N=[128], dim=[0]) + long(N=[1024], dim=[0, 1]))
forward(Masked, MASKS, short(N=[64]) + long(N=[1024]))
small, large = {"rows": [512], "width": [64], "bags": [32]}, {"rows": [50_000], "width": [128], "bags": [1024]}
forward(Lookup, LOOKUPS, short(**small, dtype=FLOATS) + long(**large, dtype=FLOATS))
backward(Lookup, LOOKUPS, short(**small, dtype=FLOAT) + long(**large, dtype=FLOAT))
