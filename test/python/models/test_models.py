"""The models of `zoo.py` against ONNX Runtime."""

import pytest

from matching import COVERING, Variant, assert_match, assert_partners, take_detections
from zoo import EXPORTS, Export

pytestmark = pytest.mark.full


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
        assert_partners(take_detections(actual), take_detections(expected))
    assert_match(actual, expected, variant.precision)
