"""The compilation variants that tests cover, and the tolerances for comparing results."""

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
from pumice import _native
from pumice._tuning.whole import with_winners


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

    def list_tasks(self, model: Any, **options: Any) -> dict[str, _native.TuningTask]:
        """The distinct dispatches that the tuner would see, by their keys."""
        tuning = _native.Tuning([], True)
        self.compile(model, _tuning=tuning, **options)
        return tuning.tasks

    def compile_tuned(self, model: Any, schedules: dict[str, str]) -> pumice.Module:
        return self.compile(model, _tuning=with_winners(schedules))

    def check(self, graph: Graph) -> None:
        assert_match(self.load(graph.model).run(graph.feeds), graph.expected, self.precision)

    def __str__(self) -> str:
        return f"{self.target}-{self.precision}-{self.storage}"


VULKAN_VARIANTS = [
    Variant(*choice)
    for choice in itertools.product(["vulkan", "native"], ["fp32", "fp16"], ["buffer", "texture"])
]
CPU_VARIANTS = [Variant("llvm", "fp32"), Variant("llvm", "fp16")]

# A pairwise covering set: it has every pair of values of target, precision and storage.
COVERING = [
    Variant("vulkan", "fp16", "texture"),
    Variant("native", "fp16", "buffer"),
    Variant("vulkan", "fp32", "buffer"),
    Variant("native", "fp32", "texture"),
]


def only_with_full(condition: bool) -> list[pytest.MarkDecorator]:
    return [pytest.mark.full] if condition else []


def _in_each(variants: list[Variant]) -> pytest.MarkDecorator:
    always = COVERING + CPU_VARIANTS
    cases = [pytest.param(v, id=str(v), marks=only_with_full(v not in always)) for v in variants]
    return pytest.mark.parametrize("variant", cases)


in_vulkan_variants = _in_each(VULKAN_VARIANTS)
in_every_variant = _in_each(VULKAN_VARIANTS + CPU_VARIANTS)


def for_each(graphs: dict[str, Graph]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("graph", graphs.values(), ids=graphs.keys())


def shared_out(graphs: dict[str, Graph]) -> pytest.MarkDecorator:
    """Assigns the covering variants to the graphs round-robin. With --full, each runs in all."""
    cases = [
        pytest.param(graph, v, id=f"{name}-{v}", marks=only_with_full(v != turn))
        for (name, graph), turn in zip(graphs.items(), itertools.cycle(COVERING))
        for v in VULKAN_VARIANTS + CPU_VARIANTS
    ]
    return pytest.mark.parametrize(("graph", "variant"), cases)


def assert_match(actual: oracle.Arrays, expected: oracle.Arrays, precision: str = "fp32") -> None:
    """Finite floats must be within the precision's tolerance, and everything else exact.

    The L2 bound alone would miss a few wrong elements in a large tensor, so each has a bound too.
    """
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        got = actual[name]
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), name
        close = np.isfinite(wanted) & (wanted.dtype.kind == "f")
        np.testing.assert_array_equal(got[~close], wanted[~close], err_msg=name)
        tolerance = oracle.TOLERANCE["fp16" if wanted.dtype == np.float16 else precision]
        got, wanted = got[close], wanted[close]
        errors = oracle.element_errors(got, wanted)
        wrong = np.count_nonzero(errors > oracle.ELEMENT_FACTOR * tolerance)
        assert not wrong, (
            f"{name} is wrong in {wrong} of {close.size} elements, and most of all at "
            f"{np.argwhere(close)[errors.argmax()].tolist()}: "
            f"{got[errors.argmax()]} should be {wanted[errors.argmax()]}"
        )
        assert oracle.relative_error(got, wanted) <= tolerance, name


def take_detections(outputs: oracle.Arrays) -> oracle.Arrays:
    """Removes and returns the outputs of a detector that follow its non-maximum suppression."""
    return {name: outputs.pop(name) for name in ("boxes", "scores", "labels")}


def assert_partners(actual: oracle.Arrays, expected: oracle.Arrays) -> None:
    """Matches detections by overlap, since rounding may reorder them or move a few past a cut."""
    ours, theirs = actual["boxes"][:, np.newaxis], expected["boxes"]
    sides = np.minimum(ours[..., 2:], theirs[:, 2:]) - np.maximum(ours[..., :2], theirs[:, :2])
    overlap = sides.clip(0).prod(-1)
    union = sum((boxes[..., 2:] - boxes[..., :2]).prod(-1) for boxes in (ours, theirs)) - overlap
    partners = (overlap >= 0.9 * union) & (actual["labels"][:, np.newaxis] == expected["labels"])
    assert min(partners.shape) >= 10
    assert partners.any(0).mean() >= 0.95
    assert partners.any(1).mean() >= 0.95


def needs(module: pumice.Module) -> dict[str, Any]:
    """Returns what the module requires of a device, as a target's JSON."""
    return json.loads(module._handle.plans[0].needs.to_json())


def matrix_shape(accumulator: str = "F32") -> tuple[list[int], int]:
    """Returns the device's largest cooperative matrix with these sums, and its subgroup size."""
    target = json.loads(open_device("vulkan").target.to_json())
    shapes = [each for each in target["matrix_shapes"] if each["accumulator"] == accumulator]
    return max([each[axis] for axis in "mnk"] for each in shapes), target["subgroup_size"]


def splitting(splits: int) -> str:
    """The end of a schedule's text. A default is not printed."""
    return f", splits = {splits}" if splits > 1 else ""


def schedules_of(module: pumice.Module) -> list[str]:
    return [kernel.schedule for kernel in module._handle.plans[0].kernels]


def count_dispatches(module: pumice.Module) -> int:
    return len(module._handle.plans[0].dispatches)
