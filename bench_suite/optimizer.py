"""One step of each optimizer, in each of its implementations."""

import torch
from torch import optim

from ._cases import Case, Operator, forward, long, short


class Step(Case):
    def init(self, op_func: Operator, tensors: int, N: int, kind: str, device: str) -> None:
        parameters = [self.rand((N,), device).requires_grad_() for _ in range(tensors)]
        for parameter in parameters:
            parameter.grad = torch.rand_like(parameter)
        self.optimizer = op_func(parameters, **({"foreach": False} if kind == "loop" else {kind: True}))
        self.optimizer.step()  # The first step only creates the state.
        self.inputs = {}

    def forward(self) -> None:
        self.optimizer.step()


def sgd(parameters: list[torch.Tensor], **options: bool) -> optim.Optimizer:
    return optim.SGD(parameters, lr=0.01, momentum=0.9, **options)


for optimizers, kinds in (
    ({"sgd_step": sgd, "adam_step": optim.Adam, "adamw_step": optim.AdamW}, ["loop", "foreach", "fused"]),
    ({"rmsprop_step": optim.RMSprop, "adagrad_step": optim.Adagrad}, ["loop", "foreach"]),
):
    forward(Step, optimizers, short(tensors=[4], N=[4096], kind=kinds) + long(tensors=[64], N=[65_536], kind=kinds))
