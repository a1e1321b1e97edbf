"""Which dispatch stands behind each output of a module."""

from dataclasses import dataclass

from .._module import Module


@dataclass(frozen=True, eq=False)
class Probe:
    """An output, and the dispatch that computed it.

    `storage` is the type in which that stored it, and `types` are those of all its operands.
    `sources` are the outputs that show what it read.
    """

    output: str
    position: int
    kernel: str
    nodes: list[str]
    storage: str
    types: set[str]
    sources: list[str]


def find_probes(module: Module, own_outputs: int) -> list[Probe]:
    """In the order of the dispatches. The outputs after the model's own are copies of results."""
    plan = module._handle.plans[0]
    dispatches, kernels, tensors = plan.dispatches, plan.kernels, plan.tensors
    reads: list[list[int]] = [[] for _ in dispatches]
    writers: dict[int, int] = {}
    for position, dispatch in enumerate(dispatches):
        for tensor, writes in zip(dispatch.tensors, kernels[dispatch.kernel].writes, strict=True):
            if writes:
                writers[tensor] = position
            else:
                reads[position].append(tensor)

    shown = {port.name: port.tensor for port in plan.outputs}
    copies: dict[int, str] = {}
    for name in list(shown)[own_outputs:]:
        if shown[name] in writers:
            shown[name] = reads[writers[shown[name]]][0]
            copies[shown[name]] = name
        else:
            del shown[name]  # It has no elements.

    def probe(output: str, tensor: int) -> Probe:
        storage = tensors[tensor].dtype
        if tensor not in writers:
            return Probe(output, len(dispatches), "copy", [output], storage, {storage}, [])
        position = writers[tensor]
        dispatch = dispatches[position]
        return Probe(
            output=output,
            position=position,
            kernel=kernels[dispatch.kernel].name,
            nodes=dispatch.nodes,
            storage=storage,
            types={tensors[each].dtype for each in dispatch.tensors},
            sources=[copies[each] for each in reads[position] if each in copies],
        )

    return sorted(map(probe, shown, shown.values()), key=lambda each: each.position)
