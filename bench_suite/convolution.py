"""Convolution, pooling and resampling."""

import torch
from torch import Tensor
from torch.nn import functional

from ._cases import BOTH, EVERY_DEVICE, FLOAT, FLOATS, Case, Operator, backward, forward, long, named, short


class Conv2d(Case):
    def init(
        self,
        op_func: Operator,
        C: int,
        size: int,
        kernel: int,
        groups: int,
        channels_last: bool,
        dtype: torch.dtype,
        device: str,
    ) -> None:
        self.op_func = op_func
        x = self.rand((2, C, size, size), device, dtype, channels_last)
        weight = self.rand((C, C // groups, kernel, kernel), device, dtype, channels_last)
        self.inputs = {"x": x, "weight": weight, "bias": self.rand((C,), device, dtype), "groups": groups}

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor, groups: int) -> Tensor:
        return self.op_func(x, weight, bias, groups=groups)


class ConvNd(Case):
    def init(self, op_func: Operator, C: int, size: tuple[int, ...], stride: int, device: str) -> None:
        self.op_func = op_func
        weight = self.rand((C, C, *[3] * len(size)), device)
        self.inputs = {"x": self.rand((2, C, *size), device), "weight": weight, "stride": stride}

    def forward(self, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        return self.op_func(x, weight, stride=stride)


class Resample(Case):
    def init(self, op_func: Operator, C: int, size: int, channels_last: bool, device: str) -> None:
        self.op_func = op_func
        self.inputs = {"x": self.rand((2, C, size, size), device, channels_last=channels_last)}

    def forward(self, x: Tensor) -> Tensor:
        return self.op_func(x)


POOLS = {
    "max_pool2d": lambda x: functional.max_pool2d(x, 3, 2, 1),
    "avg_pool2d": lambda x: functional.avg_pool2d(x, 2),
    "adaptive_avg_pool2d": lambda x: functional.adaptive_avg_pool2d(x, 7),
    "interpolate_bilinear": lambda x: functional.interpolate(x, scale_factor=2.0, mode="bilinear"),
}
OTHERS = {
    "adaptive_max_pool2d": lambda x: functional.adaptive_max_pool2d(x, 7),
    "interpolate_nearest": lambda x: functional.interpolate(x, scale_factor=2.0),
    "interpolate_bicubic": lambda x: functional.interpolate(x, scale_factor=0.5, mode="bicubic"),
    "unfold": lambda x: functional.unfold(x, 3),
}
SMALL, LARGE = {"C": [16], "size": [14]}, {"C": [64], "size": [56]}

conv2d, transposed = named(torch, "conv2d"), named(torch, "conv_transpose2d")
dense = short(**SMALL, kernel=[3], groups=[1], channels_last=BOTH, dtype=FLOAT)
depthwise = short(**SMALL, kernel=[3], groups=[16], channels_last=BOTH, dtype=FLOAT)
large = long(**LARGE, kernel=[1, 3], groups=[1, 64], channels_last=BOTH, dtype=FLOAT)
forward(Conv2d, conv2d | transposed, dense + depthwise + large)
forward(Conv2d, conv2d, short(**SMALL, kernel=[1], groups=[1], channels_last=BOTH, dtype=FLOAT, device=EVERY_DEVICE))
forward(Conv2d, conv2d, long(**LARGE, kernel=[3], groups=[1], channels_last=BOTH, dtype=FLOATS[1:]))
backward(Conv2d, conv2d, dense + depthwise + large)
for name, small, big in (("conv1d", (128,), (16_384,)), ("conv3d", (6, 6, 6), (16, 32, 32))):
    larger = long(C=[32], size=[big], stride=[1, 2])
    forward(ConvNd, named(torch, name), short(C=[8], size=[small], stride=[1, 2]) + larger)
    backward(ConvNd, named(torch, name), short(C=[8], size=[small], stride=[2]) + larger)

layouts = short(**SMALL, channels_last=BOTH) + long(**LARGE, channels_last=BOTH)
forward(Resample, POOLS | OTHERS, layouts)
backward(Resample, POOLS, layouts)
