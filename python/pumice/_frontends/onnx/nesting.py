"""Refuses control flow that nests too deeply to be copied or unrolled."""

from collections.abc import Iterable

import onnx

from ..._errors import UnsupportedError
from .graphs import subgraphs
from .names import own_name

# Protocol buffers parse 100 levels, and a graph takes three.
MAX_GRAPHS = 24
# The compiler unrolls up to 8 iterations of each loop, so the code grows as 8 to this power.
_MAX_LOOPS = 4


def check_nesting(nodes: Iterable[onnx.NodeProto], graphs: int = 0, loops: int = 0) -> None:
    for node in nodes:
        is_loop = node.op_type != "If"
        for graph in subgraphs(node):
            if graphs == MAX_GRAPHS or loops + is_loop > _MAX_LOOPS:
                raise UnsupportedError(
                    f"node '{own_name(node)}' is nested too deeply\n  control flow may be "
                    f"{MAX_GRAPHS} deep, and {_MAX_LOOPS} of those levels may be loops"
                )
            check_nesting(graph.node, graphs + 1, loops + is_loop)
