"""Builds onto an ONNX model without copying arrays into it, which protobuf limits to 2 GB."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray


class LendingModel:
    """A model whose external data is in memory. `files` holds the bytes of each location."""

    def __init__(self, proto: onnx.ModelProto) -> None:
        self.proto = proto
        self.files: dict[str, NDArray[np.uint8]] = {}

    def add_array(self, array: NDArray[Any]) -> str:
        """Adds an initializer, and returns its name."""
        name = f"%lent{len(self.files)}"
        self.files[name] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        tensor = self.proto.graph.initializer.add(
            name=name,
            dims=array.shape,
            data_type=onnx.helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
        )
        tensor.external_data.add(key="location", value=name)
        return name

    def add_floats(self, array: NDArray[Any]) -> str:
        """Returns the name of the elements as float32."""
        return self.add_node("Cast", self.add_array(array), to=onnx.TensorProto.FLOAT)

    def add_node(self, op: str, *inputs: str, **attributes: Any) -> str:
        """Adds a node with one result, and returns the result's name."""
        name = f"%added{len(self.proto.graph.node)}"
        domain, _, op = op.rpartition(".")
        node = onnx.helper.make_node(op, inputs, [name], domain=domain, **attributes)
        self.proto.graph.node.append(node)
        return name
