"""Reads a `.pt2` file without running anything that it holds.

`torch.export.load` unpickles the example inputs and some weights, evaluates each symbolic size and
guard as Python, imports the modules that the result's structure names, and looks operators up among
all of PyTorch's attributes. Here the zip file is read directly. The program's JSON is made safe
(`sanitizing`), and only then handed to PyTorch's deserializer. The example inputs are never read.
"""

import json
import sys
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch._export.serde import schema, serialize
from torch.export import ExportedProgram

from ...._errors import BadInputError, Error, UnsupportedError, file_errors, refuse_lfs_pointer
from ..converting import exporter
from .sanitizing import sanitize
from .unsafe import MissingLibraryError, UnsafeError


def read_program(path: Path) -> ExportedProgram:
    refuse_lfs_pointer(path)
    with file_errors("read", path), path.open("rb") as file:
        try:
            with exporter("read the file"), zipfile.ZipFile(file) as archive:
                return _Archive(archive).read_program()
        except UnsafeError as error:
            raise UnsupportedError(
                f"'{path}' cannot be read without running code from it: {error}\n"
                "  if you trust the file, compile what torch.export.load gives for it"
            ) from None
        except MissingLibraryError as error:
            raise UnsupportedError(
                f"'{path}' calls operators of {error}, which is not installed\n"
                f"  pip install {error}"
            ) from None
        except Error as error:
            raise BadInputError(
                f"'{path}' is no exported program that PyTorch {torch.__version__} can read\n"
                "  write it again with torch.export.save"
            ) from error


class _Archive:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        # All the files lie in one folder, of any name.
        self._files = {name.partition("/")[2]: name for name in archive.namelist()}
        self._storages: dict[str, torch.Tensor] = {}

    def read_program(self) -> ExportedProgram:
        if "serialized_exported_program.json" in self._archive.namelist():
            raise UnsafeError("it has the format of PyTorch 2.7, whose weights are pickled")
        if (
            self._read("archive_version") != b"0"
            or self._read("byteorder").decode() != sys.byteorder
        ):
            raise ValueError("the archive has another version or byte order")
        program = sanitize(json.loads(self._read("models/model.json")))
        return serialize.ExportedProgramDeserializer().deserialize(
            serialize._dict_to_dataclass(schema.ExportedProgram, program),
            self._read_tensors("weights"),
            self._read_tensors("constants"),
        )

    def _read(self, name: str) -> bytes:
        return self._archive.read(self._files[name])

    def _read_tensors(self, kind: str) -> dict[str, torch.Tensor]:
        if f"data/{kind}/model.pt" in self._files:
            raise UnsafeError(f"its {kind} are pickled")
        listing, tensors = json.loads(self._read(f"data/{kind}/model_{kind}_config.json")), {}
        for name, entry in listing["config"].items():
            if entry["use_pickle"] or not entry["tensor_meta"]:
                raise UnsafeError(f"{name!r} is a pickled object, and no plain tensor")
            tensor = self._read_tensor(f"data/{kind}/{entry['path_name']}", entry["tensor_meta"])
            is_parameter = entry["is_param"]
            tensors[name] = (
                torch.nn.Parameter(tensor, requires_grad=False) if is_parameter else tensor
            )
        return tensors

    def _read_tensor(self, name: str, meta: dict[str, Any]) -> torch.Tensor:
        dtype = serialize.deserialize_scalar_type(meta["dtype"])
        sizes, strides = ([size["as_int"] for size in meta[key]] for key in ("sizes", "strides"))
        if 0 in sizes:
            return torch.empty(sizes, dtype=dtype)
        # Tied weights share a file.
        if name not in self._storages:
            self._storages[name] = torch.frombuffer(bytearray(self._read(name)), dtype=torch.uint8)
        # PyTorch checks that the view lies within the storage.
        elements = self._storages[name].view(dtype)
        return elements.as_strided(sizes, strides, meta["storage_offset"]["as_int"])
