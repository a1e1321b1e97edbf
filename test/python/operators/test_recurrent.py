"""RNN, GRU and LSTM against ONNX Runtime."""

import json
from typing import Any

import numpy as np
import pytest

import pumice
from forms import check_sizes
from graphs import Constant, Graph, exactly, integers, normal, quarters, scales
from matching import (
    Variant,
    assert_match,
    count_dispatches,
    open_device,
    schedules_of,
    shared_out,
)

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent(
    kind: str,
    attributes: str = "",
    steps: int = 3,
    lengths: list[int] | None = None,
    batch: int = 3,
    hidden: int = 5,
) -> Graph:
    """With every optional input and output."""
    directions = 2 if "bidirectional" in attributes else 1
    width = GATES[kind] * hidden
    inputs = {
        "x": normal(steps, batch, 7),
        "w": Constant(normal(directions, width, 7, scale=0.4)),
        "r": Constant(normal(directions, width, hidden, scale=0.67 / hidden**0.5)),
        "b": Constant(normal(directions, 2 * width, scale=0.3)),
        "lengths": exactly(lengths, np.int32),
        "h": normal(directions, batch, hidden),
    }
    if kind == "LSTM":
        inputs["c"] = normal(directions, batch, hidden)
        inputs["p"] = Constant(normal(directions, 3 * hidden, scale=0.3))
    names = ", ".join(inputs)
    if lengths is None:
        names = names.replace("lengths", '""')
        del inputs["lengths"]
    outputs = "y, last, cell" if kind == "LSTM" else "y, last"
    settings = ", ".join(filter(None, [f"hidden_size={hidden}", attributes]))
    return Graph(f"{outputs} = {kind}<{settings}>({names})", **inputs)


def quantized_lstm(directions: int, steps: int, dtype: Any, per_column: bool) -> Graph:
    """Weights of 7 bits, with which ONNX Runtime's sums do not saturate on AVX2."""
    hidden, features, middle = 6, 200, 64 if dtype == np.uint8 else 0
    parameters = (directions, 4 * hidden) if per_column else (directions,)

    def codes(depth: int) -> Constant:
        shape = directions, depth, 4 * hidden
        return Constant(integers(*shape, low=middle - 63, high=middle + 64, dtype=dtype))

    direction = "bidirectional" if directions == 2 else "forward"
    return Graph(
        f"""
        y, last, cell = com.microsoft.DynamicQuantizeLSTM<
            hidden_size={hidden}, direction="{direction}">(
                x, w, r, b, "", h, c, "", w_scale, zero, r_scale, zero)
        """,
        x=quarters(steps, 2, features),
        w=codes(features),
        r=codes(hidden),
        b=Constant(normal(directions, 8 * hidden, scale=0.3)),
        **dict.fromkeys("hc", quarters(directions, 2, hidden)),
        w_scale=scales(0.001, *parameters),
        r_scale=scales(0.005, *parameters),
        zero=Constant(integers(*parameters, low=middle, high=middle + 1, dtype=dtype)),
    )


GRAPHS = {
    "rnn-reverse": recurrent("RNN", 'direction="reverse", activations=["Relu"]', 40, [40, 1, 17]),
    "gru": recurrent("GRU", "clip=0.7", 2),
    "gru-late-reset": recurrent(
        "GRU", 'direction="bidirectional", linear_before_reset=1', 37, [5, 37, 0]
    ),
    "lstm-bidirectional": recurrent("LSTM", 'direction="bidirectional"', 41, [41, 2, 30]),
    "lstm-quantized": quantized_lstm(1, 3, np.uint8, per_column=False),
    "lstm-quantized-by-column": quantized_lstm(2, 11, np.int8, per_column=True),
    "lstm-coupled": recurrent("LSTM", "input_forget=1, clip=0.5", 2),
    "lstm-activations": recurrent(
        "LSTM",
        'activations=["HardSigmoid", "LeakyRelu", "ScaledTanh"],'
        "activation_alpha=[0.3, 0.2, 1.5], activation_beta=[0.4, 0.7]",
        1,
    ),
    "gru-early-reset": recurrent("GRU", 'direction="bidirectional"', 75, [75, 0, 9]),
    "lstm-other-activations-backwards": recurrent(
        "LSTM",
        'direction="bidirectional", activations=["Sigmoid", "Tanh", "Tanh", '
        '"Sigmoid", "Softsign", "Tanh"]',
        11,
        [11, 2, 7],
    ),
    "lstm-last-state-only": Graph(
        '"", last = LSTM<hidden_size=9>(x, w, r)',
        outputs=["last"],
        x=normal(50, 1, 3),
        w=normal(1, 36, 3, scale=0.5),
        r=normal(1, 36, 9, scale=0.3),
    ),
}


@shared_out(GRAPHS)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


def test_a_longer_sequence_makes_no_longer_plan() -> None:
    short, long = (Variant().compile(recurrent("LSTM", steps=n).model) for n in (100, 1000))
    assert count_dispatches(short) == count_dispatches(long)


def changed(**fields: Any) -> pumice.Target:
    """The device's own target, but for these fields and limits, and for what picks a schedule."""
    target = json.loads(open_device("vulkan").target.to_json())
    target["family"] = "Software"
    target["limits"] |= {"workgroup_size": 256} | fields.pop("limits", {})
    return pumice.Target.from_json(json.dumps(target | fields))


BOTH = 'direction="bidirectional"'
LATE = "linear_before_reset=1"

# A layer, changes to the target, and what its kernel's schedule must have.
SCHEDULES = {
    "weights-in-registers": (
        recurrent("GRU", f"{BOTH}, {LATE}", 9, [9, 4], 2, hidden=70),
        {"family": "Desktop"},
        "units = 70, rows = 1, slices = 3, steps = 512, staged = true, resident = true",
    ),
    "weights-read-in-each-step": (
        recurrent("LSTM", "", 6, batch=2, hidden=61),
        {},
        "slices = 2, steps = 512, staged = true, resident = false",
    ),
    "several-dispatches-of-many-steps": (
        recurrent("LSTM", BOTH, 1030, [1030, 513], 2),
        {},
        "steps = 512",
    ),
    "a-dispatch-for-each-step": (
        recurrent("LSTM", BOTH, 67, [67, 3, 0, 20, 66], 5, hidden=133),
        {},
        "units = 7, rows = 4, slices = 17, steps = 1, staged = true, resident = true",
    ),
    "several-pieces-for-each-thread": (
        recurrent("GRU", f'direction="reverse", {LATE}', 3, batch=2, hidden=270),
        {},
        "slices = 17, steps = 1, staged = true, resident = false",
    ),
    "no-room-for-the-state": (
        recurrent("RNN", "", 2, batch=1, hidden=3700),
        {"limits": {"shared_memory_bytes": 16384}},
        "staged = false",
    ),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_every_schedule_matches(name: str) -> None:
    graph, changes, expected = SCHEDULES[name]
    module = Variant(changed(**changes)).compile(graph.model)
    assert any(expected in schedule for schedule in schedules_of(module)), schedules_of(module)
    assert_match(open_device("vulkan").load(module).run(graph.feeds), graph.expected)


@pytest.mark.parametrize("hidden", [12, 130])
def test_one_module_serves_every_length_and_batch(hidden: int) -> None:
    def layer(steps: int, batch: int) -> Graph:
        return recurrent("GRU", f"{BOTH}, {LATE}", steps, batch=batch, hidden=hidden)

    check_sizes(layer, steps=[7, 1, 520 if hidden == 12 else 70, 7], batch=[6, 1, 2, 5])


def test_a_step_of_both_directions_is_one_dispatch() -> None:
    graph = recurrent("LSTM", BOTH, 10, batch=1, hidden=130)
    rows = Variant().load(graph.model).profile(graph.feeds, warm_up_s=0, duration_s=0).rows
    assert [(row.kernel, row.count) for row in rows if row.count > 1] == [("recurrence", 10)]


def test_a_large_batch_gets_a_tiled_matmul() -> None:
    small, large = (recurrent("LSTM", "", 9, batch=n, hidden=256).model for n in (2, 64))
    for model, has_kernel in [(small, True), (large, False)]:
        schedules = schedules_of(Variant("adreno-750").compile(model))
        assert any(each.startswith("recurrence") for each in schedules) == has_kernel


def test_recurrent_weights_beyond_fp16_keep_their_values() -> None:
    graph = Graph(
        'y = RNN<hidden_size=2, activations=["Relu"]>(x, w, r)',
        x=exactly([[[1e-3]], [[0]]]),
        w=Constant(exactly([[[1], [0]]])),
        r=Constant(exactly([[[0, 0], [1e5, 0]]])),
    )
    Variant(precision="fp16").check(graph)
