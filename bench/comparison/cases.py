"""What is timed: whole networks and single operators, with inputs and the right outputs."""

import fcntl
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

import oracle
from networks import CACHE, RANDOM, Network

from .module_cases import HELD_OUT, LAYERS, WIDE, ModuleCase


@dataclass(frozen=True)
class Case:
    """A model with one output. Rows, along the first axis, do not depend on each other."""

    name: str
    title: str

    def feeds(self) -> oracle.Arrays:
        raise NotImplementedError

    def model(self) -> Path | onnx.ModelProto:
        """Its number of rows may be open."""
        raise NotImplementedError


@dataclass(frozen=True)
class Whole(Case):
    network: Network

    def feeds(self) -> oracle.Arrays:
        return self.network.feeds()

    def model(self) -> Path:
        CACHE.mkdir(parents=True, exist_ok=True)
        with (CACHE / f"{self.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # One process exports it, and the others wait.
            return self.network.onnx_file()


@dataclass(frozen=True)
class Operator(Case):
    """One ONNX operator. Its ports are in fp16, so nothing is converted."""

    kind: str
    inputs: tuple[tuple[int, ...], ...]
    weights: tuple[tuple[int, ...], ...] = ()

    def feeds(self) -> oracle.Arrays:
        return {f"x{at}": _random(shape, at) for at, shape in enumerate(self.inputs)}

    def constants(self) -> oracle.Arrays:
        return {f"w{at}": _random(shape, 100 + at) for at, shape in enumerate(self.weights)}

    def model(self) -> onnx.ModelProto:
        constants = self.constants()
        ports = {f"x{at}": f"float16[rows, {shape[1]}]" for at, shape in enumerate(self.inputs)}
        model = onnx.parser.parse_model(
            f"""<ir_version: 10, opset_import: ["": 20]>
            main({", ".join(f"{port} {name}" for name, port in ports.items())})
            => (float16[rows, {self.columns}] y) {{
                y = {self.kind}({", ".join([*ports, *constants])})
            }}"""
        )
        tensors = (onnx.numpy_helper.from_array(array, name) for name, array in constants.items())
        model.graph.initializer.extend(tensors)
        return model

    @property
    def columns(self) -> int:
        return (self.inputs + self.weights)[-1][-1]

    @property
    def operations(self) -> int:
        """Of a matrix product."""
        return 2 * math.prod(self.inputs[0]) * self.columns

    @property
    def bytes(self) -> int:
        """Read and written."""
        shapes = *self.inputs, *self.weights, (self.inputs[0][0], self.columns)
        return 2 * sum(map(math.prod, shapes))


class Reference:
    """A case's inputs, and what ONNX Runtime makes of some rows, the first and last among them."""

    def __init__(self, case: Case, feeds: oracle.Arrays | None = None) -> None:
        self.feeds = feeds or case.feeds()
        self.model = case.model()
        self.options: dict[str, Any] = {"shapes": {n: x.shape for n, x in self.feeds.items()}}
        rows = len(next(iter(self.feeds.values())))
        checked = min(rows, 4 if isinstance(case, Whole) else 200)
        self._rows = np.linspace(0, rows - 1, checked).round().astype(int)
        some = {name: array[self._rows] for name, array in self.feeds.items()}
        (self._expected,) = oracle.reference(self.model, some).values()

    def error(self, output: NDArray[Any]) -> float:
        return oracle.mismatch(output[self._rows], self._expected)


def _random(shape: tuple[int, ...], seed: int) -> NDArray[np.float16]:
    """To be quick, a large array repeats itself, with a prime period."""
    period = min(math.prod(shape), 2**22 - 3)
    return np.resize(np.random.default_rng(seed).normal(size=period).astype(np.float16), shape)


def _whole(name: str, title: str) -> Whole:
    return Whole(name, title, RANDOM[name])


def _batched(name: str, title: str, batch: int) -> Whole:
    return Whole(f"{name}_x{batch}", f"{title} x {batch}", replace(RANDOM[name], batch=batch))


def _product(m: int, n: int, k: int) -> Operator:
    return Operator(f"{m}x{n}x{k}", f"{m} x {n} x {k}", "MatMul", ((m, k),), ((k, n),))


_LARGE = (32768, 4096)  # 256 MiB

SECTIONS: dict[str, Sequence[Case | ModuleCase]] = {
    "networks": [
        _whole("resnet18", "ResNet-18"),
        _whole("resnet50", "ResNet-50"),
        _whole("mobilenet_v2", "MobileNetV2"),
        _whole("efficientnet_b0", "EfficientNet-B0"),
        _whole("vit_b_16", "ViT-B/16"),
        _whole("bert_base", "BERT-base"),
        _whole("minilm", "MiniLM-L6"),
        _whole("tiny", "Tiny"),
    ],
    "others": [
        _whole("convnext_tiny", "ConvNeXt-T"),
        _whole("distilbert", "DistilBERT"),
        _whole("whisper_encoder", "Whisper-tiny's encoder"),
    ],
    "batches": [_batched("resnet50", "ResNet-50", 32), _batched("bert_base", "BERT-base", 32)],
    "products": [
        _product(1, 4096, 4096),
        _product(128, 768, 768),
        _product(128, 768, 3072),
        _product(128, 3072, 768),
        _product(197, 2304, 768),
        _product(1024, 1024, 1024),
        _product(2048, 2048, 2048),
        _product(4096, 4096, 4096),
    ],
    "bandwidth": [
        Operator("copy", "Copy", "Identity", (_LARGE,)),
        Operator("add", "Add", "Add", (_LARGE, _LARGE)),
        Operator("gelu", "GELU", "Gelu", (_LARGE,)),
        Operator("softmax", "Softmax", "Softmax", (_LARGE,)),
        Operator("layer_norm", "Layer norm", "LayerNormalization", (_LARGE,), (_LARGE[1:],) * 2),
    ],
    "layers": LAYERS,
    "wide": WIDE,
    "held-out": HELD_OUT,
}

CASES = {case.name: case for cases in SECTIONS.values() for case in cases}
# These run only when they are named.
UNLISTED = {"tiny"}
CONVOLUTIONAL = {"resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0", "tiny"}
