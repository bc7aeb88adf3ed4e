"""Matrix products and factorisations."""

import operator_benchmark as op_bench
import torch
from torch import Tensor
from torch.nn import functional

from ._cases import BOTH, EVERY_DEVICE, FLOAT, FLOATS, Case, Operator, backward, forward, long, named, short


class Product(Case):
    def init(self, op_func: Operator, M: int, N: int, K: int, trans_b: bool, dtype: torch.dtype, device: str) -> None:
        self.op_func = op_func
        b = self.rand((N, K), device, dtype).t() if trans_b else self.rand((K, N), device, dtype)
        self.inputs = {"a": self.rand((M, K), device, dtype), "b": b}

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return self.op_func(a, b)


class Batched(Case):
    def init(self, op_func: Operator, B: int, N: int, dtype: torch.dtype, device: str) -> None:
        self.op_func = op_func
        self.inputs = {"a": self.rand((B, N, N), device, dtype), "b": self.rand((B, N, N), device, dtype)}

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return self.op_func(a, b)


class Vectors(Case):
    def init(self, op_func: Operator, N: int, device: str) -> None:
        self.op_func = op_func
        self.inputs = {"a": self.rand((N, N) if op_func is torch.mv else (N,), device), "b": self.rand((N,), device)}

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return self.op_func(a, b)


class Square(Case):
    def init(self, op_func: Operator, N: int, device: str) -> None:
        self.op_func = op_func
        root = self.rand((N, N), device)
        self.inputs = {"a": root @ root.T + N * torch.eye(N, device=device)}  # Positive definite.

    def forward(self, a: Tensor) -> Tensor:
        return self.op_func(a)


class Linear(Case):
    """Its backward cases take each gradient in turn, as well as all together."""

    def init(self, M: int, N: int, K: int, dtype: torch.dtype, device: str) -> None:
        shapes = {"x": (M, K), "weight": (N, K), "bias": (N,)}
        self.inputs = {
            name: self.rand(shape, device, dtype).requires_grad_(self.auto_set()) for name, shape in shapes.items()
        }
        self.set_module_name("linear")

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.linear(x, weight, bias)


def einsum(a: Tensor, b: Tensor) -> Tensor:
    return torch.einsum("bij,bkj->bik", a, b)


def baddbmm(a: Tensor, b: Tensor) -> Tensor:
    return torch.baddbmm(a, a, b)


def addmm(a: Tensor, b: Tensor) -> Tensor:
    return torch.addmm(b[0], a, b)


matmul = named(torch, "matmul")
small = short(M=[1, 64], N=[128], K=[128], trans_b=BOTH, dtype=FLOAT)
large = long(M=[1, 512], N=[1024], K=[256, 1024], trans_b=BOTH, dtype=FLOATS)
forward(Product, matmul | {"addmm": addmm}, small + large)
forward(Product, matmul, short(M=[8], N=[8], K=[8], trans_b=[False], dtype=FLOAT, device=EVERY_DEVICE))
forward(Product, matmul, short(M=[32], N=[32], K=[64], trans_b=[True], dtype=[torch.bfloat16, torch.float64]))
backward(Product, matmul, small + long(M=[512], N=[1024], K=[256], trans_b=BOTH, dtype=FLOAT))

batched = named(torch, "bmm") | {"baddbmm": baddbmm, "einsum": einsum}
forward(Batched, batched, short(B=[8], N=[8, 32], dtype=FLOAT) + long(B=[32], N=[128], dtype=FLOATS))
backward(Batched, batched, short(B=[8], N=[32], dtype=FLOAT) + long(B=[32], N=[128], dtype=FLOAT))

forward(Vectors, named(torch, "dot", "mv", "outer"), short(N=[256]) + long(N=[2048]))
forward(Square, named(torch.linalg, "inv", "cholesky", "qr", "eigh"), short(N=[16]) + long(N=[256]))

large = long(M=[256], N=[1024], K=[1024], dtype=FLOAT)
op_bench.generate_pt_test(short(M=[1, 16], N=[64], K=[128], dtype=FLOATS) + large, Linear)
op_bench.generate_pt_gradient_test(short(M=[16], N=[64], K=[128], dtype=FLOAT) + large, Linear)
