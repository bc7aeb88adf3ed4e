"""Elementwise operators. The smallest size times the dispatcher, and the others the kernel."""

import torch
from torch import Tensor

from ._cases import EVERY_DEVICE, FLOAT, FLOATS, Case, Operator, backward, forward, long, named, short


class Unary(Case):
    def init(self, op_func: Operator, M: int, N: int, dtype: torch.dtype, device: str) -> None:
        self.op_func = op_func
        self.inputs = {"x": self.rand((M, N), device, dtype)}

    def forward(self, x: Tensor) -> Tensor:
        return self.op_func(x)


class Binary(Case):
    def init(self, op_func: Operator, M: int, N: int, other: str, dtype: torch.dtype, device: str) -> None:
        self.op_func = op_func
        y = self.rand({"same": (M, N), "row": (N,), "transposed": (N, M)}[other], device, dtype)
        self.inputs = {"x": self.rand((M, N), device, dtype), "y": y.t() if other == "transposed" else y}

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return self.op_func(x, y)


class Ternary(Case):
    def init(self, op_func: Operator, M: int, N: int, device: str) -> None:
        self.op_func = op_func
        x, y, z = (self.rand((M, N), device) for _ in range(3))
        self.inputs = {"x": x > 1 if op_func is torch.where else x, "y": y, "z": z}

    def forward(self, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
        return self.op_func(x, y, z)


class Cast(Case):
    def init(self, op_func: Operator, M: int, N: int, dtype: torch.dtype, to: torch.dtype, device: str) -> None:
        self.op_func = op_func
        self.inputs = {"x": self.rand((M, N), device, dtype), "to": to}

    def forward(self, x: Tensor, to: torch.dtype) -> Tensor:
        return self.op_func(x, to)


SMALL, LARGE = {"M": [64], "N": [256]}, {"M": [1024], "N": [1024, 4099]}
TINY = {"M": [1], "N": [8]}

maths = named(torch, "abs", "exp", "log", "rsqrt", "sin", "erf")
others = named(torch, "neg", "sqrt", "reciprocal", "log1p", "expm1", "cos", "floor", "round", "sign", "nan_to_num")
forward(Unary, maths, short(**SMALL, dtype=FLOATS))
forward(Unary, others | named(torch, "isnan", "clone", "zeros_like", "rand_like"), short(**SMALL, dtype=FLOAT))
forward(Unary, named(torch, "abs", "clone"), short(**TINY, dtype=FLOAT))
forward(Unary, maths | others, long(**LARGE, dtype=FLOATS))
backward(Unary, maths, short(**SMALL, dtype=FLOAT) + long(**LARGE, dtype=FLOAT))

arithmetic = named(torch, "add", "mul", "div")
others = named(torch, "sub", "pow", "remainder", "maximum", "atan2", "eq", "lt")
forward(Binary, arithmetic, short(**SMALL, other=["same", "row", "transposed"], dtype=FLOAT))
forward(Binary, arithmetic, short(**SMALL, other=["same"], dtype=[torch.bfloat16, torch.float16, torch.int32]))
forward(Binary, named(torch, "add", "mul"), short(**TINY, other=["same"], dtype=FLOAT, device=EVERY_DEVICE))
forward(Binary, others | named(Tensor, "add_", "copy_"), short(**SMALL, other=["same"], dtype=FLOAT))
forward(Binary, named(torch, "bitwise_and", "floor_divide"), short(**SMALL, other=["same"], dtype=[torch.int32]))
forward(Binary, arithmetic | others, long(**LARGE, other=["same", "row", "transposed"], dtype=FLOATS))
backward(Binary, arithmetic, short(**SMALL, other=["same", "row"], dtype=FLOAT))
backward(Binary, arithmetic, long(**LARGE, other=["same", "row"], dtype=FLOAT))

forward(Ternary, named(torch, "addcmul", "addcdiv", "lerp", "where", "clamp"), short(**SMALL) + long(**LARGE))
backward(Ternary, named(torch, "addcmul", "where"), short(**SMALL) + long(**LARGE))

narrowing = {"dtype": FLOAT, "to": [torch.bfloat16, torch.float16, torch.int64]}
widening = {"dtype": [torch.bfloat16, torch.uint8], "to": FLOAT}
for types in (narrowing, widening):
    forward(Cast, named(Tensor, "to"), short(**SMALL, **types) + long(**LARGE, **types))
