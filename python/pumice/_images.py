"""Camera frames as inputs: `Image` describes them to the compiler, and `Frame` to a run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import as_array
from ._dim import is_integer
from ._errors import BadInputError, quoted
from ._module import Port
from ._tensor import Tensor

Format = Literal["nv21", "yuv420", "rgba"]
FORMATS = ("nv21", "yuv420", "rgba")

# Each image input has a second one, with this suffix and an int32 for each of these fields.
# PumiceFrameGeometry in pumice.h has the same fields.
GEOMETRY = ".geometry"
FIELDS = (
    "left",
    "top",
    "width",
    "height",
    "rotation",
    "row_stride",
    "chroma_row_stride",
    "chroma_pixel_stride",
    "u_offset",
    "v_offset",
    "bytes",
)

# With these limits, a kernel's offsets and coordinates fit into an int32.
LARGEST_SIDE = 8192
LARGEST_STRIDE = 65536


@dataclass(frozen=True)
class Image:
    """The camera frames that an input takes, for `compile(..., images={name: Image(...)})`.

    A frame becomes RGB from 0 to 1, is cropped, turned and resized bilinearly to the input's size,
    and is then normalized as (value - mean) / std.

    Args:
        format: "nv21", "yuv420" (planar, unless a run gives other strides) or "rgba".
        height: The frame's rows of pixels.
        width: Its columns.
        mean: A number, or one for each of red, green and blue.
        std: Likewise.
        max_row_stride: The most bytes from one row to the next. By default, rows have no padding.
        full_range: Whether luma goes from 0 to 255, as a camera's does, or else from 16 to 235.
    """

    format: Format
    height: int
    width: int
    _: KW_ONLY
    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0
    max_row_stride: int | None = None
    full_range: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.format, str) or self.format not in FORMATS:
            raise BadInputError(
                f"unknown image format {self.format!r}\n  choose from {quoted(FORMATS)}"
            )
        step = 1 if self.format == "rgba" else 2
        sides = self.height, self.width
        if not all(is_integer(s) and 0 < s <= LARGEST_SIDE and s % step == 0 for s in sides):
            raise BadInputError(
                f"a frame of {self.format} cannot be {self.height!r} x {self.width!r}\n"
                f"  give {'whole' if step == 1 else 'even'} numbers up to {LARGEST_SIDE}"
            )
        stride, pixel = self.max_row_stride, pixel_bytes(self)
        if stride is not None and not (
            is_integer(stride)
            and self.width * pixel <= stride <= LARGEST_STRIDE
            and stride % max(step, pixel) == 0
        ):
            raise BadInputError(
                f"max_row_stride cannot be {stride!r}\n  give a multiple of {max(step, pixel)} "
                f"from {self.width * pixel} to {LARGEST_STRIDE}"
            )
        object.__setattr__(self, "mean", _for_each_color("mean", self.mean))
        object.__setattr__(self, "std", _for_each_color("std", self.std))
        if not np.all(self.std):
            raise BadInputError(f"std is {self.std}\n  give numbers other than 0")


def pixel_bytes(image: Image) -> int:
    """In the first plane."""
    return 4 if image.format == "rgba" else 1


def port_shape(image: Image) -> list[int]:
    height = int(image.height)
    stride = int(image.max_row_stride or image.width * pixel_bytes(image))
    if image.format == "rgba":
        return [height, stride // 4, 4]
    # Android's chroma planes can each have rows as long as the luma plane's.
    is_roomy = image.format == "yuv420" and image.max_row_stride is not None
    return [2 * height if is_roomy else height * 3 // 2, stride]


def _for_each_color(name: str, numbers: float | Sequence[float]) -> tuple[float, ...]:
    try:
        colors = np.broadcast_to(np.asarray(numbers, np.float64), 3)
    except (TypeError, ValueError):
        colors = np.full(3, np.nan)
    if not np.isfinite(colors).all():
        raise BadInputError(f"{name} is {numbers!r}\n  give one finite number, or three")
    return tuple(colors.tolist())


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame for an input that was compiled as an `Image`, with what is special about it.

    Args:
        data: Its bytes. The rows of an array with several axes give the row stride.
        crop: The left, top, width and height of the part to use, before the rotation.
        rotation: How far to turn it clockwise: 0, 90, 180 or 270 degrees.
        row_stride: The bytes from one row of the first plane to the next.
        chroma_row_stride: Likewise for the planes of U and V.
        chroma_pixel_stride: The bytes from one sample of U or V to the next.
        chroma_offsets: Where the first samples of U and of V lie in `data`.
    """

    data: ArrayLike | Tensor
    _: KW_ONLY
    crop: Sequence[int] | None = None
    rotation: int = 0
    row_stride: int | None = None
    chroma_row_stride: int | None = None
    chroma_pixel_stride: int | None = None
    chroma_offsets: Sequence[int] | None = None

    @property
    def geometry(self) -> NDArray[np.int32]:
        """What the input "NAME.geometry" gets. A 0 in it stands for the default."""
        data = self.data if isinstance(self.data, Tensor) else as_array(self.data)
        row = math.prod(data.shape[1:]) if len(data.shape) > 1 else 0
        fields = [
            *_integers("crop", self.crop, (0, 0, 1, 1)),
            *_integers("rotation", [self.rotation], (0,)),
            _stride("row_stride", self.row_stride) or row,
            _stride("chroma_row_stride", self.chroma_row_stride),
            _stride("chroma_pixel_stride", self.chroma_pixel_stride),
            *_integers("chroma_offsets", self.chroma_offsets, (1, 1)),
            *_integers("data's size", [math.prod(data.shape)], (1,)),
        ]
        return np.array(fields, np.int32)


def _stride(name: str, stride: int | None) -> int:
    return 0 if stride is None else _integers(name, [stride], (1,))[0]


def _integers(name: str, given: Sequence[int] | None, least: tuple[int, ...]) -> list[int]:
    if given is None:
        return [0] * len(least)
    numbers = list(given) if np.iterable(given) else []
    if len(numbers) != len(least) or not all(
        is_integer(n) and low <= n < 2**31 for n, low in zip(numbers, least, strict=True)
    ):
        raise BadInputError(
            f"a frame's {name} cannot be {given!r}\n  give integers of at least {list(least)}"
        )
    return numbers


def find_images(inputs: Mapping[str, Port]) -> dict[str, list[int]]:
    """The shapes of the inputs that take frames."""
    geometry: object = (len(FIELDS),), np.int32
    return {
        name: [size for size in port.shape if isinstance(size, int)]
        for name, port in inputs.items()
        if port.dtype == np.uint8 and inputs.get(name + GEOMETRY) == geometry
    }


def expand_frames(feeds: Mapping[str, Any], images: Mapping[str, list[int]]) -> dict[str, Any]:
    """Turns each frame into its two inputs. Plain data is a frame with the default geometry."""
    expanded = dict(feeds)
    for name in images.keys() & feeds.keys():
        frame = feeds[name]
        if not isinstance(frame, Frame):
            frame = Frame(frame)
        elif name + GEOMETRY in feeds:
            raise BadInputError(
                f"'{name}' is a Frame, and '{name}{GEOMETRY}' is given too\n  drop one"
            )
        expanded[name] = _fit(name, frame, images[name])
        if name + GEOMETRY not in feeds:
            expanded[name + GEOMETRY] = frame.geometry
    return expanded


def _fit(name: str, frame: Frame, shape: Sequence[int]) -> ArrayLike | Tensor:
    """Gives an array the shape of its port, with room to spare if it is smaller."""
    if isinstance(frame.data, Tensor):
        return frame.data
    array, room = as_array(frame.data), math.prod(shape)
    if array.dtype != np.uint8 or array.size > room:
        raise BadInputError(
            f"input '{name}' takes a frame of at most {room} bytes as uint8, but was given "
            f"{array.dtype}{list(array.shape)}\n"
            "  for padded rows, compile the model with the Image's max_row_stride"
        )
    if array.size == room:
        return array.reshape(shape)
    padded = np.zeros(shape, np.uint8)
    padded.reshape(-1)[: array.size].reshape(array.shape)[...] = array
    return padded
