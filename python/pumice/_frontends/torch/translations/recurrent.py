"""LSTM, GRU and RNN as one node a layer. PyTorch would unroll them, which fixes their length."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .building import INT32, op, vector
from .tables import aten, decomposes, placeholder, replaces_composite, translates, unsupported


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
        lengths: Any = None,
    ) -> tuple[Any, ...]:
        count, width = 2 if bidirectional else 1, 4 if has_biases else 2
        if len(params) != num_layers * count * width or (train and dropout):
            raise unsupported(
                f"{kind} with active dropout, or with projections and packed sequences"
            )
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
                lengths,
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


_LAYERS = {
    "lstm": _recurrent("LSTM", [0, 3, 1, 2]),
    "gru": _recurrent("GRU", [1, 0, 2], linear_before_reset=1),
    "rnn_tanh": _recurrent("RNN", [0], "Tanh"),
    "rnn_relu": _recurrent("RNN", [0], "Relu"),
}
for _name, _translation in _LAYERS.items():
    translates(getattr(aten, _name).input)(_translation)


def _has_projection(hx: Any) -> bool:
    return not isinstance(hx, Tensor) and bool(hx[0].shape[2] != hx[-1].shape[2])


@decomposes(aten.lstm.input)
def _unroll_projections(input: Tensor, hx: Any, *others: Any) -> Any:
    """ONNX's LSTM has no projection."""
    if not _has_projection(hx):
        return NotImplemented
    return torch._decomp.decomposition_table[aten.lstm.input](input, hx, *others)


@replaces_composite(aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input)
def _result_shapes(input: Tensor, hx: Any, *others: Any) -> Any:
    """The operators stay whole in the graph, so tracing needs only their results' shapes."""
    if _has_projection(hx):
        return NotImplemented
    *_, bidirectional, batch_first = others
    states = [hx] if isinstance(hx, Tensor) else hx
    x = input.detach().transpose(0, 1) if batch_first else input.detach()
    y = placeholder(x, [*x.shape[:2], states[0].shape[2] * (2 if bidirectional else 1)])
    return y.transpose(0, 1) if batch_first else y, *(placeholder(x, s.shape) for s in states)


@torch.library.custom_op("pumice::run_within_lengths", mutates_args=())  # type: ignore[untyped-decorator]
def run_within_lengths(
    kind: str,
    lengths: Tensor,
    input: Tensor,
    states: list[Tensor],
    params: list[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
) -> list[Tensor]:
    """A layer of that kind on padded sequences, each of which ends at its own length."""
    raise unsupported("running this operator on real tensors during an export")


@run_within_lengths.register_fake  # type: ignore[untyped-decorator]
def _shapes_within_lengths(
    kind: str, lengths: Tensor, input: Tensor, states: list[Tensor], *others: Any
) -> list[Tensor]:
    width = states[0].shape[2] * (2 if others[-1] else 1)
    return [input.new_empty(*input.shape[:2], width), *(x.new_empty(x.shape) for x in states)]


@translates(torch.ops.pumice.run_within_lengths.default)
def _translate_within_lengths(kind: str, lengths: Any, input: Any, hx: Any, *others: Any) -> Any:
    states = hx if kind == "lstm" else hx[0]
    return _LAYERS[kind](input, states, *others, False, op.Cast(lengths, to=INT32))
