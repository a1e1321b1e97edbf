"""The models of `zoo.py` against ONNX Runtime."""

import numpy as np
import pytest

import oracle
from matching import COVERING, Variant, assert_match
from zoo import EXPORTS, Export

pytestmark = pytest.mark.full

DETECTIONS = ["boxes", "scores", "labels"]


def variants(export: Export) -> list[Variant]:
    """Both precisions. The two exports of a model share the targets and storages out."""
    return COVERING[1:3] if export.dynamo else COVERING[::3]


@pytest.mark.parametrize(
    ("export", "variant"), [(e, variant) for e in EXPORTS for variant in variants(e)], ids=str
)
def test_matches(export: Export, variant: Variant) -> None:
    actual = variant.load(export.onnx_file()).run(export.feeds())
    expected = dict(export.expected())
    if export.name == "ssdlite":
        assert_partners(*({n: each.pop(n) for n in DETECTIONS} for each in (actual, expected)))
    assert_match(actual, expected, variant.precision)


def assert_partners(actual: oracle.Arrays, expected: oracle.Arrays) -> None:
    """Rounding may reorder detections, and tip a few over a threshold."""
    ours, theirs = actual["boxes"][:, np.newaxis], expected["boxes"]
    sides = np.minimum(ours[..., 2:], theirs[:, 2:]) - np.maximum(ours[..., :2], theirs[:, :2])
    overlap = sides.clip(0).prod(-1)
    union = sum((boxes[..., 2:] - boxes[..., :2]).prod(-1) for boxes in (ours, theirs)) - overlap
    partners = (overlap >= 0.9 * union) & (actual["labels"][:, np.newaxis] == expected["labels"])
    assert min(partners.shape) >= 10
    assert partners.any(0).mean() >= 0.95
    assert partners.any(1).mean() >= 0.95
