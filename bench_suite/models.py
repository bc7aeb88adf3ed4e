"""Two small whole models."""

from collections.abc import Callable

import torch
from opbench import benchmark, inference
from torch import nn


def _stage(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]


@benchmark(batch=8, size=224, channels_last=[False, True], device=["cpu", "cuda"], tags="long")
@benchmark(batch=1, size=32, channels_last=[False, True], device="cpu")
def convnet(batch: int, size: int, channels_last: bool, device: str) -> Callable[[], object]:
    layout = torch.channels_last if channels_last else torch.contiguous_format
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)]
    model = nn.Sequential(*_stage(3, 8), *_stage(8, 16), *_stage(16, 32), *head).to(memory_format=layout)
    return inference(model, torch.rand(batch, 3, size, size).contiguous(memory_format=layout), device=device)


@benchmark(length=256, width=512, device=["cpu", "cuda"], tags="long")
@benchmark(length=16, width=64, device="cpu")
def transformer_block(length: int, width: int, device: str) -> Callable[[], object]:
    model = nn.TransformerEncoderLayer(width, 4, 4 * width, activation="gelu", batch_first=True, norm_first=True)
    return inference(model, torch.rand(1, length, width), device=device)
