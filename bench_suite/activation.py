"""Activations, softmax and dropout."""

import torch
from torch import Tensor
from torch.nn import functional

from ._cases import FLOAT, FLOATS, Case, Operator, backward, forward, long, named, short


class Activation(Case):
    def init(self, op_func: Operator, M: int, N: int, dtype: torch.dtype, device: str) -> None:
        self.op_func = op_func
        # Both signs, and far enough from zero to reach every branch.
        x = 2 * torch.randn(M, N, dtype=dtype, device=device)
        self.inputs = {"x": x.requires_grad_(self.differentiated)}

    def forward(self, x: Tensor) -> Tensor:
        return self.op_func(x)


class Softmax(Case):
    def init(self, op_func: Operator, M: int, N: int, dim: int, dtype: torch.dtype, device: str) -> None:
        self.op_func = op_func
        self.inputs = {"x": self.rand((M, N), device, dtype), "dim": dim}

    def forward(self, x: Tensor, dim: int) -> Tensor:
        return self.op_func(x, dim)


def gelu_tanh(x: Tensor) -> Tensor:
    return functional.gelu(x, approximate="tanh")


SMALL, LARGE = {"M": [64], "N": [256]}, {"M": [1024], "N": [4096]}

common = named(functional, "relu", "gelu", "silu") | named(torch, "sigmoid", "tanh") | {"gelu_tanh": gelu_tanh}
others = named(functional, "leaky_relu", "elu", "softplus", "mish", "hardswish", "hardsigmoid", "glu", "dropout")
forward(Activation, common, short(**SMALL, dtype=FLOATS) + long(**LARGE, dtype=FLOATS))
forward(Activation, others, short(**SMALL, dtype=FLOAT) + long(**LARGE, dtype=FLOAT))
backward(Activation, common, short(**SMALL, dtype=FLOAT) + long(**LARGE, dtype=FLOATS))

softmaxes = named(torch, "softmax", "log_softmax")
forward(Softmax, softmaxes, short(**SMALL, dim=[0, 1], dtype=FLOATS) + long(**LARGE, dim=[0, 1], dtype=FLOATS))
backward(Softmax, softmaxes, short(**SMALL, dim=[1], dtype=FLOAT) + long(**LARGE, dim=[0, 1], dtype=FLOAT))
