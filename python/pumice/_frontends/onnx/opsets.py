"""Decides whether the compiler's rules hold for a model's operator set."""

from collections.abc import Iterable

import onnx

from ..._errors import UnsupportedError, quoted
from .graphs import all_nodes, qualified_op

# As in the compiler.
_OLDEST = 7
# The import rules have been compared with the specification up to this operator set.
NEWEST = 29


def settle_opset(opset: int, nodes: Iterable[onnx.NodeProto]) -> int:
    """Returns the operator set to import with. One out of range is fine if no operator differs."""
    if _OLDEST <= opset <= NEWEST:
        return opset
    standard = {op for op in map(qualified_op, all_nodes(nodes)) if onnx.defs.has(op, opset)}
    if opset < _OLDEST:
        if revised := _find_revised(standard, opset, _OLDEST):
            raise UnsupportedError(
                f"the model uses ONNX operator set {opset}, after which these have changed: "
                f"{quoted(sorted(revised))}\n"
                f"  convert it to {_OLDEST} or later with onnx.version_converter"
            )
        return _OLDEST
    # The installed onnx cannot tell what has changed in a set that is newer than itself.
    is_known = opset <= onnx.defs.onnx_opset_version()
    if doubtful := _find_revised(standard, NEWEST, opset) if is_known else standard:
        raise UnsupportedError(
            f"the model uses ONNX operator set {opset}, in which these may have changed: "
            f"{quoted(sorted(doubtful))}\n  export it for operator set {NEWEST} or an earlier one"
        )
    return opset


def _find_revised(ops: set[str], earlier: int, later: int) -> set[str]:
    return {op for op in ops if onnx.defs.get_schema(op, later).since_version > earlier}
