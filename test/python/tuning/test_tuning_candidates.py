"""Whatever the tuner may choose is right, in the model and alone."""

import math
import random
import re
from itertools import groupby

import numpy as np
import pytest

import pumice
from graphs import Constant, Graph, exactly, integers, normal, weight
from matching import (
    COVERING,
    VULKAN_VARIANTS,
    Variant,
    assert_match,
    only_with_full,
    open_device,
    schedules_of,
)
from pumice import _native
from small_networks import residual_convolution

LAYERS = {
    "conv": residual_convolution(22, 18),
    "linear": Graph(
        "y = Gemm<transB=1>(a, w, b)", a=normal(37, 70), w=weight(19, 70), b=weight(19)
    ),
    "depthwise": Graph(
        "y = Conv<group=10, pads=[1,1,1,1]>(x, w)", x=normal(1, 10, 6, 11), w=weight(10, 1, 3, 3)
    ),
    "softmax": Graph("y = Softmax(x)", x=normal(5, 301)),
    "pool": Graph("y = MaxPool<kernel_shape=[3,3], strides=[2,2]>(x)", x=normal(2, 9, 7, 13)),
    "stem": Graph("y = Conv<strides=[2,2]>(x, w)", x=normal(1, 3, 13, 11), w=weight(9, 3, 3, 3)),
    "batched": Graph("y = MatMul(a, b)", a=normal(2, 21, 45), b=normal(2, 45, 13)),
    "vector": Graph("y = Gemm<transB=1>(a, w)", a=normal(1, 270), w=weight(23, 270)),
    "columns": Graph("y = ReduceMean(x, first)", x=normal(77, 10), first=[0]),
    # This index needs no check, unlike those of the next layer.
    "scalar": Graph(
        "c = Clip(i, first, last)  y = Gather(t, c)",
        t=weight(11),
        i=exactly(3, np.int64),
        first=0,
        last=10,
    ),
    "gather": Graph(
        "g = Gather(t, i)  y = Add(g, x)", t=weight(11, 9), i=integers(7), x=normal(7, 9)
    ),
}


def count_products(schedule: str) -> int:
    """Lavapipe takes half a second to compile each matrix product in a kernel's text."""
    found = re.search(r"fragments = \[(.*?)\]", schedule)
    prefetch = re.search(r"prefetch = (\d+)", schedule)
    copies = int(prefetch[1]) if prefetch else 1
    return copies * math.prod(map(int, found[1].split(","))) if found else 0


def sample(task, seed: str, most_products: int) -> list[str]:
    """One candidate of each kind."""
    cheap = sorted(each for each in task.schedules[1:] if count_products(each) <= most_products)
    kinds = groupby(cheap, lambda schedule: schedule.partition("<")[0])
    return [random.Random(seed).choice(list(schedules)) for _, schedules in kinds]


@pytest.mark.parametrize(
    ("name", "variant", "seed"),
    [
        pytest.param(name, v, seed, id=f"{name}-{v}-{seed}", marks=only_with_full(not is_its_turn))
        for number, name in enumerate(LAYERS)
        for v in VULKAN_VARIANTS
        for seed in range(3)
        for is_its_turn in [seed == 0 and v in (COVERING[1], COVERING[number % 4])]
    ],
)
def test_candidates_match_onnx_runtime(name: str, variant: Variant, seed: int) -> None:
    graph = LAYERS[name]
    tasks = variant.list_tasks(graph.model)
    samples = {k: sample(t, f"{name}{variant}{seed}", 2 * 4**seed) for k, t in tasks.items()}
    assert all(samples.values())
    for turn in range(max(map(len, samples.values()))):
        chosen = {key: some[turn % len(some)] for key, some in samples.items()}
        module = variant.compile_tuned(graph.model, chosen)
        used = dict(zip((k.name for k in module.kernels), schedules_of(module), strict=True))
        for key, task in tasks.items():
            assert {f"#schedule.{used[name]}" for name in task.kernels} == {chosen[key]}
        outputs = open_device("vulkan").load(module).run(graph.feeds)
        assert_match(outputs, graph.expected, variant.precision)


@pytest.mark.parametrize("name", ["linear", "depthwise", "softmax", "gather"])
def test_a_trial_runs_the_models_own_kernel_on_varied_data(name: str) -> None:
    variant, tuning = Variant("vulkan", "fp16"), _native.Tuning([], True)
    module = variant.compile(LAYERS[name].model, _tuning=tuning)
    kernels = {kernel.name: kernel.spirv for kernel in module.kernels}
    for task in tuning.tasks.values():
        trial = pumice.Module(_native.compile_trial(task, task.schedules[0]))
        model = open_device("vulkan").load(trial)
        timed = model.profile(warm_up_s=0, duration_s=0).rows[-2].kernel
        (real,) = task.kernels
        assert {kernel.name: kernel.spirv for kernel in trial.kernels}[timed] == kernels[real]
        (result,) = model.run({}).values()
        assert np.isfinite(result).all()
        assert len(np.unique(result)) > 20 or task.problem.endswith("check; i1")


def test_a_trial_has_the_models_check_but_is_not_failed_by_it() -> None:
    # A trial's random indices are from 1 to 3, so they are all out of range.
    graph = Graph("y = Gather(t, i)", t=weight(1, 9), i=integers(7, low=0, high=1))
    variant, tuning = Variant(), _native.Tuning([], True)
    kernels = {k.name: k.spirv for k in variant.compile(graph.model, _tuning=tuning).kernels}
    (task,) = [task for task in tuning.tasks.values() if "check" in task.problem]
    trial = pumice.Module(_native.compile_trial(task, task.schedules[0]))
    assert kernels[min(task.kernels)] in [kernel.spirv for kernel in trial.kernels]
    (holds,) = open_device("vulkan").load(trial).run({}).values()
    assert not holds.any()

    tuned = variant.compile_tuned(graph.model, {task.key: task.schedules[-1]})
    assert task.schedules[-1].removeprefix("#schedule.") in schedules_of(tuned)
    with pytest.raises(pumice.BadInputError, match="node 'y'"):
        open_device("vulkan").load(tuned).run({"i": np.ones(7, np.int64)})


def test_keys_ignore_names_and_weights_but_nothing_else() -> None:
    def keys(text="y = Gemm(a, w, b)", rows=5, scale=1.0, precision="fp32", storage="auto"):
        w, b = Constant(normal(8, 12, scale=scale)), Constant(normal(1, scale=scale))
        graph = Graph(text, a=normal(rows, 8), w=w, b=b)
        return frozenset(Variant("vulkan", precision, storage).list_tasks(graph.model))

    assert keys() == keys("[head] z = Gemm(a, w, b)") == keys(scale=3)
    others = keys(rows=6), keys(precision="fp16"), keys("g = Gemm(a, w, b)  y = Relu(g)")
    assert len({keys(), *others}) == 4
