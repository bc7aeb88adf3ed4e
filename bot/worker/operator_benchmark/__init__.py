"""Our implementation of the authoring API of PyTorch's operator_benchmark."""

from .base import TorchBenchmarkBase
from .cases import (
    generate_pt_gradient_test,
    generate_pt_gradient_tests_from_op_list,
    generate_pt_test,
    generate_pt_tests_from_op_list,
)
from .configs import config_list, cross_product_configs, op_list

__all__ = [
    "TorchBenchmarkBase",
    "config_list",
    "cross_product_configs",
    "generate_pt_gradient_test",
    "generate_pt_gradient_tests_from_op_list",
    "generate_pt_test",
    "generate_pt_tests_from_op_list",
    "op_list",
]
