"""LSTM, GRU and RNN as one node a layer. PyTorch would unroll them, which fixes their length."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from .building import op, vector
from .tables import aten, placeholder, replaces_composite, translates, unsupported


def _recurrent(
    kind: str, gates: Sequence[int], activation: str = "", **attributes: int
) -> Callable[..., Any]:
    """`gates` lists the position in PyTorch's weights of each of ONNX's gates."""

    def reorder(weight: Any) -> Any:
        if len(gates) == 1:
            return weight
        parts = op.Split(weight, axis=0, num_outputs=len(gates))
        return op.Concat(*(parts[gate] for gate in gates), axis=0)

    def stack(directions: Sequence[Sequence[Any]], *positions: int) -> Any:
        rows = (op.Concat(*(reorder(d[p]) for p in positions), axis=0) for d in directions)
        return op.Concat(*(op.Unsqueeze(row, vector(0)) for row in rows), axis=0)

    def translate(
        input: Any,
        hx: Any,
        params: Sequence[Any],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> tuple[Any, ...]:
        count, width = 2 if bidirectional else 1, 4 if has_biases else 2
        if len(params) != num_layers * count * width or (train and dropout):
            raise unsupported(f"an {kind} with projections or active dropout")
        groups = [params[start : start + width] for start in range(0, len(params), width)]
        x = op.Transpose(input, perm=[1, 0, 2]) if batch_first else input
        finals = []
        for first in range(0, len(groups), count):
            layer = groups[first : first + count]
            bounds = vector(first), vector(first + count)
            x, *final = getattr(op, kind)(
                x,
                stack(layer, 0),
                stack(layer, 1),
                stack(layer, 2, 3) if has_biases else None,
                None,
                *(op.Slice(state, *bounds) for state in (hx if kind == "LSTM" else [hx])),
                direction="bidirectional" if bidirectional else "forward",
                hidden_size=layer[0][1].shape[1],
                **({"activations": [activation] * count} if activation else attributes),
            )
            x = op.Reshape(op.Transpose(x, perm=[0, 2, 1, 3]), vector(0, 0, -1))
            finals.append(final)
        y = op.Transpose(x, perm=[1, 0, 2]) if batch_first else x
        return y, *(op.Concat(*states, axis=0) for states in zip(*finals, strict=True))

    return translate


translates(aten.lstm.input)(_recurrent("LSTM", [0, 3, 1, 2]))
translates(aten.gru.input)(_recurrent("GRU", [1, 0, 2], linear_before_reset=1))
translates(aten.rnn_tanh.input)(_recurrent("RNN", [0], "Tanh"))
translates(aten.rnn_relu.input)(_recurrent("RNN", [0], "Relu"))


@replaces_composite(aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input)
def _result_shapes(input: Tensor, hx: Any, *others: Any) -> tuple[Tensor, ...]:
    """The operators stay whole in the graph, so tracing needs only their results' shapes."""
    *_, bidirectional, batch_first = others
    states = [hx] if isinstance(hx, Tensor) else hx
    x = input.detach().transpose(0, 1) if batch_first else input.detach()
    y = placeholder(x, [*x.shape[:2], states[0].shape[2] * (2 if bidirectional else 1)])
    return y.transpose(0, 1) if batch_first else y, *(placeholder(x, s.shape) for s in states)
