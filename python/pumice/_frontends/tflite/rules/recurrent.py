"""LSTMs and other recurrent layers. Quantized ones are computed in floats.

ONNX's LSTM has no projection, layer norm or clipping of the cell, so each layer becomes a Scan. The
products with the input are taken for all steps at once, before the loop.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..building import Value
from ..layouts import Tensor
from ..operators import Operator, bounds_of, rule
from ..quantized import clamp, coding_of, quantize
from ..reading import dtype_of
from ..tensors import RefusalError
from .products import dense, hybrid_weight

_TANH = 4


@dataclass(frozen=True)
class _Cell:
    """One direction of a layer. Weights and states are positions among the operator's inputs."""

    input_weights: list[int]
    states: list[int]
    # From the states and this step's products with the input, to the next states. The first state
    # is also the output.
    step: Callable[[Sequence[Value], Sequence[Value]], list[Value]]


def _activate(op: Operator, x: Value) -> Value:
    activation = op.option("fusedActivationFunction")
    return x.apply("Tanh") if activation == _TANH else clamp(x, bounds_of(activation))


def _limit(x: Value, bound: float) -> Value:
    return x.clip(-bound, bound) if bound > 0 else x


def _vector(op: Operator, position: int) -> Value:
    """Returns a bias or a scale as floats. A quantized bias has 32 bits."""
    tensor = op.tensor(position)
    if tensor.dtype == np.int32:
        return tensor.value.cast(np.float32) * coding_of(tensor).scales
    return tensor.real


def _as_stored(op: Operator, position: int, state: Value) -> Value:
    """Rounds a state to the levels of its variable, if that is quantized."""
    index = op.inputs[position]
    if (coding := op.frame.quantization(index)) is None:
        return state
    codes = quantize(state, coding, dtype_of(op.frame.tensors[index]))
    return replace(Tensor.of(codes), quantization=coding).real


def _rnn(op: Operator, first: int) -> _Cell:
    """From `first` on, the inputs are the two weights, the bias and the state."""

    def step(states: Sequence[Value], products: Sequence[Value]) -> list[Value]:
        return [_activate(op, products[0] + dense(op, states[0], first + 1) + op[first + 2])]

    return _Cell([first], [first + 3], step)


def _lstm(op: Operator, first: int, states: int, norms: int | None = None) -> _Cell:
    """From `first` on, the inputs are 4 input weights, 4 recurrent weights, 3 peepholes, 4 biases,
    and the projection with its bias. The gates are input, forget, cell and output, and the first
    may be left out."""
    gates = [gate for gate in range(4) if op.has(first + gate)]
    peepholes = {0: first + 8, 1: first + 9, 3: first + 10}
    is_diagonal = op.option("diagonalRecurrentTensors")

    def step(old: Sequence[Value], products: Sequence[Value]) -> list[Value]:
        hidden, cell = old

        def gate(number: int, cell: Value) -> Value:
            weight = first + 4 + number
            y = products[gates.index(number)]
            y += hidden * op.tensor(weight).real if is_diagonal else dense(op, hidden, weight)
            if number in peepholes and op.has(peepholes[number]):
                y += cell * op.tensor(peepholes[number]).real
            if norms and op.has(norms + number):
                y = y.apply("LayerNormalization", _vector(op, norms + number), epsilon=1e-8)
            y += _vector(op, first + 11 + number)
            return _activate(op, y) if number == 2 else y.apply("Sigmoid")

        forget = gate(1, cell)
        admit = gate(0, cell) if 0 in gates else 1 - forget
        cell = _limit(forget * cell + admit * gate(2, cell), op.option("cellClip"))
        output, bound = gate(3, cell) * _activate(op, cell), op.option("projClip")
        if op.has(first + 15):
            output = dense(op, output, first + 15)
            output = _limit(
                output + _vector(op, first + 16) if op.has(first + 16) else output, bound
            )
        return [_as_stored(op, states, output), _as_stored(op, states + 1, cell)]

    return _Cell([first + gate for gate in gates], [states, states + 1], step)


def _run(op: Operator, cell: _Cell, time: int | None, is_backward: bool = False) -> Value:
    """Runs a cell along the axis `time` of the input, or for one step."""
    # It concerns only hybrid weights.
    op.option("asymmetricQuantizeInputs")
    graph, x = op.graph, op.tensor(0).to().real
    products = [dense(op, x, weight) for weight in cell.input_weights]
    initial = [op[position] for position in cell.states]
    batch = x.size(1 if time == 0 else 0)
    states = [each if each.rank == 2 else each.reshape([batch, -1]) for each in initial]
    if time is None:
        final = cell.step(states, products)
        output = final[0]
    else:
        old, final = ([graph.placeholder(x.dtype, each.shape) for each in states] for _ in "ab")
        rows = [graph.placeholder(x.dtype, (p.shape[1 - time], p.shape[2])) for p in products]

        def body() -> list[Value]:
            new = cell.step(old, rows)
            return [*new, new[0]]

        output = graph.placeholder(x.dtype, (*x.shape[:2], states[0].shape[1]))
        graph.emit(
            "Scan",
            states + products,
            [*final, output],
            body=graph.subgraph(old + rows, body)[0],
            num_scan_inputs=len(rows),
            scan_input_axes=[time] * len(rows),
            scan_input_directions=[int(is_backward)] * len(rows),
            scan_output_axes=[time],
            scan_output_directions=[int(is_backward)],
        )
    for position, before, after in zip(cell.states, initial, final, strict=True):
        op.frame.update(op.inputs[position], after.reshape(before.sizes()))
    return output


def _time_axis(op: Operator) -> int:
    return 0 if op.option("timeMajor") else 1


def _both_ways(op: Operator, forward: _Cell, backward: _Cell, auxiliary: int) -> list[Value]:
    if op.has(auxiliary):
        raise RefusalError("with an auxiliary input")
    time = _time_axis(op)
    outputs = [_run(op, forward, time), _run(op, backward, time, is_backward=True)]
    return [op.graph.add("Concat", *outputs, axis=2)] if op.option("mergeOutputs") else outputs


@rule("RNN")
def _rnn_step(op: Operator) -> Value:
    return _run(op, _rnn(op, 1), None)


@rule("UNIDIRECTIONAL_SEQUENCE_RNN")
def _rnn_sequence(op: Operator) -> Value:
    return _run(op, _rnn(op, 1), _time_axis(op))


@rule("BIDIRECTIONAL_SEQUENCE_RNN")
def _rnn_both_ways(op: Operator) -> list[Value]:
    return _both_ways(op, _rnn(op, 1), _rnn(op, 5), 9)


@rule("LSTM")
def _lstm_step(op: Operator) -> Value:
    if op.option("kernelType"):
        raise RefusalError("with the BASIC kernel")
    return _run(op, _lstm(op, 1, 18, 20), 0 if op.tensor(0).rank == 3 else None)


@rule("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _lstm_sequence(op: Operator) -> Value:
    return _run(op, _lstm(op, 1, 18, 20), _time_axis(op))


@rule("BIDIRECTIONAL_SEQUENCE_LSTM")
def _lstm_both_ways(op: Operator) -> list[Value]:
    return _both_ways(op, _lstm(op, 1, 35), _lstm(op, 18, 37), 39)


@rule("SVDF")
def _svdf(op: Operator) -> Value:
    """Each filter remembers its last products with the input, and a unit sums `rank` filters."""
    if op.tensor(0).is_quantized:
        raise RefusalError("with a quantized input")
    weights, batch = hybrid_weight(op.tensor(2).to()).real, op[0].size(0)
    past = op[4].reshape([batch, *weights.sizes()]).part(2, 1, weights.size(1))
    memory = past.apply("Concat", dense(op, op[0], 1).unsqueeze([2]), axis=2)
    op.frame.update(op.inputs[4], memory.reshape(op[4].sizes()))
    terms = (memory * weights).reshape([batch, -1, weights.size(1) * op.option("rank")])
    units = terms.apply("ReduceSum", [2], keepdims=0)
    return _activate(op, units + op[3] if op.has(3) else units)
