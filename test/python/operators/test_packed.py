"""DequantizePacked, which is newer than the toolchain's onnx."""

import numpy as np
import pytest

import pumice
from graphs import parse
from matching import Variant

BLOCKS = 3

# A block's elements and bytes, and the `checksum` that onnx 1.24's reference gives for `payload`.
FORMATS = {
    "q1_0": (128, 18, 7.73958),
    "q2_0": (64, 18, 52.86870),
    "q4_0": (32, 18, 50.52512),
    "q4_1": (32, 20, 118.27790),
    "q5_0": (32, 22, 12.99673),
    "q5_1": (32, 24, 48.57328),
    "q8_0": (32, 34, 28.66954),
    "q8_1": (32, 36, 139.30500),
    "q2_k": (256, 84, -55.26745),
    "q3_k": (256, 110, 50.74435),
    "q4_k": (256, 144, 189.85012),
    "q5_k": (256, 176, 231.20666),
    "q6_k": (256, 210, 372.51376),
    "q8_k": (256, 292, 489.07821),
    "iq4_nl": (32, 18, 84.18459),
    "iq4_xs": (256, 136, 137.72853),
    "tq1_0": (256, 54, -28.56722),
    "tq2_0": (256, 66, -56.91238),
    "mxfp4": (32, 17, 29.37395),
    "nvfp4": (64, 36, 12.68799),
}


def payload(size):
    """Bytes of 0x70 to 0x7f would make scales that are huge or no numbers."""
    data = np.random.RandomState(0).randint(0, 256, BLOCKS * size).astype(np.uint8)
    return np.where(data & 0x70 == 0x70, data ^ 0x40, data)


def checksum(y):
    """Every element counts about as much, however large its block's scale is."""
    fractions, exponents = np.frexp(y.astype(np.float64).ravel())
    return float(np.random.RandomState(1).normal(size=y.size) @ (fractions + exponents))


@pytest.fixture(autouse=True)
def unchecked(monkeypatch):
    monkeypatch.setattr("pumice._frontends.onnx.check", lambda *_: None)


def model_of(name, shape, size):
    node = f'DequantizePacked<format="gguf:{name}", shape={shape}>(x)'
    return parse(f"main(uint8[{size}] x) => (y) {{ y = {node} }}", 29)


@pytest.mark.parametrize("name", FORMATS)
def test_inputs_and_weights_match_the_reference(name):
    elements, size, expected = FORMATS[name]
    model, feeds = model_of(name, [BLOCKS, elements], BLOCKS * size), {"x": payload(size)}
    for y in Variant().load(model).run(feeds), Variant("llvm").load(model, values=feeds).run({}):
        assert y["y"].shape == (BLOCKS, elements)
        assert checksum(y["y"]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "shape", "size", "error", "message"),
    [
        ("iq2_xs", [256], 74, pumice.UnsupportedError, "format 'gguf:iq2_xs'"),
        ("q4_0", [2, 16], 18, pumice.BadInputError, "no multiples of 32"),
        ("q4_0", [32], 17, pumice.BadInputError, r"needs \[18\]"),
    ],
)
def test_what_does_not_fit_is_refused(name, shape, size, error, message):
    with pytest.raises(error, match=message):
        pumice.compile(model_of(name, shape, size))
