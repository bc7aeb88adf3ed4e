"""Operators that join, split or rearrange tensors."""

import operator_benchmark as op_bench
import torch


class Cat(op_bench.TorchBenchmarkBase):
    def init(self, M: int, N: int, K: int, dim: int) -> None:
        self.inputs = {"one": torch.rand(M, N, K), "two": torch.rand(M, N, K), "dim": dim}
        self.set_module_name("cat")

    def forward(self, one: torch.Tensor, two: torch.Tensor, dim: int) -> torch.Tensor:
        return torch.cat((one, two), dim)


class Chunk(op_bench.TorchBenchmarkBase):
    def init(self, M: int, N: int, chunks: int, device: str) -> None:
        self.inputs = {"x": torch.rand(M, N, device=device), "chunks": chunks}
        self.set_module_name("chunk")

    def forward(self, x: torch.Tensor, chunks: int) -> tuple[torch.Tensor, ...]:
        return torch.chunk(x, chunks)


class ChannelShuffle(op_bench.TorchBenchmarkBase):
    def init(self, batch: int, per_group: int, size: int, groups: int, channels_last: bool) -> None:
        layout = torch.channels_last if channels_last else torch.contiguous_format
        x = torch.rand(batch, per_group * groups, size, size).contiguous(memory_format=layout)
        self.inputs = {"x": x, "groups": groups}
        self.set_module_name("channel_shuffle")

    def forward(self, x: torch.Tensor, groups: int) -> torch.Tensor:
        return torch.channel_shuffle(x, groups)


op_bench.generate_pt_test(op_bench.cross_product_configs(M=[256], N=[512], K=[1], dim=[0, 1, 2], tags=["short"]), Cat)
op_bench.generate_pt_test(
    op_bench.cross_product_configs(M=[256, 512], N=[512], chunks=[2], device=["cpu"], tags=["short"]), Chunk
)
op_bench.generate_pt_test(
    op_bench.cross_product_configs(
        batch=[2], per_group=[16], size=[16, 32], groups=[4], channels_last=[False, True], tags=["short"]
    ),
    ChannelShuffle,
)
