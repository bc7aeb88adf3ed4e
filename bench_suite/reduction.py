"""Reductions, scans, sorts and losses."""

import torch
from torch import Tensor
from torch.nn import functional

from ._cases import FLOAT, FLOATS, Case, Operator, backward, forward, long, named, short


class AlongDim(Case):
    def init(self, op_func: Operator, M: int, N: int, dim: int, dtype: torch.dtype, device: str) -> None:
        self.op_func = op_func
        self.inputs = {"x": self.rand((M, N), device, dtype), "dim": dim}

    def forward(self, x: Tensor, dim: int) -> Tensor:
        return self.op_func(x, dim=dim)


class Whole(Case):
    def init(self, op_func: Operator, N: int, dtype: torch.dtype, device: str) -> None:
        self.op_func = op_func
        self.inputs = {"x": self.rand((N,), device, dtype)}

    def forward(self, x: Tensor) -> Tensor:
        return self.op_func(x)


class Loss(Case):
    def init(self, op_func: Operator, M: int, N: int, device: str) -> None:
        self.op_func = op_func
        classes = op_func is functional.cross_entropy
        target = torch.randint(N, (M,), device=device) if classes else torch.rand(M, N, device=device)
        self.inputs = {"x": self.rand((M, N), device), "target": target}

    def forward(self, x: Tensor, target: Tensor) -> Tensor:
        return self.op_func(x, target)


def topk(x: Tensor, dim: int) -> Tensor:
    return torch.topk(x, 8, dim).values


SMALL, LARGE = {"M": [64], "N": [256]}, {"M": [1024], "N": [1024]}

smooth = named(torch, "mean", "amax", "var", "logsumexp", "cumsum") | named(torch.linalg, "vector_norm")
every = named(torch, "sum", "argmax") | smooth
forward(AlongDim, every, short(**SMALL, dim=[0, 1], dtype=FLOAT) + long(**LARGE, dim=[0, 1], dtype=FLOATS))
forward(AlongDim, named(torch, "sum"), short(**SMALL, dim=[0, 1], dtype=[torch.bfloat16, torch.int64]))
backward(AlongDim, smooth, short(**SMALL, dim=[1], dtype=FLOAT) + long(**LARGE, dim=[0, 1], dtype=FLOAT))
sorts = named(torch, "sort", "median") | {"topk": topk}
forward(AlongDim, sorts, short(M=[16], N=[128], dim=[1], dtype=FLOAT) + long(**LARGE, dim=[0, 1], dtype=FLOAT))

forward(Whole, named(torch, "sum", "max", "std"), short(N=[16_384], dtype=FLOAT) + long(N=[1 << 22], dtype=FLOATS))
forward(Whole, named(torch, "all", "any"), short(N=[16_384], dtype=[torch.bool]))
forward(Whole, named(torch, "unique"), short(N=[1024], dtype=[torch.int64]) + long(N=[1 << 18], dtype=[torch.int64]))

losses = named(functional, "cross_entropy", "mse_loss", "binary_cross_entropy_with_logits")
forward(Loss, losses, short(**SMALL) + long(**LARGE))
backward(Loss, losses, short(**SMALL) + long(**LARGE))
