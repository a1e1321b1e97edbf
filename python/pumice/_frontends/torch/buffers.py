"""Makes a state of each buffer that a module changes, such as the cache of ExecuTorch's decoders.

The buffer "layer.cache" becomes the input "past_layer.cache" and the output "present_layer.cache",
which `state="auto"` pairs.
"""

import onnx
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind

from ..._errors import UnsupportedError, quoted
from ..onnx.graphs import rename_tensors

# The doc_string of such an input.
_MARK = "a buffer that the model changes"


def return_buffers(program: ExportedProgram) -> list[str]:
    """Makes the changed buffers' next values the last results, and returns their names.

    The exporter would drop them. A buffer that only gets its own value back, as in
    `self.table = self.table.to(x.device)`, has not changed.
    """
    specs, output = program.graph_signature.output_specs, program.graph.output_node()
    buffers = program.graph_signature.inputs_to_buffers
    pairs = [
        (spec, node)
        for spec, node in zip(specs, output.args[0], strict=True)
        if spec.kind != OutputKind.BUFFER_MUTATION or buffers.get(node.name) != spec.target
    ]
    ordered = sorted(pairs, key=lambda pair: pair[0].kind == OutputKind.BUFFER_MUTATION)
    specs[:], output.args = [spec for spec, _ in ordered], (tuple(node for _, node in ordered),)
    names = []
    for spec in specs:
        if spec.kind == OutputKind.BUFFER_MUTATION:
            names.append(spec.target)
            spec.kind, spec.target = OutputKind.USER_OUTPUT, None
    return names


def expose_buffers(graph: onnx.GraphProto, names: list[str]) -> None:
    """Turns their initializers into inputs. A state starts as zeros, so they must too."""
    tensors = [tensor for tensor in graph.initializer if tensor.name in names]
    if filled := [tensor.name for tensor in tensors if onnx.numpy_helper.to_array(tensor).any()]:
        raise changing_buffers(
            filled, "start those as zeros, and keep them on the device with state='auto'"
        )
    for tensor in tensors:
        port = onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims, _MARK)
        graph.input.append(port)
        graph.initializer.remove(tensor)
    rename_tensors(graph, lambda name: f"past_{name}" if name in names else name)


def refuse_buffers(graph: onnx.GraphProto) -> None:
    if names := [v.name.removeprefix("past_") for v in graph.input if v.doc_string == _MARK]:
        raise changing_buffers(names, "keep those on the device with state='auto'")


def changing_buffers(names: list[str], advice: str) -> UnsupportedError:
    return UnsupportedError(
        f"the model changes its buffers as it runs: {quoted(names)}\n  call its eval(), or {advice}"
    )
