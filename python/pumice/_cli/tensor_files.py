"""Inputs from, and outputs to, .npy, .npz and ONNX .pb files."""

import io
import json
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from .. import _native
from .._arrays import Arrays
from .._errors import BadInputError, OutOfMemoryError, file_errors, refuse_lfs_pointer

# What NumPy and ONNX raise for a file that is not what its suffix says.
_MALFORMED = (
    DecodeError,
    EOFError,
    KeyError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_inputs(options: Iterable[str], flag: str = "--input") -> Arrays:
    """Each option is NAME=FILE, or just a FILE that holds its tensors' names."""
    inputs: Arrays = {}
    for option in options:
        name, file = _split(option)
        tensors = _read(Path(file))
        if name and len(tensors) == 1:
            tensors = {name: tensors.popitem()[1]}
        elif name:
            raise BadInputError(f"'{file}' holds {len(tensors)} tensors\n  give it without a name")
        elif "" in tensors:
            raise BadInputError(f"'{file}' names no input\n  write {flag} NAME={file}")
        if repeated := inputs.keys() & tensors.keys():
            raise BadInputError(f"input '{min(repeated)}' is given twice\n  drop one")
        inputs |= tensors
    return inputs


def is_literal(option: str) -> bool:
    """Whether a --value is spelled out, and not a file."""
    return bool(re.fullmatch(r".+=([-+.,\d\s\[\]eE]|true|false)+", option))


def read_values(options: list[str]) -> dict[str, Any]:
    """Each option is NAME=JSON, or is as for `read_inputs`."""
    files = [option for option in options if not is_literal(option)]
    values: dict[str, Any] = read_inputs(files, "--value")
    for option in filter(is_literal, options):
        name, _, text = option.rpartition("=")
        if name in values:
            raise BadInputError(f"the value for '{name}' is given twice\n  drop one")
        try:
            values[name] = json.loads(text)
        except (RecursionError, ValueError):
            raise BadInputError(
                f"cannot read --value {option}\n  write scale=0.5, size=[1,3] or on=true"
            ) from None
    return values


def files_of(options: Iterable[str]) -> list[Path]:
    return [Path(_split(option)[1]) for option in options]


def write_outputs(path: Path, outputs: Arrays) -> None:
    """Writes a .npz file. `np.savez` would take an output called "file" for its own argument."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array)
    _native.write_file(path, content.getvalue())


def _split(option: str) -> tuple[str, str]:
    """The name and the file. A path may hold an equals sign too."""
    name, sign, file = option.partition("=")
    return (name, file) if sign and not Path(option).is_file() else ("", option)


def _read(path: Path) -> Arrays:
    suffix = path.suffix.lower()
    if suffix not in _READERS:
        raise BadInputError(f"cannot tell what '{path}' holds\n  give a .npy, .npz or .pb file")
    refuse_lfs_pointer(path)
    try:
        with file_errors("read", path):
            return _READERS[suffix](path)
    except MemoryError as error:
        raise OutOfMemoryError(f"cannot read '{path}': {error}\n  check its shape") from None
    except _MALFORMED:
        raise BadInputError(
            f"'{path}' is not a {suffix} file of numbers, or is truncated\n  write it again"
        ) from None


def _read_npy(path: Path) -> Arrays:
    with path.open("rb") as file:
        return {"": np.lib.format.read_array(file)}


def _read_npz(path: Path) -> Arrays:
    with np.load(path) as archive:
        return {name: np.asarray(array) for name, array in archive.items()}


def _read_pb(path: Path) -> Arrays:
    import onnx

    tensor = onnx.load_tensor(path, format="protobuf")
    try:
        return {tensor.name: onnx.numpy_helper.to_array(tensor, str(path.parent))}
    except onnx.checker.ValidationError as error:
        raise BadInputError(f"cannot read the external data of '{path}'\n  {error}") from None


_READERS = {".npy": _read_npy, ".npz": _read_npz, ".pb": _read_pb}
