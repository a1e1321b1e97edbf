"""The published models in MediaPipe's wheel, against LiteRT."""

import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from ai_edge_litert._pywrap_tensorflow_lite_calibration_wrapper import CalibrationWrapper
from PIL import Image

import oracle
from matching import Variant, assert_match
from networks import CACHE
from programs import ROOT, output_of
from tflite_files import XNNPACK, open_litert, run_litert

pytestmark = pytest.mark.full

# The wheel's 14th model, face_landmark_with_attention, has operators that LiteRT lacks too.
MODELS = [
    "face_detection_full_range_sparse",
    "face_detection_short_range",
    "face_landmark",
    "hand_landmark_full",
    "hand_landmark_lite",
    "hand_recrop",
    "iris_landmark",
    "palm_detection_full",
    "palm_detection_lite",
    "pose_detection",
    "pose_landmark_full",
    "selfie_segmentation",
    "selfie_segmentation_landscape",
]

# At the edge of the person, these models' masks are too ill-conditioned for the tolerance of fp16.
# Rounding only their input to fp16 moves elements of LiteRT's own mask by 18% and by 3%.
ONLY_IN_FP32 = {"pose_landmark_full", "selfie_segmentation_landscape"}


@pytest.fixture(scope="session")
def models(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder with the wheel's models. The wheel is downloaded once, and never installed."""
    folder, pattern = tmp_path_factory.mktemp("mediapipe"), "mediapipe-0.10.21-*.whl"
    if not any(CACHE.glob(pattern)):
        CACHE.mkdir(parents=True, exist_ok=True)
        download = "download --no-deps --only-binary :all: --python-version 3.12 mediapipe==0.10.21"
        # Another worker may be doing the same, and must never see half a file.
        with tempfile.TemporaryDirectory(dir=CACHE) as private:
            output_of(sys.executable, "-m", "pip", *download.split(), "--dest", private)
            [fetched] = Path(private).glob(pattern)
            fetched.replace(CACHE / fetched.name)
    with zipfile.ZipFile(next(CACHE.glob(pattern))) as wheel:
        for name in wheel.namelist():
            if name.endswith(".tflite"):
                (folder / Path(name).name).write_bytes(wheel.read(name))
    return folder


def photo_for(path: Path) -> oracle.Arrays:
    [port] = open_litert(path, XNNPACK).get_input_details()
    _, height, width, _ = port["shape"]
    photo = Image.fromarray(skimage.data.astronaut()).resize((width, height))
    return {port["name"]: np.asarray(photo, np.float32)[np.newaxis] / 255}


@pytest.mark.parametrize("target", ["llvm", "adreno-750"])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_matches_litert(name: str, target: str, models: Path) -> None:
    variant = Variant(target, "fp32" if target == "llvm" or name in ONLY_IN_FP32 else "fp16")
    path = models / f"{name}.tflite"
    feeds = photo_for(path)
    expected = run_litert(open_litert(path, XNNPACK), feeds)
    assert_match(variant.load(path).run(feeds), expected, variant.precision)


@pytest.mark.parametrize("variant", [Variant("llvm"), Variant("adreno-750", "fp16")], ids=str)
def test_an_int8_network_gives_the_reference_kernels_codes(
    variant: Variant, models: Path, tmp_path: Path
) -> None:
    """LiteRT's own quantizer makes it from a published model, with a scale for each channel."""
    source, path = models / "hand_recrop.tflite", tmp_path / "int8.tflite"
    [(name, photo)] = photo_for(source).items()
    # The quantizer does not keep these bytes alive.
    content = source.read_bytes()
    quantizer = CalibrationWrapper(content, [], [])
    quantizer.Prepare()
    quantizer.FeedTensor([photo])
    int8, int32 = np.dtype(np.int8).num, np.dtype(np.int32).num
    path.write_bytes(quantizer.QuantizeModel(int8, int8, False, int8, int32, False, False))

    litert = open_litert(path)
    [port] = litert.get_input_details()
    scale, zero = port["quantization"]
    feeds = {name: (np.round(photo / scale) + zero).clip(-128, 127).astype(np.int8)}
    assert_match(variant.load(path).run(feeds), run_litert(litert, feeds))


def test_the_example_cuts_out_the_astronaut(models: Path, tmp_path: Path) -> None:
    script, result = ROOT / "examples" / "segment.py", tmp_path / "person.png"
    output_of(sys.executable, script, models / "selfie_segmentation.tflite", result)
    with Image.open(result) as image:
        face, wall = (image.getpixel(place)[3] for place in [(225, 120), (490, 30)])
    assert face > 240
    assert wall < 15
