"""Which dispatch stands behind each output of a module."""

from dataclasses import dataclass

from .._module import Module


@dataclass(frozen=True, eq=False)
class Probe:
    """An output, and the dispatch that computed it.

    `storage` is the type in which that stored it, and `types` are those of all its operands.
    """

    output: str
    position: int
    kernel: str
    nodes: list[str]
    storage: str
    types: set[str]


def find_probes(module: Module, own_outputs: int) -> list[Probe]:
    """In the order of the dispatches. The outputs after the model's own are copies of results."""
    plan = module._handle.plans[0]
    outputs = plan.entries[0].outputs
    dispatches, kernels, tensors = plan.dispatches, plan.kernels, plan.tensors
    writers = {
        tensor: position
        for position, dispatch in enumerate(dispatches)
        for tensor, writes in zip(dispatch.tensors, kernels[dispatch.kernel].writes, strict=True)
        if writes
    }

    # These hold the bits of what was computed in float32.
    doubles = {port.tensor for port in outputs if port.dtype == "float64"}

    def probe(output: str, tensor: int) -> Probe:
        storage = "float32" if tensor in doubles else tensors[tensor].dtype
        if tensor not in writers:
            return Probe(output, len(dispatches), "copy", [output], storage, {storage})
        dispatch = dispatches[writers[tensor]]
        kernel, types = kernels[dispatch.kernel], {tensors[each].dtype for each in dispatch.tensors}
        return Probe(
            output, writers[tensor], kernel.name, dispatch.nodes, storage, types | {storage}
        )

    probes = [probe(port.name, port.tensor) for port in outputs[:own_outputs]]
    for port in outputs[own_outputs:]:
        if port.tensor in writers:  # Nothing copies an empty result.
            probes.append(probe(port.name, dispatches[writers[port.tensor]].tensors[0]))
    return sorted(probes, key=lambda each: each.position)
