"""Attention, as an operator and as a layer."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._cases import EVERY_DEVICE, FLOAT, FLOATS, Case, Operator, backward, forward, long, short


class Attention(Case):
    def init(
        self, op_func: Operator, queries: int, keys: int, heads: int, mask: str, dtype: torch.dtype, device: str
    ) -> None:
        self.op_func, self.causal = op_func, mask == "causal"
        query, key, value = (self.rand((1, heads, length, 32), device, dtype) for length in (queries, keys, keys))
        padding = torch.arange(keys, device=device).expand(queries, keys) < 0.75 * keys
        self.inputs = {"query": query, "key": key, "value": value, "mask": padding if mask == "padding" else None}

    def forward(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        return self.op_func(query, key, value, mask, is_causal=self.causal)


class Layer(Case):
    def init(self, op_func: Operator, length: int, width: int, device: str) -> None:
        self.layer = op_func(width, 4, batch_first=True, device=device).train(self.differentiated)
        self.inputs = {"x": self.rand((2, length, width), device)}

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x, x, x, need_weights=False)[0]


MASKS = ["none", "causal", "padding"]

sdpa = {"sdpa": functional.scaled_dot_product_attention}
prefill = short(queries=[32], keys=[32], heads=[4], mask=MASKS, dtype=FLOAT)
large = long(queries=[512], keys=[512], heads=[8], mask=MASKS, dtype=FLOATS)
forward(Attention, sdpa, prefill + large)
forward(Attention, sdpa, short(queries=[1], keys=[128], heads=[4], mask=["none"], dtype=FLOATS, device=EVERY_DEVICE))
forward(Attention, sdpa, long(queries=[1], keys=[8192], heads=[8], mask=["none"], dtype=FLOATS))
backward(Attention, sdpa, prefill + large)

layer, sizes = {"multi_head_attention": nn.MultiheadAttention}, short(length=[16], width=[32])
forward(Layer, layer, sizes + long(length=[256], width=[512]))
backward(Layer, layer, sizes + long(length=[256], width=[512]))
