"""The Fourier transform of real signals, and the operators that make its result real again."""

import numpy as np

from ..layouts import Tensor, plain
from ..operators import Operator, rule
from ..tensors import RefusalError


@rule("RFFT2D")
def _real_transform(op: Operator) -> Tensor:
    x, (height, width) = op[0], op.integers(1, "lengths")
    y = x.unsqueeze([-1]).apply("DFT", np.array(width), np.array(-2), onesided=1)
    # A spectrogram has one row, which needs no second transform.
    if (x.shape[-2], height) != (1, 1):
        y = y.apply("DFT", np.array(height), np.array(-3))
    return Tensor(y.at(0, axis=-1), plain(x.rank), imaginary=y.at(1, axis=-1))


@rule("COMPLEX_ABS", "IMAG", "REAL")
def _part(op: Operator) -> Tensor:
    x = op.frame.read(op.inputs[0])
    if x.imaginary is None:
        raise RefusalError("of a tensor that does not come from RFFT2D")
    a, b = x.stored, x.imaginary
    if op.name == "COMPLEX_ABS":
        return x.holding((a * a + b * b).apply("Sqrt"))
    return x.holding(a if op.name == "REAL" else b)
