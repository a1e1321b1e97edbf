"""The operators of torchvision that pool regions. Each row of `rois` is an image and a box."""

from typing import Any

from .building import INT64, op, scalar, vector
from .tables import translates


@translates("torchvision::roi_align")
def _roi_align(
    input: Any, rois: Any, scale: float, height: int, width: int, sampling_ratio: int, aligned: bool
) -> Any:
    return op.RoiAlign(
        input,
        op.Slice(rois, vector(1), vector(5), vector(1)),
        op.Cast(op.Gather(rois, scalar(0), axis=1), to=INT64),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        output_height=height,
        output_width=width,
        sampling_ratio=max(sampling_ratio, 0),
        spatial_scale=float(scale),
    )


@translates("torchvision::roi_pool")
def _roi_pool(input: Any, rois: Any, scale: float, height: int, width: int) -> list[Any]:
    """The second result, the places of the maxima, is only for gradients."""
    return [op.MaxRoiPool(input, rois, pooled_shape=[height, width], spatial_scale=float(scale))]
