"""PyTorch comes in through its ONNX exporter. Only the other modules of this package import it."""

import sys
from os import PathLike
from pathlib import Path
from typing import Any

from ..._errors import BadInputError, require_packages
from ..._options import Shapes


def to_onnx(
    model: Any, example_inputs: Any, shapes: Shapes, values: Any = None, has_state: bool = False
) -> tuple[Any, Shapes]:
    """Exports a PyTorch model to ONNX. Any other model is returned as it is, with its shapes."""
    torch = sys.modules.get("torch")
    is_module = torch is not None and isinstance(model, torch.nn.Module)
    is_program = torch is not None and isinstance(model, torch.export.ExportedProgram)
    is_file = isinstance(model, str | PathLike) and Path(model).suffix.lower() == ".pt2"
    if example_inputs is not None and not is_module:
        raise BadInputError(
            "example_inputs= is only for a torch.nn.Module\n"
            "  leave it out, and give the sizes of open dimensions in shapes="
        )
    if not (is_module or is_program or is_file):
        return model, shapes

    require_torch()
    from .buffers import refuse_buffers
    from .exporting import export

    exported, shapes = export(model, example_inputs, shapes, values, has_state)
    if not has_state:
        refuse_buffers(exported.graph)
    return exported, shapes


def require_torch() -> None:
    require_packages("a PyTorch model", "torch", "onnxscript", extra="torch")
