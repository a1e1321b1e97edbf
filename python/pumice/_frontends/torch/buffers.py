"""Makes a state of each buffer that a module changes, such as the cache of ExecuTorch's decoders.

The buffer "layer.cache" becomes the input "past_layer.cache" and the output "present_layer.cache",
which `state="auto"` pairs.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind

from ..._errors import UnsupportedError, quoted
from ..onnx.graphs import rename_tensors

# The doc_string of such an input.
_MARK = "a buffer that the model changes"


@contextmanager
def restoring_buffers(module: torch.nn.Module) -> Iterator[None]:
    """Undoes writes to the buffers. Even a trace makes those that go through a cache object."""
    plain = (x for x in module.buffers() if type(x) is torch.Tensor and x.layout == torch.strided)
    copies = [(buffer, buffer.clone()) for buffer in plain if not buffer.is_meta]
    try:
        yield
    finally:
        for buffer, copy in copies:
            # Some buffers are expanded views, which cannot be written.
            if not buffer.equal(copy):
                buffer.copy_(copy)


def redirect_to_buffers(program: ExportedProgram) -> None:
    """PyTorch takes a buffer for a constant if the module reaches it in another way, as through
    Transformers' StaticCache. This gives that constant's uses to the buffer."""
    signature, nodes = program.graph_signature, {node.name: node for node in program.graph.nodes}
    tensors = program.state_dict | program.constants
    buffers = {id(tensors[target]): name for name, target in signature.inputs_to_buffers.items()}
    for name, target in signature.inputs_to_lifted_tensor_constants.items():
        if buffer := buffers.get(id(tensors[target])):
            nodes[name].replace_all_uses_with(nodes[buffer])
            # PyTorch cannot convert a program that writes to memory which two inputs share.
            program.constants[target] = tensors[target].clone()
    program.graph_module.recompile()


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
