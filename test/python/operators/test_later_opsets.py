"""What changed after the toolchain's onnx and ONNX Runtime, against the specified formulas."""

import numpy as np
import pytest

from graphs import parse
from matching import Variant, assert_match

X = np.random.default_rng(0).normal(size=(1, 3, 4, 6)).astype(np.float32)
TURNS = 2 * np.pi * np.arange(7) / 7
CASES = {
    'SpaceToDepth<blocksize=2, mode="CRD">(x)': (
        X.reshape(1, 3, 2, 2, 3, 2).transpose(0, 1, 3, 5, 2, 4).reshape(1, 12, 2, 3)
    ),
    "HammingWindow(size)": 0.54 - 0.46 * np.cos(TURNS),
    "HammingWindow<alpha=0.7, beta=0.2>(size)": 0.7 - 0.2 * np.cos(TURNS),
    "MeanVarianceNormalization<axes: ints=[], epsilon=0.5>(x)": (X - X.mean()) / (X.std() + 0.5),
}


@pytest.mark.parametrize("node", CASES)
def test_operator_set_29(node: str, monkeypatch: pytest.MonkeyPatch) -> None:
    # The installed checker does not know these attributes.
    monkeypatch.setattr("pumice._onnx.check", lambda *_: None)
    text = f"main(float[1,3,4,6] x) => (float y) <int64 size = {{7}}> {{ y = {node} }}"
    actual = Variant().load(parse(text, 29)).run({"x": X})
    assert_match(actual, {"y": CASES[node].astype(np.float32)})
