"""Lets torchvision's detectors be traced, whose Python code counts boxes and loops over them.

Each replacement computes what torchvision does, for any number of boxes.
"""

import math
import sys
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._library.fake_impl import FakeImplCtx

_BOXES = "torchvision.ops.boxes"
_POOLERS = "torchvision.ops.poolers"
_HEADS = "torchvision.models.detection.roi_heads"


def adapt_torchvision(changes: ExitStack) -> None:
    if "torchvision" not in sys.modules:
        return
    # Replacing the code also reaches the modules that have imported the function by name.
    batched_nms = sys.modules[_BOXES].batched_nms
    changes.callback(setattr, batched_nms, "__code__", batched_nms.__code__)
    batched_nms.__code__ = _batched_nms.__code__
    for replacement in (
        # nms declares its size through an old method, by which it keeps at least two boxes.
        patch.object(FakeImplCtx, "create_unbacked_symint", FakeImplCtx.new_dynamic_size),
        patch(f"{_POOLERS}.len", _length, create=True),
        patch(f"{_POOLERS}._setup_scales", _pyramid_scales),
        patch("torchvision.models.detection._utils.BoxCoder.decode", _decode_boxes),
        patch("torchvision.models.detection.ssd.SSD.postprocess_detections", _select_detections),
        patch("torchvision.models.detection.transform.paste_masks_in_image", _paste_masks),
    ):
        changes.enter_context(replacement)


def _batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Any:
    """Moves each class's boxes apart from the others', without a branch on how many there are.

    This runs with the globals of `torchvision.ops.boxes`, so it may use none but `torch`.
    """
    corners = torch.cat([boxes.flatten(), boxes.new_zeros(1)])
    offsets = idxs.to(boxes) * (corners.max() - corners.min() + 1)
    return torch.ops.torchvision.nms(boxes + offsets[:, None], scores, iou_threshold)


def _length(x: Any) -> Any:
    """Python's `len` can give only a plain integer."""
    return x.shape[0] if isinstance(x, Tensor) else len(x)


def _pyramid_scales(features: list[Tensor], image_shapes: Any, scale: int, level: int) -> Any:
    """Each level's stride is the nearest power of two. torchvision rounds it in a tensor."""
    height = max(shape[0] for shape in image_shapes)
    levels = [round(math.log2(int(height) / int(x.shape[-2]))) for x in features]
    mapper = sys.modules[_POOLERS].LevelMapper(levels[0], levels[-1], scale, level)
    return [2.0**-n for n in levels], mapper


def _decode_boxes(coder: Any, codes: Tensor, boxes: list[Tensor]) -> Any:
    anchors = torch.cat(list(boxes))
    if codes.dim() != 2:
        codes = codes.reshape(anchors.shape[0], -1)
    return coder.decode_single(codes, anchors).unflatten(1, (codes.shape[1] // 4, 4))


def _select_detections(
    ssd: Any, head_outputs: dict[str, Tensor], image_anchors: list[Tensor], image_shapes: Any
) -> list[dict[str, Tensor]]:
    """Takes the best candidates of all classes at once, and then applies the threshold to them.

    SSD does it the other way round, class by class. The host would wait for each class's count.
    """
    ops, detections = sys.modules[_BOXES], []
    for image, (anchors, shape) in enumerate(zip(image_anchors, image_shapes, strict=True)):
        boxes = ssd.box_coder.decode_single(head_outputs["bbox_regression"][image], anchors)
        by_class = head_outputs["cls_logits"][image].softmax(-1)[:, 1:].T
        best, places = by_class.topk(min(ssd.topk_candidates, by_class.shape[1]))
        chosen = (best.flatten() > ssd.score_thresh).nonzero()[:, 0]
        found = {
            "boxes": ops.clip_boxes_to_image(boxes, shape)[places.flatten()[chosen]],
            "scores": best.flatten()[chosen],
            "labels": chosen // best.shape[1] + 1,
        }
        keep = ops.batched_nms(*found.values(), ssd.nms_thresh)[: ssd.detections_per_img]
        detections.append({name: values[keep] for name, values in found.items()})
    return detections


def _paste_masks(masks: Tensor, boxes: Tensor, img_shape: Any, padding: int = 1) -> Tensor:
    """Resizing a mask to its box and pasting it is linear in each axis: two matrix products."""
    heads = sys.modules[_HEADS]
    masks, scale = heads.expand_masks(masks, padding)
    corners = heads.expand_boxes(boxes, scale).long()

    def weights(first: Tensor, last: Tensor, pixels: int, cells: int) -> Tensor:
        """What each pixel takes of each of the mask's cells."""
        first, last = first[:, None, None], last[:, None, None]
        pixel = torch.arange(pixels, device=masks.device)[:, None]
        source = (pixel - first + 0.5) * (cells / (last - first + 1).clamp(min=1)) - 0.5
        distance = (source.clamp(0, cells - 1) - torch.arange(cells, device=masks.device)).abs()
        return ((1 - distance).relu() * ((pixel >= first) & (pixel <= last))).to(masks.dtype)

    rows = weights(corners[:, 1], corners[:, 3], img_shape[0], masks.shape[-2])
    columns = weights(corners[:, 0], corners[:, 2], img_shape[1], masks.shape[-1])
    return torch.bmm(torch.bmm(rows, masks[:, 0]), columns.mT)[:, None]
