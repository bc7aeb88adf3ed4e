"""Elementwise operators."""

import operator_benchmark as op_bench
import torch


class Add(op_bench.TorchBenchmarkBase):
    def init(self, N: int, device: str) -> None:
        self.inputs = {"a": torch.rand(N, N, device=device), "b": torch.rand(N, N, device=device)}
        self.set_module_name("add")

    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a + b


op_bench.generate_pt_test(op_bench.cross_product_configs(N=[8, 256], device=["cpu"], tags=["short"]), Add)
