"""Non-maximum suppression, and the operator that ends TensorFlow's SSD and EfficientDet models.

Unlike ONNX's, their results have fixed sizes: a count says how many rows are valid, and the rest
are zeros.
"""

import numpy as np
from flatbuffers import flexbuffers

from ...._arrays import Array
from ...._errors import quoted
from ..building import Value
from ..operators import Operator, rule
from ..tensors import RefusalError


def _just_below(threshold: float) -> Array:
    """ONNX's comparisons are all strict. Devices may flush a subnormal number, so 0 needs care."""
    below = np.nextafter(np.float32(threshold), np.float32(-np.inf))
    return np.array(below if threshold else -np.finfo(np.float32).tiny)


def _padded(rows: Value, count: int, fill: float = 0) -> Value:
    """Appends `count` rows."""
    filler = rows.graph.constant(fill, rows.dtype).expand([count, *rows.sizes()[1:]])
    return rows.apply("Concat", filler, axis=0)


def _first(rows: Value, count: int) -> Value:
    return _padded(rows, count).apply("Gather", rows.graph.iota(rows.graph.constant(count)), axis=0)


@rule("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def _suppress(op: Operator) -> list[Value]:
    if op.has(5) and op.constant(5, "sigma").any():
        raise RefusalError("with soft suppression")
    [most], overlap = op.integers(2, "limits"), _just_below(op.constant(3, "limits").item())
    boxes, scores = op[0].unsqueeze([0]), op[1].unsqueeze([0, 1])
    kept = boxes.apply("NonMaxSuppression", scores, [most], overlap, op[4]).at(2, axis=1)
    their_scores = [_first(op[1].apply("Gather", kept, axis=0), most)] if op.has(5) else []
    return [_first(kept, most), *their_scores, kept.size(0)]


@rule("TFLite_Detection_PostProcess")
def _detect(op: Operator) -> list[Value]:
    """Decodes the boxes, suppresses them for each class or by their best class, and ranks them."""
    options = dict(flexbuffers.Loads(op.frame.file.custom_options(op.source)))
    most, classes = int(options.pop("max_detections")), int(options.pop("num_classes"))
    per_class = int(options.pop("detections_per_class", 100))
    is_per_class = options.pop("use_regular_nms", False)
    overlap = np.array(options.pop("nms_iou_threshold"), np.float32)
    lowest = _just_below(options.pop("nms_score_threshold"))
    scales = np.array([options.pop(f"{name}_scale") for name in "yxhw"], np.float32)
    if options.pop("max_classes_per_detection") != 1:
        raise RefusalError("with several classes for a detection")
    # The converter copies attributes of its own, whose names start like this.
    if unknown := [name for name in options if not name.startswith("_")]:
        raise RefusalError(f"with the option {quoted(unknown)}")

    offsets, scores, anchors = (op.tensor(position).to().real for position in range(3))
    offsets, extents = offsets.squeeze([0]).part(1, 0, 4) / scales, anchors.part(1, 2, 4)
    centers = offsets.part(1, 0, 2) * extents + anchors.part(1, 0, 2)
    halves = offsets.part(1, 2, 4).apply("Exp") * extents * 0.5
    boxes = (centers - halves).apply("Concat", centers + halves, axis=1)

    # A first class beyond `num_classes` is the background.
    scores = scores.squeeze([0]).part(1, -classes, 2**31).transpose([1, 0])
    rivals = scores if is_per_class else scores.apply("ReduceMax", [0])
    limit = [per_class if is_per_class else most]
    kept = boxes.unsqueeze([0]).apply(
        "NonMaxSuppression", rivals.unsqueeze([0]), limit, overlap, lowest
    )
    places, labels = kept.at(2, axis=1), kept.at(1, axis=1)
    best = rivals.apply("GatherND", kept.part(1, 1, 3))
    if not is_per_class:
        labels = scores.apply("ArgMax", axis=0, keepdims=0).apply("Gather", places, axis=0)
    ranking = op.graph.add_many("TopK", 2, _padded(best, most, -np.inf), [most])[1]
    columns = boxes.apply("Gather", places, axis=0), labels.cast(np.float32), best
    ranked = [_padded(each, most).apply("Gather", ranking, axis=0) for each in columns]
    count = kept.size(0).apply("Min", most).cast(np.float32)
    return [each.unsqueeze([0]) for each in [*ranked, count]]
