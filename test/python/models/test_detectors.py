"""torchvision's detectors, given as modules, against eager PyTorch."""

from collections.abc import Callable

import numpy as np
import pytest
import torch
from torch import Tensor, nn
from torchvision import ops
from torchvision.models import detection
from torchvision.models.detection import roi_heads, transform

import pumice
from matching import Variant, assert_match, assert_partners
from pumice._compile import export_once

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

PHONE = Variant("adreno-750", "fp16")
UNTRAINED = {"weights": None, "weights_backbone": None, "num_classes": 5}
SMALL = UNTRAINED | {"min_size": 96, "max_size": 128}
FEW_BOXES = SMALL | {
    "rpn_pre_nms_top_n_test": 40,
    "rpn_post_nms_top_n_test": 24,
    "box_detections_per_img": 20,
}
ONE_STAGE = SMALL | {"topk_candidates": 200, "detections_per_img": 20, "score_thresh": 0.05}

DETECTORS: dict[str, Callable[[], nn.Module]] = {
    "ssdlite": lambda: detection.ssdlite320_mobilenet_v3_large(**UNTRAINED, detections_per_img=20),
    "faster_rcnn": lambda: detection.fasterrcnn_mobilenet_v3_large_320_fpn(**FEW_BOXES),
    "mask_rcnn": lambda: detection.maskrcnn_resnet50_fpn(**FEW_BOXES),
    "retinanet": lambda: detection.retinanet_resnet50_fpn(**ONE_STAGE),
    "fcos": lambda: detection.fcos_resnet50_fpn(**ONE_STAGE),
}


@pytest.fixture(autouse=True)
def seed() -> None:
    torch.manual_seed(0)


def pictures(count: int) -> Tensor:
    return nn.functional.interpolate(torch.rand(count, 3, 6, 8), (75, 90), mode="bilinear")


@torch.no_grad()
def calibrated(net: nn.Module) -> nn.Module:
    """Gives batch norm the statistics of some pictures, so that the scores depend on the input."""
    net.eval()
    for layer in net.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().momentum = 1
            layer.bias.fill_(1)
    net(list(pictures(4)))
    # The heads get the range of a trained network's. Mask logits would be above 100, with which
    # PyTorch's own fp32 is off by 1.3e-4. A one-stage head's scores would nearly tie, and FCOS's
    # boxes would have no area.
    for name, weight in net.named_parameters():
        if name.endswith("mask_fcn_logits.weight"):
            weight /= 16
        if name.endswith("classification_head.cls_logits.weight"):
            weight *= 16 if isinstance(net, detection.RetinaNet) else 4
        if name.endswith("bbox_reg.bias") and isinstance(net, detection.FCOS):
            weight += 2
    return net.eval()


def detect(net: nn.Module, image: Tensor) -> dict[str, np.ndarray]:
    with torch.no_grad():
        return {key: x.numpy() for key, x in net([image])[0].items()}


def run(model: pumice.Model, image: Tensor) -> dict[str, np.ndarray]:
    return {name.removeprefix("output_0_"): x for name, x in model.run({"images_0": image}).items()}


@pytest.mark.full
@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_finds_what_eager_pytorch_finds(name: str) -> None:
    net, images = calibrated(DETECTORS[name]()), pictures(2)
    expected = [detect(net, image) for image in images]
    assert not np.array_equal(expected[0]["boxes"], expected[1]["boxes"])

    # A module compiles in less time than it takes to export, so both variants use one export.
    exported, _ = export_once(net, {"example_inputs": ([images[0]],)})
    checks = {Variant("vulkan"): assert_match}
    if name != "mask_rcnn":
        checks[PHONE] = assert_partners
    for variant, check in checks.items():
        model = variant.load(exported)
        for image, wanted in zip(images, expected, strict=True):
            check(run(model, image), wanted)


@pytest.mark.full
def test_mask_rcnn_in_fp16_matches_stage_by_stage() -> None:
    """PyTorch checks Pumice's proposals, and then goes on from them.

    Rounding moves a proposal past a cut, in PyTorch as well, and that changes several boxes.
    """
    net, images = calibrated(DETECTORS["mask_rcnn"]()), pictures(2)
    stages = {}
    net.rpn.register_forward_hook(lambda _, __, result: stages.update(proposals=result[0][0]))
    net.register_forward_hook(
        lambda _, __, result: [result[0] | {"proposals": stages.pop("proposals")}]
    )
    phone = PHONE.load(net, example_inputs=([images[0]],))
    for image in images:
        actual = run(phone, image)
        proposals = actual["proposals"], detect(net, image)["proposals"]
        replaced = [torch.from_numpy(actual["proposals"])], {}
        assert_partners(*({"boxes": each, "labels": np.zeros(len(each))} for each in proposals))
        with net.rpn.register_forward_hook(lambda *_, result=replaced: result):
            assert_partners(actual, detect(net, image))


class Regions(nn.Module):
    def forward(self, x: Tensor, boxes: Tensor, scores: Tensor) -> dict[str, Tensor]:
        boxes = boxes[scores > 0]
        pooled = ops.roi_align(x, [boxes], (3, 2), 0.5, aligned=True)
        return {
            "aligned": pooled,
            "shifted": ops.roi_align(x, [boxes], 2, 0.5, sampling_ratio=2),
            "largest": ops.roi_pool(x, [boxes], 2, 0.5),
            "pasted": transform.paste_masks_in_image(pooled[:, :1, :2], boxes, (12, 14)),
        }


def test_regions_are_pooled_and_masks_pasted_for_some_boxes_or_none() -> None:
    boxes = torch.tensor([[1.3, 2, 9, 7.7], [0, 0, 14, 12], [5, 5, 5.2, 5.1], [8, 1, 13.5, 4]])
    feeds = {"x": torch.randn(1, 2, 6, 7), "boxes": boxes, "scores": torch.tensor([1.0, 1, 1, 0])}
    model = Variant("llvm").load(Regions(), example_inputs=feeds)
    assert transform.paste_masks_in_image is roi_heads.paste_masks_in_image
    for given in feeds, feeds | {"scores": torch.zeros(4)}:
        assert_match(model.run(given), {k: y.numpy() for k, y in Regions()(**given).items()})
