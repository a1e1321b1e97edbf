"""Names the formats of other engines, and says how to get from each to a model that compiles."""

import re
import zipfile
from pathlib import Path
from typing import NamedTuple

from .._errors import UnsupportedError, file_errors

# The signatures below lie within this many bytes of a file's start.
_HEAD_BYTES = 4096

_FROM_SOURCE = "compile the ONNX, PyTorch or TensorFlow Lite model that it was converted from"
_FROM_WEIGHTS = (
    "load the weights into their torch.nn.Module, and compile that with example_inputs=; "
    "for a Transformers model, from_pretrained() does the loading"
)
_FROM_KERAS = 'convert it: keras.saving.load_model(FILE).export("model.onnx", format="onnx")'
_FROM_SAVED_MODEL = "convert it: python -m tf2onnx.convert --saved-model FOLDER --output model.onnx"


class _Format(NamedTuple):
    name: str
    advice: str
    # With spaces between them.
    suffixes: str
    # What the file starts with, and the name of a file in the zip archive or in the folder.
    start: bytes | None = None
    member: str | None = None


def _flatbuffer(identifier: bytes) -> bytes:
    """The identifier follows the small offset of the root table."""
    return rb"..\x00\x00" + identifier


# The first that fits is taken.
_FORMATS = [
    _Format(
        "an ONNX Runtime Mobile model (ORT format)",
        "compile the .onnx file that it was converted from, or have ONNX Runtime write one: open "
        'it in an InferenceSession whose optimized_model_filepath is "model.onnx"',
        ".ort",
        _flatbuffer(b"ORTM"),
    ),
    _Format("a TensorFlow Lite model", "rename it to end in .tflite", "", _flatbuffer(b"TFL3")),
    _Format(
        "an ExecuTorch program",
        "compile the torch.nn.Module or the ExportedProgram (.pt2) that it was lowered from",
        ".pte",
        _flatbuffer(rb"ET\d\d"),
    ),
    _Format(
        "a safetensors file, which holds weights but no graph",
        _FROM_WEIGHTS,
        ".safetensors",
        rb'....\x00{4}\{\s*"',
    ),
    _Format(
        "a GGUF file, which holds weights but no graph",
        "give it to pumice.compile_language_model or `pumice generate`, under a name with .gguf",
        ".gguf",
        b"GGUF",
    ),
    _Format("a PyTorch exported program", "rename it to end in .pt2", "", member="archive_format"),
    _Format(
        "a TorchScript archive",
        "compile the torch.nn.Module that it was made from, or convert it: "
        'torch.onnx.export(torch.jit.load(FILE), inputs, "model.onnx", dynamo=False)',
        ".torchscript .ptl",
        member=r"constants\.pkl",
    ),
    _Format(
        "a PyTorch checkpoint",
        _FROM_WEIGHTS,
        ".pt .pth .ckpt",
        rb"\x80\x02\x8a\x0al\xfc\x9cF",
        r"data\.pkl",
    ),
    _Format("a Keras model", _FROM_KERAS, ".keras", member=r"model\.weights\.h5"),
    _Format("an HDF5 file, as Keras writes them", _FROM_KERAS, ".h5 .hdf5", rb"\x89HDF\r\n"),
    _Format(
        "a TensorFlow SavedModel",
        _FROM_SAVED_MODEL,
        "",
        rb"\x08\x01\x12.{1,5}\n.*\x22\x05serve",
        r"saved_model\.pb",
    ),
    _Format(
        "a TensorFlow graph",
        "convert it: python -m tf2onnx.convert --graphdef FILE --inputs NAME:0 --outputs NAME:0 "
        "--output model.onnx",
        ".pb",
        rb"\n.{1,5}\n.{2,256}\x12(\x0bPlaceholder|\x05Const)",
    ),
    _Format(
        "a Core ML model",
        _FROM_SOURCE + ", or try onnxmltools.convert_coreml",
        ".mlmodel .mlpackage .mlmodelc",
        # A small version, and then the description, whose first field is an input.
        rb"\x08[\x01-\x0f]\x12[\x80-\xff]{0,3}[\x01-\x7f]\n.{1,2}\n",
        r"model\.mlmodel|coremldata\.bin",
    ),
    _Format("an ncnn model", _FROM_SOURCE, ".ncnn .param", rb"7767517\s|\xdd\x85\x76\x00"),
    _Format("an MNN model", _FROM_SOURCE, ".mnn"),
    _Format("an OpenVINO model", _FROM_SOURCE, "", rb"<\?xml[^>]*>\s*<net\s"),
    _Format("a TensorRT engine", _FROM_SOURCE, ".engine .trt .plan", b"[fp]trt"),
    _Format("a Qualcomm deep learning container", _FROM_SOURCE, ".dlc"),
    _Format("a Rockchip RKNN model", _FROM_SOURCE, ".rknn", b"RKNN"),
    _Format("a PaddlePaddle model", "convert it with paddle2onnx", ".pdmodel .pdiparams"),
    _Format("a Caffe model", "convert it with caffe2onnx", ".caffemodel .prototxt"),
    _Format(
        "an ONNX model as text",
        'convert it: onnx.save(onnx.load(FILE), "model.onnx")',
        ".onnxtxt .onnxtext .onnxjson .textproto .txtpb",
    ),
    _Format("a compiled module", "open it with pumice.load, or give the model", ".pumice"),
    _Format(
        "a bundle of models", "unpack it, and compile each", ".task", member=r".*\.(onnx|tflite)"
    ),
    _Format("a folder of weights", _FROM_WEIGHTS, "", member=r".*\.safetensors|pytorch_model\.bin"),
    _Format("a compressed file", "unpack it first", ".zip .gz .tgz .tar", rb"\x1f\x8b\x08"),
]


def refuse_by_content(path: Path) -> None:
    """Reads only a file's start, because it may have many gigabytes. A pipe is left unread."""
    head, members = b"", []
    with file_errors("read", path):
        if path.is_dir():
            members = [entry.name for entry in path.iterdir()]
        elif path.is_file():
            with path.open("rb") as file:
                head = file.read(_HEAD_BYTES)
            members = _list_archive(path) if head.startswith(b"PK\x03\x04") else []
    for known in _FORMATS:
        starts = known.start and re.match(known.start, head, re.DOTALL)
        if starts or (known.member and any(re.fullmatch(known.member, m) for m in members)):
            raise UnsupportedError(f"'{path}' is {known.name}\n  {known.advice}")


def refuse_by_name(path: Path) -> None:
    """For a file that has turned out to be nothing that Pumice reads."""
    for known in _FORMATS:
        if path.suffix.lower() in known.suffixes.split():
            raise UnsupportedError(
                f"cannot read '{path}', which by its name is {known.name}\n  {known.advice}"
            )


def _list_archive(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return [name.rpartition("/")[2] for name in archive.namelist()]
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return []
