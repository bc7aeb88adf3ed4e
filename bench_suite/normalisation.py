"""Normalisation layers."""

import torch
from torch import Tensor, nn

from ._cases import BOTH, EVERY_DEVICE, FLOAT, FLOATS, Case, Operator, backward, forward, long, short


class Features(Case):
    def init(self, op_func: Operator, M: int, N: int, dtype: torch.dtype, device: str) -> None:
        self.layer = op_func(N).to(device, dtype)
        self.inputs = {"x": self.rand((M, N), device, dtype)}

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x)


class Images(Case):
    def init(self, op_func: Operator, C: int, size: int, channels_last: bool, device: str) -> None:
        self.layer = op_func(C).to(device)
        self.inputs = {"x": self.rand((4, C, size, size), device, channels_last=channels_last)}

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x)


FEATURES = {"layer_norm": nn.LayerNorm, "batch_norm1d": nn.BatchNorm1d}
if hasattr(nn, "RMSNorm"):
    FEATURES["rms_norm"] = nn.RMSNorm
IMAGES = {
    "batch_norm2d_train": nn.BatchNorm2d,
    "batch_norm2d_eval": lambda channels: nn.BatchNorm2d(channels).eval(),
    "group_norm": lambda channels: nn.GroupNorm(4, channels),
    "instance_norm": lambda channels: nn.InstanceNorm2d(channels, affine=True),
}

large = long(M=[2048], N=[768, 4096], dtype=FLOATS)
forward(Features, FEATURES, short(M=[64], N=[256], dtype=FLOATS) + large)
forward(Features, {"layer_norm": nn.LayerNorm}, short(M=[1], N=[768], dtype=FLOAT, device=EVERY_DEVICE))
backward(Features, FEATURES, short(M=[64], N=[256], dtype=FLOAT) + large)
layouts = short(C=[16], size=[16], channels_last=BOTH) + long(C=[64], size=[56], channels_last=BOTH)
forward(Images, IMAGES, layouts)
backward(Images, IMAGES, layouts)
