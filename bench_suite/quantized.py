"""Quantized operators, and the fake quantization that trains for them. They take plain tensors of integers."""

import torch
from torch import Tensor

from ._cases import CPU, Case, Operator, backward, forward, long, named, short


class FakeQuantize(Case):
    def init(self, op_func: Operator, M: int, N: int, device: str) -> None:
        self.op_func = op_func
        scales, zeros = torch.full((M,), 0.01, device=device), torch.zeros(M, dtype=torch.int32, device=device)
        self.inputs = {"x": self.rand((M, N), device), "scales": scales, "zeros": zeros}

    def forward(self, x: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
        return self.op_func(x, scales, zeros)


class IntegerProduct(Case):
    def init(self, op_func: Operator, M: int, N: int, K: int, device: str) -> None:
        self.op_func = op_func
        self.inputs = {"a": self.rand((M, K), device, torch.int8), "b": self.rand((K, N), device, torch.int8)}

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return self.op_func(a, b)


class WeightOnly(Case):
    def init(self, op_func: Operator, M: int, N: int, K: int, device: str) -> None:
        self.op_func = op_func
        x, scales = self.rand((M, K), device, torch.bfloat16), self.rand((N,), device, torch.bfloat16)
        self.inputs = {"x": x, "weight": self.rand((N, K), device, torch.int8), "scales": scales}

    def forward(self, x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
        return self.op_func(x, weight, scales)


class Pack(Case):
    def init(self, op_func: Operator, rows: int, width: int, device: str) -> None:
        self.op_func = op_func
        self.inputs = {"table": self.rand((rows, width), device)}

    def forward(self, table: Tensor) -> Tensor:
        return self.op_func(table)


class PackedLookup(Case):
    def init(self, op_func: Operator, rows: int, width: int, bags: int, device: str) -> None:
        self.op_func = op_func
        pack = ops.embedding_bag_4bit_prepack if "4bit" in op_func.__name__ else ops.embedding_bag_byte_prepack
        indices, offsets = torch.randint(rows, (8 * bags,)), torch.arange(0, 8 * bags, 8)
        self.inputs = {"table": pack(self.rand((rows, width), device)), "indices": indices, "offsets": offsets}

    def forward(self, table: Tensor, indices: Tensor, offsets: Tensor) -> Tensor:
        return self.op_func(table, indices, offsets)


def per_tensor(x: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    return torch.fake_quantize_per_tensor_affine(x, 0.01, 0, -128, 127)


def per_channel(x: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    return torch.fake_quantize_per_channel_affine(x, scales, zeros, 0, -128, 127)


ops = torch.ops.quantized

fakes = {"fake_quantize_per_tensor": per_tensor, "fake_quantize_per_channel": per_channel}
sizes = short(M=[32], N=[256]) + long(M=[1024], N=[1024])
forward(FakeQuantize, fakes, sizes)
backward(FakeQuantize, fakes, sizes)

large = {"M": [128], "N": [1024], "K": [1024]}
forward(IntegerProduct, named(torch, "_int_mm"), short(M=[32], N=[32], K=[64]) + long(**large))
forward(WeightOnly, named(torch, "_weight_int8pack_mm"), short(M=[1, 8], N=[128], K=[256]) + long(**large, device=CPU))

small, large = {"rows": [256], "width": [64]}, {"rows": [50_000], "width": [128], "device": CPU}
forward(Pack, named(ops, "embedding_bag_byte_prepack", "embedding_bag_4bit_prepack"), short(**small) + long(**large))
lookups = named(ops, "embedding_bag_byte_rowwise_offsets", "embedding_bag_4bit_rowwise_offsets")
forward(PackedLookup, lookups, short(**small, bags=[32]) + long(bags=[1024], **large))
