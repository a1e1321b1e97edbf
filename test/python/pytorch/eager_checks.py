"""Compiles a function of tensors, and compares its results with eager PyTorch's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

import pumice
from matching import Variant, open_device


class Function(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *x: Tensor) -> Any:
        return self.function(*x)


def check(function, *runs, atol=1e-5, target="llvm", **options) -> pumice.Module:
    """`function` gives a dict of tensors. The first run's inputs are the example."""
    module = Variant(target).compile(Function(function), example_inputs=runs[0], **options)
    model = open_device("llvm" if target == "llvm" else "vulkan").load(module)
    for inputs in runs:
        outputs = model.run({f"x_{i}": x for i, x in enumerate(inputs)})
        expected = function(*(x.clone() for x in inputs))
        assert list(outputs) == list(expected)
        for name, tensor in expected.items():
            got, wanted = outputs[name], tensor.numpy(force=True)
            label = f"{name} of {[list(x.shape) for x in inputs]}"
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), label
            if tensor.is_floating_point():
                np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=atol, err_msg=label)
            else:
                np.testing.assert_array_equal(got, wanted, err_msg=label)
    return module


def pairs(*values: float) -> tuple[Tensor, Tensor]:
    return tuple(x.clone() for x in torch.cartesian_prod(*[torch.tensor(values)] * 2).T)
