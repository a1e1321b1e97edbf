"""The tuner's candidates are too many to run. These samples have every value of every parameter."""

import random
import re
from functools import cache

import pytest

import pumice
from graphs import Graph, normal, weight
from matching import Variant, assert_match, open_device, schedules_of
from networks import RANDOM
from programs import ROOT
from pumice import _native
from test_tuning_candidates import LAYERS, count_products

# Candidates that a layer cannot fill are not listed, so these are large enough for all.
LARGE = {
    "product": Graph(
        "y = Gemm<transB=1>(a, w, b)", a=normal(133, 530), w=weight(135, 530), b=weight(135)
    ),
    "pointwise": Graph("y = Conv(x, w)", x=normal(1, 8, 13, 11), w=weight(260, 8, 1, 1)),
    "long rows": Graph("y = Softmax(x)", x=normal(3, 1030)),
    "attention": Graph(
        "y = Attention(q, k, k)", opset=23, q=normal(1, 2, 70, 16), k=normal(1, 2, 70, 16)
    ),
}
VARIANTS = [Variant("native", "fp16", "buffer"), Variant("vulkan", "fp16", "texture")]


def settings_of(schedule: str) -> set[str]:
    """Such as "#schedule.matrices fragments[2] = 8"."""
    kind = schedule.partition("<")[0]
    return {
        f"{kind} {name}[{place}] = {word}"
        for name, value in re.findall(r"(\w+) = (\[.*?\]|\w+)", schedule)
        for place, word in enumerate(re.findall(r"\w+", value))
    }


def narrow(schedule: str) -> list[str]:
    """The schedule, or if it has many matrix products, one for its fragments along each axis."""
    found = re.search(r"fragments = \[(\d+), (\d+), (\d+)\]", schedule)
    if not found or count_products(schedule) <= 16:
        return [schedule]
    m, n, k = found.groups()
    lines = f"{m}, 1, 1", f"1, {n}, 1", f"1, 1, {k}"
    return [schedule.replace(found[0], f"fragments = [{line}]") for line in lines]


@cache
def cover(variant: Variant) -> list[tuple[Graph, str, str]]:
    """Layers, keys and schedules. Each adds the most settings for what it costs to compile."""
    options = [
        (settings_of(schedule), 4 + count_products(schedule), (graph, key, schedule))
        for graph in (LAYERS | LARGE).values()
        for key, task in variant.list_tasks(graph.model).items()
        for candidate in task.schedules
        for schedule in narrow(candidate)
    ]
    random.Random(0).shuffle(options)
    chosen, covered = [], set()
    while options := [each for each in options if not each[0] <= covered]:
        settings, _, choice = max(options, key=lambda each: len(each[0] - covered) / each[1])
        chosen.append(choice)
        covered |= settings
    return chosen


def check(variant: Variant, graph: Graph, key: str, schedule: str) -> None:
    module = variant.compile_tuned(graph.model, {key: schedule})
    assert schedule.removeprefix("#schedule.") in schedules_of(module)
    outputs = open_device("vulkan").load(module).run(graph.feeds)
    assert_match(outputs, graph.expected, variant.precision)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_every_value_of_every_parameter_is_right(variant: Variant) -> None:
    for graph, key, schedule in cover(variant):
        check(variant, graph, key, schedule)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_networks_have_no_other_parameters(variant: Variant) -> None:
    """If this fails, add a layer that has them."""

    def parameters_of(schedules):
        return {each.partition("[")[0] for schedule in schedules for each in settings_of(schedule)}

    covered = parameters_of(schedule for *_, schedule in cover(variant))
    for name in "efficientnet_b0", "minilm":
        tasks = variant.list_tasks(RANDOM[name].onnx_file()).values()
        assert parameters_of({each for task in tasks for each in task.schedules[1:]}) <= covered


def test_the_largest_matrix_candidate_is_right() -> None:
    graph = LARGE["product"]
    tasks = VARIANTS[0].list_tasks(graph.model).items()
    choices = [(key, schedule) for key, task in tasks for schedule in task.schedules]
    key, largest = max(reversed(choices), key=lambda each: count_products(each[1]))
    assert count_products(largest) >= 64
    check(VARIANTS[0], graph, key, largest)


def test_candidates_for_larger_matrices_are_valid_spirv() -> None:
    """Lavapipe cannot run fragments of 16 x 16. On a GPU, the tuner checks each one's result."""
    target = pumice.Target.from_json((ROOT / "test/python/profiles/navi31.json").read_text())
    tasks = Variant(target, "fp16").list_tasks(LARGE["product"].model).values()
    choices = [(task, each) for task in tasks for each in task.schedules if count_products(each)]
    for task, schedule in random.Random(0).sample(choices, 25):
        trial = pumice.Module(_native.compile_trial(task, schedule))
        assert schedule.removeprefix("#schedule.") in schedules_of(trial)
