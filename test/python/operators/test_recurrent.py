"""RNN, GRU and LSTM against ONNX Runtime."""

from typing import Any

import numpy as np

from graphs import Constant, Graph, exactly, integers, normal, quarters, scales
from matching import Variant, count_dispatches, shared_out

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent(
    kind: str,
    attributes: str = "",
    steps: int = 3,
    lengths: list[int] | None = None,
    batch: int = 3,
) -> Graph:
    """With every optional input and output."""
    directions, hidden = 2 if "bidirectional" in attributes else 1, 5
    width = GATES[kind] * hidden
    inputs = {
        "x": normal(steps, batch, 7),
        "w": Constant(normal(directions, width, 7, scale=0.4)),
        "r": Constant(normal(directions, width, hidden, scale=0.3)),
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
