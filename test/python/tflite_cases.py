"""What the tests of TensorFlow Lite's operators share."""

from collections.abc import Callable
from pathlib import Path

import pytest

from matching import Variant, only_with_full
from tflite_files import Net, Q, Ref, open_litert, run_litert

Case = Callable[[Net], object]
IMAGE = 2, 6, 7, 4
ONE, TWO = {"strideH": 1, "strideW": 1}, {"strideH": 2, "strideW": 2}
RELU, RELU1, RELU6, TANH = ({"fusedActivationFunction": number} for number in (1, 2, 3, 4))
WINDOW = {"filterHeight": 3, "filterWidth": 2}
FLAGS = [{}, {"alignCorners": True}, {"halfPixelCenters": True}]


def each(names: str, case: Callable[[Net, str], object]) -> Case:
    """One file with these operators side by side."""
    return lambda n: [case(n, name) for name in names.split()]


def lstm_weights(n: Net, *, full: bool = False, kind: str | Q = "float32") -> list:
    """For 3 inputs and 4 cells. A full one has peepholes and a projection, but no input gate."""
    outputs = 2 if full else 4

    def gates(*shape: int, kind: str | Q = "float32") -> list:
        return [None if full and gate == 0 else n.w(*shape, kind=kind) for gate in range(4)]

    peepholes = [None, n.w(4), n.w(4)] if full else [None] * 3
    projection = [n.w(2, 4), n.w(2)] if full else [None] * 2
    weights = gates(4, 3, kind=kind) + gates(4, outputs, kind=kind)
    return weights + peepholes + gates(4) + projection


def lstm(n: Net, x: Ref, op: str = "UNIDIRECTIONAL_SEQUENCE_LSTM", **options: object) -> Ref:
    weights = lstm_weights(n, kind=options.pop("kind", "float32"))
    return n(op, x, *weights, n.variable(2, 4), n.variable(2, 4), *[None] * 4, **TANH, **options)


def in_each_setting(cases: dict[str, Case]) -> pytest.MarkDecorator:
    """By default on the CPU with shuffled inputs. With --full, also on Vulkan with plain ones."""
    settings = [
        pytest.param(case, target, id=f"{name}-{target}", marks=only_with_full(target != "llvm"))
        for name, case in cases.items()
        for target in ("llvm", "native")
    ]
    return pytest.mark.parametrize(("case", "target"), settings)


def run_both(case: Case, target: str, folder: Path) -> list[tuple[dict, dict]]:
    """Runs twice, because variables last from run to run."""
    net = Net(shuffled=target == "llvm")
    case(net)
    path = net.save(folder / "case.tflite")
    litert, model = open_litert(path, net.kernels), Variant(target).load(path)
    return [(model.run(net.feeds), run_litert(litert, net.feeds)) for _ in range(2)]
