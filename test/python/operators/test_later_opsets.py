"""What changed after the toolchain's onnx and ONNX Runtime, against the specified formulas."""

import numpy as np
import pytest

from graphs import parse
from matching import Variant, assert_match

X = np.random.default_rng(0).normal(size=(1, 3, 4, 6)).astype(np.float32)
TURNS = 2 * np.pi * np.arange(7) / 7
SQUARE = X[0, 0, :, :4].copy()


def attend_near(x, left, right):
    ahead = np.arange(4) - np.arange(4)[:, np.newaxis]
    weights = np.exp(x @ x.swapaxes(2, 3) / np.sqrt(6)) * ((ahead >= -left) & (ahead <= right))
    return weights / weights.sum(3, keepdims=True) @ x


CASES = {
    'SpaceToDepth<blocksize=2, mode="CRD">(x)': (
        X.reshape(1, 3, 2, 2, 3, 2).transpose(0, 1, 3, 5, 2, 4).reshape(1, 12, 2, 3)
    ),
    "HammingWindow(size)": 0.54 - 0.46 * np.cos(TURNS),
    "HammingWindow<alpha=0.7, beta=0.2>(size)": 0.7 - 0.2 * np.cos(TURNS),
    "MeanVarianceNormalization<axes: ints=[], epsilon=0.5>(x)": (X - X.mean()) / (X.std() + 0.5),
    "Expm1(x)": np.expm1(X),
    "Log1p(tame)": np.log1p(np.tanh(X)),
    "Mod(x, tame)": np.mod(X, np.tanh(X)),
    "Gemm<transA=1, transB=1>(x, square)": X.swapaxes(2, 3) @ SQUARE.T,
    'ScatterElements<axis=3, reduction="mean">(x, first, x)': np.concatenate(
        [(X[..., :1] + X.sum(3, keepdims=True)) / 7, X[..., 1:]], 3
    ),
    "Attention<left_window_size=1, right_window_size=2>(x, x, x)": attend_near(X, 1, 2),
}


@pytest.mark.parametrize("node", CASES)
def test_operator_set_29(node: str, monkeypatch: pytest.MonkeyPatch) -> None:
    # The installed checker does not know these attributes.
    monkeypatch.setattr("pumice._frontends.onnx.check", lambda *_: None)
    inputs = "float[1,3,4,6] x, float[1,3,4,6] tame, float[4,4] square, int64[1,3,4,6] first"
    text = f"main({inputs}) => (float y) <int64 size = {{7}}> {{ y = {node} }}"
    feeds = {"x": X, "tame": np.tanh(X), "square": SQUARE, "first": np.zeros(X.shape, np.int64)}
    actual = Variant().load(parse(text, 29)).run(feeds)
    assert_match(actual, {"y": CASES[node].astype(np.float32)})
