"""The ways to compile that tests cover, and what it means for a result to match."""

import itertools
import json
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pytest

import oracle
import pumice
from graphs import Graph


@cache
def open_device(spec: str) -> pumice.Device:
    return pumice.device(spec)


@dataclass(frozen=True)
class Variant:
    target: str | pumice.Target = "vulkan"
    precision: str = "fp32"
    storage: str = "auto"

    def compile(self, model: Any, **options: Any) -> pumice.Module:
        return pumice.compile(
            model, self.target, precision=self.precision, storage=self.storage, **options
        )

    def load(self, model: Any, **options: Any) -> pumice.Model:
        device = open_device("llvm" if self.target == "llvm" else "vulkan")
        return device.load(self.compile(model, **options))

    def check(self, graph: Graph) -> None:
        assert_match(self.load(graph.model).run(graph.feeds), graph.expected, self.precision)

    def __str__(self) -> str:
        return f"{self.target}-{self.precision}-{self.storage}"


VULKAN_VARIANTS = [
    Variant(*choice)
    for choice in itertools.product(["vulkan", "native"], ["fp32", "fp16"], ["buffer", "texture"])
]
ALL_VARIANTS = [*VULKAN_VARIANTS, Variant("llvm", "fp32"), Variant("llvm", "fp16")]

in_every_variant = pytest.mark.parametrize("variant", ALL_VARIANTS, ids=str)
in_vulkan_variants = pytest.mark.parametrize("variant", VULKAN_VARIANTS, ids=str)


def for_each(graphs: dict[str, Graph]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("graph", graphs.values(), ids=graphs.keys())


def assert_match(actual: oracle.Arrays, expected: oracle.Arrays, precision: str = "fp32") -> None:
    """Finite floats must be within the precision's tolerance, and everything else exact."""
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        got = actual[name]
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), name
        close = np.isfinite(wanted) & (wanted.dtype.kind == "f")
        np.testing.assert_array_equal(got[~close], wanted[~close], err_msg=name)
        tolerance = oracle.TOLERANCE["fp16" if wanted.dtype == np.float16 else precision]
        assert oracle.relative_error(got[close], wanted[close]) <= tolerance, name


def needs(module: pumice.Module) -> dict[str, Any]:
    """What the module asks of a device, in the terms of a target's JSON."""
    return json.loads(module._handle.plans[0].needs.to_json())


def count_dispatches(module: pumice.Module) -> int:
    return len(module._handle.plans[0].dispatches)
