"""RNN, GRU and LSTM against ONNX Runtime."""

import numpy as np

from graphs import Constant, Graph, exactly, normal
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


GRAPHS = {
    "rnn-reverse": recurrent("RNN", 'direction="reverse", activations=["Relu"]', 40, [40, 1, 17]),
    "gru": recurrent("GRU", "clip=0.7", 2),
    "gru-late-reset": recurrent(
        "GRU", 'direction="bidirectional", linear_before_reset=1', 37, [5, 37, 0]
    ),
    "lstm-bidirectional": recurrent("LSTM", 'direction="bidirectional"', 41, [41, 2, 30]),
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
