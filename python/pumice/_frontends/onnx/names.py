"""What nodes are called in errors, in profiles and in options such as `keep_fp32`."""

import difflib
import re
from collections.abc import Iterable, Sequence

import onnx

from ..._errors import BadInputError, quoted
from .graphs import all_nodes

# PyTorch's exporter lists a node's modules, then its own name: "['', 'head', 'head.1', 'linear']".
_SCOPES = "pkg.torch.onnx.name_scopes"


def own_name(node: onnx.NodeProto) -> str:
    return node.name or next(filter(None, node.output), node.op_type)


def full_name(node: onnx.NodeProto) -> str:
    """Returns the name after its PyTorch module's path, if known, as in "head.1/node_linear"."""
    scopes = next((entry.value for entry in node.metadata_props if entry.key == _SCOPES), "")
    modules = re.findall("'([^']*)'", scopes)[:-1]
    return f"{modules[-1]}/{own_name(node)}" if modules and modules[-1] else own_name(node)


def select_nodes(
    nodes: Iterable[onnx.NodeProto], requests: Sequence[str], option: str
) -> list[str]:
    """The full names of the nodes that have one of these names, or lie below it."""
    if not requests:
        return []
    names = {full_name(node): own_name(node) for node in all_nodes(nodes)}
    paths = {full: (_path(full), _path(own)) for full, own in names.items()}
    selected = set()
    for request in requests:
        if not isinstance(request, str):
            raise BadInputError(f"{option} holds {request!r}\n  give the names of nodes")
        prefix = _path(request)
        found = [name for name, both in paths.items() if any(p.startswith(prefix) for p in both)]
        if not found:
            similar = difflib.get_close_matches(request, names) or list(names)[:3]
            raise BadInputError(
                f"{option} names '{request}', but the model has no such node or module\n"
                f"  give a name such as {quoted(similar)}, or its first parts"
            )
        selected.update(found)
    return sorted(selected)


def has_node(nodes: Iterable[onnx.NodeProto], request: str) -> bool:
    names = (name for node in all_nodes(nodes) for name in (full_name(node), own_name(node)))
    return any(_path(name).startswith(_path(request)) for name in names)


def _path(name: str) -> str:
    """Normalizes a name's separators, so that "/head/norm" and "head.norm" are equal."""
    return name.replace(".", "/").strip("/") + "/"
