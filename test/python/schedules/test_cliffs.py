"""A seeded sweep of heavy layers, which are only compiled. None may take a fallback kernel.

PUMICE_CLIFF_LAYERS sets how many layers of each kind there are.
"""

import math
import os
import random
import re
from collections.abc import Callable

import onnx
import pytest

import pumice
from graphs import parse
from programs import ROOT

LAYERS = int(os.environ.get("PUMICE_CLIFF_LAYERS", "6"))
DESKTOP, NVIDIA = (
    pumice.Target.from_json((ROOT / f"test/lit/Inputs/{name}.json").read_text())
    for name in ("desktop", "fragments")
)
# Multiply-adds. Less work than this is over in a few dispatches' time, whatever the kernel.
HEAVY = 5e7

Layer = tuple[str, dict[str, list[int]], float]


def convolution(draw: random.Random, kind: str = "Conv") -> Layer:
    axes, groups = draw.choice([1, 2, 2, 3]), draw.choice([1, 1, 2, 4, 16])
    inputs, outputs = (draw.choice([8, 12, 24, 40, 48, 64, 100, 256]) for _ in range(2))
    window, stride = (
        draw.choice([[3, 7, 31, 128], [1, 2, 3, 4, 7], [1, 3]][axes - 1]),
        draw.choice([1, 2]),
    )
    sides = [draw.randint(*[(600, 4000), (28, 130), (12, 30)][axes - 1]) for _ in range(axes)]
    dilation = draw.choice([1, 1, 3]) if kind == "Conv" else 1
    attributes = f"group={groups}, strides={[stride] * axes}, dilations={[dilation] * axes}"
    channels = [groups * outputs, inputs] if kind == "Conv" else [groups * inputs, outputs]
    shapes = {"x": [1, groups * inputs, *sides], "w": channels + [window] * axes}
    pixels = math.prod(sides) / (stride**axes if kind == "Conv" else 1)
    return f"y = {kind}<{attributes}>(x, w)", shapes, pixels * math.prod(shapes["w"])


def product(draw: random.Random) -> Layer:
    m, n, k = (draw.choice([17, 50, 64, 197, 384, 1000, 1370, 4096]) for _ in range(3))
    b = draw.choice([1, 1, 3, 16])
    node, x, w = draw.choice(
        [
            ("MatMul", [b, m, k], [k, n]),
            ("MatMul", [b, m, k], [b, k, n]),
            ("Gemm<transA=1, transB=1>", [k, b * m], [n, k]),
            ('Einsum<equation="mbk,nbk->bmn">', [m, b, k], [n, b, k]),
        ]
    )
    return f"y = {node}(x, w)", {"x": x, "w": w}, b * m * n * k


def attention(draw: random.Random) -> Layer:
    heads, width = draw.choice([2, 8, 12]), draw.choice([32, 40, 64, 80, 128])
    queries, keys = (draw.choice([77, 197, 512, 1370]) for _ in range(2))
    shapes = {"x": [1, heads, queries, width], **{name: [1, heads, keys, width] for name in "kv"}}
    node = f"y = Attention<is_causal={draw.randrange(2)}>(x, k, v)"
    return node, shapes, heads * queries * keys * width


KINDS: dict[str, Callable[[random.Random], Layer]] = {
    "convolution": convolution,
    "transposed": lambda draw: convolution(draw, "ConvTranspose"),
    "product": product,
    "attention": attention,
}


def model_of(node: str, shapes: dict[str, list[int]]) -> onnx.ModelProto:
    ports = ", ".join(f"float{shape} {name}" for name, shape in shapes.items())
    model = parse(f"main({ports}) => () {{ {node} }}", opset=23)
    model.graph.output.add(name="y")
    return model


def parameter(schedule: str, name: str) -> int:
    found = re.search(rf"\b{name} = (\d+)", schedule)
    return int(found[1]) if found else 1


def reuses_loads(schedule: str) -> bool:
    """The fallback has a thread for each vec4 of the result, which loads all its own operands."""
    return parameter(schedule, "rows") * parameter(schedule, "texels") > 1


@pytest.mark.parametrize("seed", range(LAYERS))
@pytest.mark.parametrize("kind", KINDS)
def test_heavy_contractions_take_fast_kernels(kind: str, seed: int) -> None:
    draw, work = random.Random(f"{kind} {seed}"), 0.0
    while not HEAVY <= work < 400 * HEAVY:
        node, shapes, work = KINDS[kind](draw)
    for target in DESKTOP, NVIDIA, "adreno-750", "mali-g610":
        module = pumice.compile(model_of(node, shapes), target, precision="fp16")
        kernels = module._handle.plans[0].kernels
        heavy = [k.schedule for k in kernels if re.search("conv|matmul|attention", k.name)]
        assert heavy
        for schedule in heavy:
            is_fast = reuses_loads(schedule) if isinstance(target, str) else "fragments" in schedule
            assert is_fast, f"{node} of {shapes} takes {schedule}"


@pytest.mark.parametrize("seed", range(LAYERS))
def test_large_norms_fill_the_device(seed: int) -> None:
    draw = random.Random(seed)
    channels = draw.choice([32, 64, 128, 320])
    groups = draw.choice([1, 8, 32, channels])
    shape = [1, channels, draw.randint(64, 400), draw.randint(64, 400)]
    node = (
        f"p = MaxPool<kernel_shape=[2,2]>(x)  y = GroupNormalization<num_groups={groups}>(p, s, b)"
    )
    model = model_of(node, {"x": shape, "s": [channels], "b": [channels]})
    for target in DESKTOP, "adreno-750", "mali-g610":
        plan = pumice.compile(model, target, precision="fp16")._handle.plans[0]
        first = next(d for d in plan.dispatches if "rows<" in plan.kernels[d.kernel].schedule)
        assert first.groups >= 16, f"{node} of {shape}"
