"""A seeded part of the sweep of PyTorch's operator database, and that the sweep can fail."""

import random

import numpy as np
import pytest
import torch

import sweep
from operator_samples import MODES, Sample, draw, operators

pytestmark = pytest.mark.filterwarnings("ignore")

# The exporter alone gets these wrong, and Pumice must not make do with refusing them.
REPAIRED = [
    ("argmin", "int64"),
    ("nn.functional.adaptive_avg_pool2d", "open"),
    ("nn.functional.avg_pool3d", "float32"),
    ("floor", "int64"),
    ("isnan", "int64"),
    ("nn.functional.max_pool1d", "open"),
    ("nn.functional.interpolate.linear", "float32"),
    ("scatter_reduce.mean", "int64"),
]


@pytest.mark.parametrize("count", [12, pytest.param(120, marks=pytest.mark.full)])
def test_no_sample_is_wrong(count):
    chooser = random.Random(1)
    chosen = [(name, chooser.choice(MODES)) for name in chooser.sample(sorted(operators()), count)]
    outcomes = [o for name, mode in chosen for o in sweep.sweep(name, [mode], 3, 0, "llvm")]
    assert [o for o in outcomes if o.verdict == "wrong"] == []
    assert sum(o.verdict == "right" for o in outcomes) >= count / 2

    outcomes = [o for name, mode in REPAIRED for o in sweep.sweep(name, [mode], 3, 0, "vulkan")]
    assert [o for o in outcomes if o.verdict != "right"] == []

    [sample] = draw("abs", "open", 1, 0)
    assert sample.runs[0][0][0].shape != sample.runs[1][0][0].shape


def test_each_kind_of_difference_is_found():
    expected = torch.linspace(1, 2, 10_000).view(100, 100)
    assert not sweep.difference(expected.numpy(), expected)
    for value in expected[3, 4] * 1.001, torch.nan:
        got = expected.numpy().copy()
        got[3, 4] = value
        assert "1 of 10000 differ; at (3, 4)" in sweep.difference(got, expected)
    assert sweep.difference(expected.numpy()[np.newaxis], expected)
    assert sweep.difference(expected.double().numpy(), expected)


def test_each_sample_gets_its_own_verdict():
    x = torch.ones(2)
    samples = [
        Sample("right", lambda x: [x + 1], [([x], [x + 1])]),
        Sample("wrong", lambda x: [x + 1], [([x], [x])]),
        Sample("refused", lambda x: [x if x.sum() > 0 else -x], [([x], [x])]),
    ]
    assert all(o.verdict == o.label for o in sweep.judge(samples, "float32", "llvm"))
