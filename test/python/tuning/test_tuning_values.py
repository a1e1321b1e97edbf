"""Schedules as users' tuning files hold them. Each of these must apply in every later release.

Among them they have every value that a file may give a parameter, and a file can ask for no other.
"""

import json
import math
import re
from dataclasses import dataclass
from functools import cache, cached_property

import pytest

import pumice
from graphs import Graph, normal, weight
from matching import assert_match, only_with_full, open_device
from pumice import _native
from pumice._tuning.whole import with_winners
from rigged import schedules_of

# Lavapipe runs no larger workgroup. Only a GPU's tuner checks the results of those.
MOST_THREADS = 256


@cache
def roomy_target() -> pumice.Target:
    target = json.loads(open_device("vulkan").target.to_json())
    target["limits"]["workgroup_size"] = 1024
    return pumice.Target.from_json(json.dumps(target))


@dataclass
class Kind:
    graph: Graph
    # It has a pair of braces for each number in a row, and one for the flags that end the row.
    text: str
    rows: list[tuple]
    # So many rows run without --full.
    always: int

    def schedule(self, row: tuple) -> str:
        target = json.loads(open_device("vulkan").target.to_json())
        shapes = [each for each in target["matrix_shapes"] if each["accumulator"] == "F32"]
        shape = max([each[axis] for axis in "mnk"] for each in shapes)
        text = self.text.format(*row).replace("SHAPE", str(shape))
        return text.replace("SIZE", str(target["subgroup_size"]))

    def compile(self, schedules: dict[str, str]) -> tuple[pumice.Module, _native.Tuning]:
        tuning = with_winners(schedules)
        options = {"precision": "fp16", "accumulate": "fp16", "storage": "buffer"}
        return pumice.compile(self.graph.model, roomy_target(), _tuning=tuning, **options), tuning

    def apply(self, row: tuple) -> pumice.Module:
        schedule = self.schedule(row)
        module, _ = self.compile({self.key: f"#schedule.{schedule}"})
        # A default is not printed.
        assert re.sub(r", (prefetch|splits) = 1\b", "", schedule) in schedules_of(module)
        return module

    def is_large(self, row: tuple) -> bool:
        if "<subgroups" in self.text:
            grid = row[: self.text.partition("fragments")[0].count("{}")]
            return 32 * math.prod(grid) > MOST_THREADS
        return "<threads = {}" in self.text and row[0] > MOST_THREADS

    @cached_property
    def key(self) -> str:
        # A convolution comes with a copy of its input.
        tasks = self.compile({})[1].tasks.items()
        (key,) = [key for key, task in tasks if "copy" not in min(task.kernels)]
        return key


CONV = Graph("y = Conv<pads=[1,1,1,1]>(x, w)", x=normal(1, 12, 3, 9), w=weight(18, 12, 3, 3))
ATTENTION = Graph("y = Attention(q, k, k)", opset=23, q=normal(1, 2, 19, 4), k=normal(1, 2, 70, 4))
SUBGROUPS = ", subgroup_size = SIZE"

KINDS = {
    "tiles": Kind(
        CONV,
        "tiles<threads = {}, columns = {}, rows = {}, texels = {}, unroll = {}, split = {}{}>",
        [
            (256, 1, 1, 1, 1, 1, ""),
            (8, 2, 2, 2, 2, 2, ", flat = true, peel = true"),
            (16, 3, 3, 1, 3, 4, ", half_sums = true, buffer_weights = true"),
            (32, 4, 4, 1, 4, 8, ""),
            (64, 5, 5, 1, 2, 16, ""),
            (128, 6, 6, 1, 1, 32, ""),
            (64, 7, 7, 1, 1, 1, ""),
            (64, 8, 8, 1, 1, 1, ""),
            (64, 9, 1, 4, 5, 1, ""),
            (64, 10, 1, 1, 6, 1, ""),
            (64, 11, 1, 1, 7, 1, ""),
            (64, 12, 1, 1, 8, 1, ""),
            (64, 13, 1, 1, 25, 1, ""),
            *[(128, columns, 1, 1, 1, 1, "") for columns in (14, 15, 16, 32, 64, 128)],
        ],
        always=3,
    ),
    "rows": Kind(
        Graph("y = Softmax(x)", x=normal(5, 301)),
        "rows<threads = {}, team = {}{}>",
        [
            (256, 1, ""),
            (64, 64, SUBGROUPS),
            *[(threads, threads, "") for threads in (128, 256, 512, 1024)],
            *[(64, team, "") for team in (2, 4, 8, 16, 32)],
        ],
        always=2,
    ),
    "vectors": Kind(
        Graph("y = Gemm<transB=1>(a, w)", a=normal(3, 270), w=weight(23, 270)),
        "vectors<threads = {}, team = {}, rows = {}, columns = {}, unroll = {}{}>",
        [
            (256, 1, 1, 4, 1, ""),
            (64, 64, 2, 8, 2, SUBGROUPS + ", staged = true"),
            (64, 2, 3, 4, 1, ""),
            (64, 4, 4, 4, 1, ""),
            (64, 8, 1, 4, 4, ""),
            (64, 16, 1, 16, 1, ""),
            (64, 32, 1, 4, 1, ""),
            *[(threads, threads, 1, 4, 1, "") for threads in (128, 256, 512, 1024)],
        ],
        always=2,
    ),
    "matrices": Kind(
        CONV,
        "matrices<shape = SHAPE, subgroups = [{}, {}, {}], fragments = [{}, {}, {}], "
        "subgroup_size = SIZE, prefetch = {}{}>",
        [
            (1, 1, 1, 1, 1, 1, 2, ", double_buffer = true, lag = true"),
            (2, 4, 2, 1, 1, 1, 4, ""),
            (4, 2, 1, 2, 1, 2, 1, ""),
            (1, 1, 4, 3, 2, 1, 1, ""),
            (1, 1, 8, 4, 1, 1, 1, ""),
            (1, 1, 1, 1, 3, 1, 1, ""),
            (1, 1, 1, 1, 4, 1, 1, ""),
            *[(1, 1, 1, 1, 1, levels, 1, "") for levels in (3, 4, 8)],
        ],
        always=1,
    ),
    "direct_matrices": Kind(
        CONV,
        "direct_matrices<subgroups = [{}, {}, {}], fragments = [{}, {}, {}], prefetch = {}{}>",
        [
            (1, 1, 1, 1, 1, 1, 1, ""),
            (2, 2, 2, 2, 1, 1, 2, ", staged = true"),
            (4, 1, 1, 3, 2, 1, 3, ""),
            (1, 4, 1, 4, 1, 2, 1, ""),
            (1, 1, 4, 1, 3, 1, 4, ""),
            (8, 1, 1, 1, 4, 1, 1, ""),
            (1, 8, 1, 6, 1, 1, 1, ""),
            (1, 1, 8, 1, 1, 4, 1, ""),
            (1, 1, 1, 8, 1, 1, 1, ""),
            (1, 1, 16, 1, 1, 1, 1, ""),
        ],
        always=0,
    ),
    "attention_teams": Kind(
        ATTENTION,
        "attention_teams<threads = {}, slices = {}, parts = {}, rows = {}, keys = {}{}>",
        [
            (256, 1, 1, 1, 4, ""),
            (64, 2, 2, 2, 8, ""),
            (128, 4, 4, 4, 4, ""),
            (64, 8, 8, 3, 4, ""),
            (256, 16, 16, 1, 4, ""),
            (64, 32, 1, 1, 4, ""),
            (1024, 16, 4, 1, 4, ""),
            (64, 64, 1, 1, 4, ""),
            *[(max(parts, 64), 1, parts, 1, 4, "") for parts in (32, 64, 128, 256, 512)],
        ],
        always=2,
    ),
    "attention_tiles": Kind(
        ATTENTION,
        "attention_tiles<threads = {}, columns = {}, rows = {}{}>",
        [(256, 32, 2, ""), (128, 16, 4, ""), (64, 8, 8, ""), (64, 4, 2, "")],
        always=1,
    ),
    "attention_matrices": Kind(
        ATTENTION,
        "attention_matrices<shape = SHAPE, subgroups = [{}, {}], fragments = [{}, {}], "
        "subgroup_size = SIZE{}>",
        [
            (1, 2, 1, 1, ""),
            (2, 1, 1, 8, ""),
            (4, 3, 1, 2, ""),
            (8, 1, 1, 4, ""),
            (1, 4, 2, 1, ""),
            *[(1, across, 1, 1, "") for across in range(5, 17)],
        ],
        always=1,
    ),
    "attention_subgroups": Kind(
        ATTENTION,
        "attention_subgroups<subgroups = [{}, {}], fragments = [{}, {}]{}>",
        [
            (1, 1, 1, 2, ""),
            (2, 2, 2, 1, ", double_buffer = true"),
            (4, 1, 1, 4, ""),
            *[(down, 1, 1, 1, "") for down in (6, 8, 12, 16)],
            *[(1, across, 1, 1, "") for across in (3, 4, 8)],
        ],
        always=0,
    ),
    "splits": Kind(
        ATTENTION,
        "attention_teams<threads = 64, slices = 1, parts = 2, rows = 1, keys = 4, splits = {}{}>",
        [(2**power, "") for power in (1, 0, *range(2, 6))],
        always=1,
    ),
}


@pytest.mark.parametrize(
    ("kind", "row"),
    [
        pytest.param(kind, row, id=f"{name}-{number}", marks=only_with_full(number >= kind.always))
        for name, kind in KINDS.items()
        for number, row in enumerate(kind.rows)
        if not kind.is_large(row)
    ],
)
def test_a_recorded_schedule_applies_and_is_right(kind: Kind, row: tuple) -> None:
    outputs = open_device("vulkan").load(kind.apply(row)).run(kind.graph.feeds)
    assert_match(outputs, kind.graph.expected, "fp16")


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_each_applies_and_gives_valid_spirv(kind: Kind) -> None:
    for row in kind.rows:
        kind.apply(row)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_the_values_next_to_those_are_refused(kind: Kind) -> None:
    first = kind.rows[0]
    for place in range(len(first) - 1):
        tested = {row[place] for row in kind.rows}
        gaps = sorted({value + 1 for value in tested} - tested)
        for value in {min(tested) // 2, gaps[0], gaps[-1], max(tested) * 2}:
            schedule = kind.schedule((*first[:place], value, *first[place + 1 :]))
            _, tuning = kind.compile({kind.key: f"#schedule.{schedule}"})
            assert tuning.outdated == {kind.key}, schedule
