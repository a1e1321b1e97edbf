"""Fourier transforms against NumPy, and what goes with them against ONNX Runtime."""

import numpy as np
import pytest

import pumice
from forms import check_refused, check_sizes, each_of, in_one_variant, without_oracle
from graphs import Graph, exactly, normal, parse
from matching import Variant, assert_match, count_dispatches, for_each, in_every_variant

SIGNALS = {
    "dft": Graph(
        each_of("DFT<{}>(x, length, axis)", ["inverse=0", "inverse=1"]),
        x=normal(2, 7, 3, 2),
        length=9,
        axis=1,
    ),
    "dft-opset-17": Graph(
        "y = DFT<onesided=1>(x, length)", opset=17, x=normal(2, 9, 3, 1), length=6
    ),
    "windows": Graph(
        each_of("{}(size)", ["HannWindow", "HammingWindow<periodic=0>", "BlackmanWindow"]), size=11
    ),
    "mel": Graph(
        "y = MelWeightMatrix(bands, length, rate, lowest, highest)",
        bands=23,
        length=400,
        rate=16000,
        lowest=exactly(20),
        highest=exactly(7600),
    ),
}


@in_one_variant
@for_each(SIGNALS)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@in_every_variant
def test_a_spectrum_may_exceed_fp16(variant: Variant) -> None:
    variant.check(
        Graph(
            "y = STFT(x, step, window)", x=normal(2, 101, 1, scale=3e4), step=7, window=normal(20)
        )
    )


@pytest.mark.parametrize("length", [1, 15, 1000, 1031], ids=["one", "matrix", "factors", "prime"])
def test_real_transforms_match_numpy(length: int) -> None:
    graph = Graph(
        "half = DFT<onesided=1>(x)  back = DFT<onesided=1, inverse=1>(half, length)",
        outputs=["half", "back"],
        x=normal(2, length, 1),
        length=length,
    )
    x = graph.feeds["x"]
    half = np.fft.rfft(x[..., 0])
    expected = {"half": np.stack([half.real, half.imag], -1), "back": x}
    assert_match(Variant("llvm").load(without_oracle(graph)).run(graph.feeds), expected)


def test_a_complex_transform_with_a_large_prime_factor_matches_numpy() -> None:
    graph = Graph("y = DFT(x)", x=normal(2, 2 * 521, 2))
    y = np.fft.fft(graph.feeds["x"].view(np.complex64), axis=1).view(np.float32)
    assert_match(Variant("llvm").load(without_oracle(graph)).run(graph.feeds), {"y": y})


def test_a_transform_may_vary_in_length() -> None:
    model = parse("""
        main(float[2,N,1] x) => (float[2,M,2] half, float[2,N,2] all, float[2,L,1] back) {
            half = DFT<onesided=1>(x)
            all = DFT<inverse=1>(x)
            back = DFT<onesided=1, inverse=1>(half)
        }""")
    loaded = Variant().load(model, shapes={"N": pumice.Dim("N", min=2, max=600)})
    for length in 600, 2, 7, 128, 331:
        x = normal(2, length)(np.random.default_rng(length))
        half = np.fft.rfft(x)
        results = {"half": half, "all": np.fft.ifft(x), "back": np.fft.irfft(half)}
        expected = {name: y[..., np.newaxis].view(np.float32) for name, y in results.items()}
        assert_match(loaded.run({"x": x[..., np.newaxis]}), expected)


def test_a_signal_may_vary_in_length() -> None:
    check_sizes(
        lambda batch, samples: Graph(
            "window = HannWindow(size)  y = STFT(x, step, window)",
            x=normal(batch, samples, 1),
            step=5,
            size=16,
        ),
        batch=[2, 1, 3],
        samples=[16, 90, 37],
    )


def test_frames_that_a_gather_cuts_are_not_stored() -> None:
    graph = Graph(
        """
        ids = Add(starts, offsets)  frames = Gather<axis=0>(x, ids)
        windowed = Mul(frames, window)  y = DFT<onesided=1>(windowed)
        """,
        x=normal(160 * 219 + 400, 1),
        starts=(160 * np.arange(220)[:, None]).tolist(),
        offsets=list(range(400)),
        window=np.hanning(400)[:, None].tolist(),
    )
    module = Variant("native").compile(graph.model)
    assert_match(pumice.device("vulkan").load(module).run(graph.feeds), graph.expected)
    # The fold, the product, and the copy that interleaves its four ways.
    assert count_dispatches(module) == 3


def test_an_empty_bin_has_the_phase_zero() -> None:
    """The last bin of a constant signal cancels exactly, and so does each bin of silence."""
    graph = Graph(
        """
        bins = STFT(x, step, "", size)  turned = Transpose<perm=[0,2,1,3]>(bins)
        real = Gather<axis=3>(turned, zero)  imaginary = Gather<axis=3>(turned, one)
        slope = Div(imaginary, real)  phase = Atan(slope)
        """,
        x=normal(3, 30, 1),
        **{"step": 5, "size": 20, "zero": 0, "one": 1},
    )
    x = graph.feeds["x"].copy()
    x[1], x[2] = 1, 0
    phase = Variant().load(graph.model).run({"x": x})["phase"]
    np.testing.assert_allclose(phase[0], graph.expected["phase"][0], atol=1e-3)
    assert np.isfinite(phase[1]).all()
    assert not phase[2].any()


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = DFT(x, zero)", "length is 0"),
        ("y = DFT(x, , last)", "real and imaginary"),
        ("y = STFT(x, zero)", "step must be positive"),
        ("y = STFT(x, last, , long)", "shorter than a frame"),
    ],
)
def test_malformed_nodes_are_refused(nodes: str, message: str) -> None:
    check_refused(Graph(nodes, x=normal(1, 8, 1), zero=0, last=2, long=9), message)
