"""Camera frames as inputs, against the same steps in Pillow."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image

import pumice
from graphs import Graph, integers, normal, weight
from matching import count_dispatches, open_device
from programs import PUMICE, output_of

HEIGHT, WIDTH, STRIDE = 30, 44, 64
ROWS, COLUMNS = 9, 14
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
# Pillow rounds to bytes after the conversion of colors, and again after the resize.
LEVELS = 2.5

PLANAR = Graph("y = Identity(x)", x=normal(1, 3, ROWS, COLUMNS))


def photo(height: int = HEIGHT, width: int = WIDTH) -> Image.Image:
    return Image.fromarray(skimage.data.chelsea()).resize((width, height))


def subsample(picture: Image.Image) -> tuple[list[np.ndarray], Image.Image]:
    """The planes of Y, U and V, and the picture that they show."""
    y, *chroma = picture.convert("YCbCr").split()
    chroma = [plane.reduce(2) for plane in chroma]
    widened = [plane.resize(y.size, Image.Resampling.NEAREST) for plane in chroma]
    return [np.asarray(p) for p in (y, *chroma)], Image.merge("YCbCr", [y, *widened]).convert("RGB")


def pad(rows: np.ndarray, stride: int) -> np.ndarray:
    return np.pad(rows, [(0, 0), (0, stride - rows.shape[1])], constant_values=201)


def encode(kind: str, picture: Image.Image, stride: int) -> tuple[np.ndarray, Image.Image]:
    """A frame whose rows have room for `stride` pixels, and the picture that it shows."""
    if kind == "rgba":
        return pad(
            np.asarray(picture.convert("RGBA")).reshape(picture.height, -1), 4 * stride
        ), picture
    (y, u, v), shown = subsample(picture)
    if kind == "nv21":
        chroma = pad(np.stack([v, u], -1).reshape(len(u), -1), stride)
    else:
        chroma = pad(np.concatenate([u, v]), stride // 2).reshape(-1, stride)
    return np.concatenate([pad(y, stride), chroma]), shown


def prepare(picture: Image.Image, crop=None, rotation=0, size=(COLUMNS, ROWS)) -> np.ndarray:
    """RGB from 0 to 255. Unlike `resize`, Pillow's `transform` blends just four pixels."""
    if crop:
        picture = picture.crop((*crop[:2], crop[0] + crop[2], crop[1] + crop[3]))
    turned = picture.rotate(-rotation, expand=True)
    scale = (turned.width / size[0], 0, 0, 0, turned.height / size[1], 0)
    return np.asarray(
        turned.transform(size, Image.Transform.AFFINE, scale, Image.Resampling.BILINEAR), float
    )


@cache
def compiled(kind: str, target: str = "vulkan", precision: str = "fp32") -> pumice.Module:
    stride = STRIDE * (4 if kind == "rgba" else 1)
    image = pumice.Image(kind, HEIGHT, WIDTH, mean=MEAN, std=STD, max_row_stride=stride)
    return pumice.compile(PLANAR.model, target, precision=precision, images={"x": image})


def assert_shows(result: np.ndarray, expected: np.ndarray) -> None:
    levels = (result[0].transpose(1, 2, 0) * STD + MEAN) * 255
    np.testing.assert_allclose(levels, expected, atol=LEVELS)


@pytest.mark.parametrize(
    ("kind", "target", "precision"),
    [
        ("nv21", "adreno-750", "fp16"),
        ("yuv420", "vulkan", "fp32"),
        ("rgba", "android-2022", "fp32"),
    ],
)
def test_strides_crops_and_rotations_change_from_run_to_run(kind, target, precision) -> None:
    module = compiled(kind, target, precision)
    assert count_dispatches(module) == 2, "one converts, and one checks the geometry"
    model = open_device("vulkan").load(module)
    for stride in WIDTH, 50, STRIDE:
        data, shown = encode(kind, photo(), stride)
        assert_shows(model.run({"x": data})["y"], prepare(shown))
        for crop in None, (3, 5, 31, 20), (39, 27, 5, 3):
            for rotation in 0, 90, 180, 270:
                result = model.run({"x": pumice.Frame(data, crop=crop, rotation=rotation)})["y"]
                assert_shows(result, prepare(shown, crop, rotation))


def test_androids_three_planes_in_a_bound_tensor(device: pumice.Device) -> None:
    (y, u, v), shown = subsample(photo())
    woven = pad(np.stack([u, v], -1).reshape(len(u), -1), STRIDE).reshape(-1)
    data = np.concatenate([pad(y, STRIDE).reshape(-1), woven, np.roll(woven, -1)])
    module = compiled("yuv420")
    frame = pumice.Frame(
        device.tensor(data.reshape(module.inputs["x"].shape)),
        rotation=90,
        chroma_row_stride=STRIDE,
        chroma_pixel_stride=2,
        chroma_offsets=(HEIGHT * STRIDE, HEIGHT * STRIDE + woven.size),
    )
    binding = device.load(module).bind(
        {"x": frame}, {"y": device.empty((1, 3, ROWS, COLUMNS), "float32")}
    )
    assert_shows(binding.run()["y"].numpy(), prepare(shown, rotation=90))


def test_bytes_with_the_colors_last_from_a_frame_of_video_range() -> None:
    graph = Graph("y = Identity(x)", x=integers(ROWS, COLUMNS, 3, low=0, dtype=np.uint8))
    images = {"x": pumice.Image("nv21", HEIGHT, WIDTH, full_range=False)}
    model = open_device("llvm").load(pumice.compile(graph.model, "llvm", images=images))
    data, shown = encode("nv21", photo(), WIDTH)
    narrowed = np.concatenate(
        [16 + data[:HEIGHT] * (219 / 255), 128 + (data[HEIGHT:] - 128.0) * (224 / 255)]
    )
    # The narrow range is one more rounding, which the colors' weights nearly triple.
    result = model.run({"x": narrowed.round().astype(np.uint8)})["y"]
    np.testing.assert_allclose(result, prepare(shown), atol=LEVELS + 1.5)


def test_a_large_conversion_is_one_dispatch_that_stores_only_the_input() -> None:
    graph = Graph("y = Conv(x, w)", x=normal(1, 3, 224, 224), w=weight(4, 3, 3, 3))
    model = graph.model
    plain = pumice.compile(model, "adreno-750", precision="fp16")
    module = pumice.compile(
        model, "adreno-750", precision="fp16", images={"x": pumice.Image("nv21", 1080, 1920)}
    )
    assert model == graph.model
    assert module.inputs["x"] == ((1620, 1920), np.uint8)
    assert count_dispatches(module) <= count_dispatches(plain) + 2
    assert sum(t.size > 224 * 224 * 16 for t in module._handle.plans[0].tensors) == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"crop": (40, 0, 5, 5)},
        {"crop": (0, 2**31 - 1, 5, 5)},
        {"rotation": 45},
        {"rotation": 360},
        {"row_stride": WIDTH - 1},
        {"row_stride": STRIDE},
        {"chroma_pixel_stride": 2**30},
        {"chroma_offsets": (1, HEIGHT * WIDTH * 3 // 2 - 10)},
    ],
)
def test_a_geometry_that_does_not_fit_fails_the_run(settings) -> None:
    model = open_device("vulkan").load(compiled("yuv420"))
    with pytest.raises(pumice.BadInputError, match="frame for input 'x' does not fit"):
        model.run({"x": pumice.Frame(encode("yuv420", photo(), WIDTH)[0], **settings)})


def test_wrong_frames_and_images_are_refused() -> None:
    model = open_device("vulkan").load(compiled("yuv420"))
    for feed, problem in [
        (np.zeros((HEIGHT, WIDTH), np.uint8), "does not fit"),
        (np.zeros((100, 100), np.uint8), "max_row_stride"),
        (np.zeros((45, WIDTH), np.float32), "as uint8"),
        (pumice.Frame(np.zeros(9, np.uint8), crop=(0, 0, 0, 1)), "crop cannot be"),
    ]:
        with pytest.raises(pumice.BadInputError, match=problem):
            model.run({"x": feed})
    for arguments, settings, problem in [
        (("bgr", 2, 2), {}, "unknown image format"),
        (("nv21", 3, 2), {}, "even"),
        (("rgba", 2, 2), {"max_row_stride": 4}, "from 8"),
        (("rgba", 2, 2), {"mean": [1, 2]}, "or three"),
        (("rgba", 2, 2), {"std": 0}, "other than 0"),
    ]:
        with pytest.raises(pumice.BadInputError, match=problem):
            pumice.Image(*arguments, **settings)
    image = pumice.Image("rgba", 2, 2)
    with pytest.raises(pumice.BadInputError, match="is no input"):
        pumice.compile(PLANAR.model, images={"y": image})
    with pytest.raises(pumice.UnsupportedError, match=r"float32\[2, 3, 4, 4\]"):
        pumice.compile(Graph("y = Relu(x)", x=normal(2, 3, 4, 4)).model, images={"x": image})


def test_the_command_line(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("m.onnx").write_bytes(PLANAR.model.SerializeToString())
    data, shown = encode("rgba", photo(), WIDTH)
    np.save("x.npy", data)
    image = f"x=rgba,{HEIGHT}x{WIDTH},mean={'/'.join(map(str, MEAN))},std={'/'.join(map(str, STD))}"
    output_of(
        *PUMICE, "run", "m.onnx", "--image", image, "-i", "x=x.npy", "-o", "y.npz", "--low-priority"
    )
    with np.load("y.npz") as outputs:
        assert_shows(outputs["y"], prepare(shown))


@pytest.mark.full
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_padded_1080p_frame_on_its_side_is_classified_as_with_pillow() -> None:
    import timm
    import torch

    network = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    data, shown = encode("nv21", photo(1920, 1080).rotate(90, expand=True), 2048)
    pixels = (prepare(shown, rotation=90, size=(224, 224)) / 255 - MEAN) / STD
    image = torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None].contiguous()
    camera = pumice.Image("nv21", 1080, 1920, mean=MEAN, std=STD, max_row_stride=2048)
    module = pumice.compile(network, example_inputs=(image,), images={"x": camera})
    [logits] = (
        open_device("vulkan").load(module).run({"x": pumice.Frame(data, rotation=90)}).values()
    )
    with torch.no_grad():
        expected = network(image).numpy()
    assert logits.argmax() == expected.argmax()
    assert "cat" in timm.data.ImageNetInfo().index_to_description(int(logits.argmax()))
    assert np.linalg.norm(logits - expected) < 0.01 * np.linalg.norm(expected)
