"""Builds the PyTorch modules of module_cases.py, with their inputs and right outputs."""

import copy
import inspect
import io
import warnings
from functools import cached_property, lru_cache
from typing import Any

import onnx
import torch
from numpy.typing import NDArray
from torch import nn

import oracle
from networks import MIN_SENSITIVITY

from ..module_cases import Layer, ModuleCase
from . import diffusion, layers, recurrent, speech, text, vision

RECIPES = {
    name: recipe
    for file in (layers, vision, speech, text, diffusion, recurrent)
    for name, recipe in inspect.getmembers(file, inspect.isfunction)
    if recipe.__module__ == file.__name__ and not name.startswith("_")
}


class ModuleReference:
    """A case's module and inputs, and what eager PyTorch makes of them in fp32 on the CPU.

    A layer's weights and inputs are first rounded to fp16, as its engines get them.
    """

    def __init__(self, case: ModuleCase) -> None:
        torch.manual_seed(0)
        with torch.no_grad():
            self.recipe = RECIPES[case.recipe](*case.arguments)
            self.module = self.recipe.module.eval()
            self.inputs = self.recipe.sample()
            self._is_layer = isinstance(case, Layer)
            if self._is_layer:
                self.module.half().float()
                self.inputs = [x.half() if x.is_floating_point() else x for x in self.inputs]
            self._expected = self._run(self.inputs)
            if not self._is_layer:
                distance = oracle.relative_error(self._run(self.recipe.sample()), self._expected)
                if not MIN_SENSITIVITY <= distance < float("inf"):
                    raise RuntimeError(f"two inputs give outputs {distance:.1%} apart")
        names = list(inspect.signature(self.module.forward).parameters)[: len(self.inputs)]
        self.feeds = {name: x.numpy() for name, x in zip(names, self.inputs, strict=True)}

    @cached_property
    def model(self) -> nn.Module | onnx.ModelProto:
        """What Pumice compiles: the module itself, or its trace."""
        module = copy.deepcopy(self.module).half() if self._is_layer else self.module
        if not self.recipe.is_traced:
            return module
        file = io.BytesIO()
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                module,
                tuple(self.inputs),
                file,
                input_names=list(self.feeds),
                opset_version=17,
                do_constant_folding=False,
                dynamo=False,
            )
        return onnx.load_from_string(file.getvalue())

    @property
    def options(self) -> dict[str, Any]:
        return {} if self.recipe.is_traced else {"example_inputs": tuple(self.inputs)}

    def error(self, output: NDArray[Any]) -> float:
        if output.shape != self._expected.shape:
            raise ValueError(f"the output has the shape {output.shape}, not {self._expected.shape}")
        return oracle.mismatch(output, self._expected)

    def _run(self, inputs: list[torch.Tensor]) -> NDArray[Any]:
        return self.module(*(x.float() if x.is_floating_point() else x for x in inputs)).numpy()


refer = lru_cache(1)(ModuleReference)
