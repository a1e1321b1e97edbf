"""Checks or rewrites every string in a saved program that PyTorch would treat as more than data.

| What                  | PyTorch would                  | Here it is                         |
|-----------------------|--------------------------------|------------------------------------|
| A name                | Paste it into generated Python | Held to be an identifier           |
| An operator           | Look it up and call it         | Held to be on a list               |
| A symbolic size       | Evaluate it                    | Parsed                             |
| A pytree's structure  | Import what it names           | Rebuilt of tuples, lists and dicts |
| A node's metadata     | Look names in it up            | Cut down to text                   |

Guards stay as text. PyTorch runs them only for a program that has example inputs.
"""

import json
import re
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .symbolic import SYMBOL, parse_size
from .unsafe import MissingLibraryError, UnsafeError, show

_OPERATOR = re.compile(r"torch\.ops\.(\w+)\.(\w+)\.(\w+)")
# These define their operators when they are imported.
_LIBRARIES = {"torchao", "torchvision"}
_NAMESPACES = {"aten", "prims", "onnx", "onnx_symbolic", "quantized_decomposed", *_LIBRARIES}
# These operators have side effects, such as reading a file, and are refused.
_EFFECTS = {"from_file", "_print"}
# The dispatcher lacks these, as it lacks TorchScript's builtins, such as aten::save.
_SIZE_QUERIES = {"sym_size", "sym_stride", "sym_numel", "sym_storage_offset"}
_FUNCTIONS = {
    f"{module}.{name}"
    for module, names in {
        "_operator": "add and_ eq floordiv ge getitem gt le lshift lt mod mul ne neg or_ pos pow "
        "rshift sub truediv",
        "math": "ceil floor trunc",
        "torch": "sym_float sym_int sym_ite sym_max sym_min sym_not sym_sqrt _sym_sqrt",
        "torch._functorch.predispatch": "_add_batch_dim _remove_batch_dim _vmap_decrement_nesting "
        "_vmap_increment_nesting lazy_load_decompositions",
        "torch.ops.higher_order": "associative_scan cond map_impl scan while_loop "
        "wrap_with_autocast wrap_with_set_grad_enabled",
    }.items()
    for name in names.split()
}

# A module's children may have any names, which generated code puts between quotes.
_PATH = re.compile(r"""[^"'\\\x00-\x1f]*""")
_TEXT_METADATA = "nn_module_stack", "stack_trace", "torch_fn"
# These map names of the file's own choosing to their values.
_TABLES = {
    "tensor_values",
    "sym_int_values",
    "sym_bool_values",
    "sym_float_values",
    "as_string_to_argument",
}


def sanitize(program: dict[str, Any]) -> dict[str, Any]:
    """Keeps only the parts that are known, so that those of a later release stay unread."""
    module = program["graph_module"]
    call = module["module_call_graph"][0]["signature"]
    fields = module.get("treespec_namedtuple_fields", {})
    args, kwargs = _read_structure(call["in_spec"], fields)
    for symbol, bounds in program["range_constraints"].items():
        _integers([bound or 0 for bound in bounds.values()])
        if symbol.startswith(("u", "zuf")) and not SYMBOL.fullmatch(symbol):
            raise UnsafeError(f"{show(symbol)} is no symbol")
    signature = {
        "inputs": [],
        "outputs": [],
        "in_spec": _write_structure((tuple(args), {_name(k): v for k, v in kwargs.items()})),
        "out_spec": _write_structure(_read_structure(call["out_spec"], fields)),
        "forward_arg_names": [_name(name) for name in call.get("forward_arg_names") or []],
    }
    kept = "opset_version", "range_constraints", "schema_version", "verifiers", "guards_code"
    return {key: program[key] for key in kept if key in program} | {
        "graph_module": {
            "graph": _visit(module["graph"]),
            "signature": _visit(module["signature"]),
            "module_call_graph": [{"fqn": "", "signature": signature}],
        }
    }


def _visit(value: Any) -> Any:
    if isinstance(value, list):
        return [_visit(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: {name: _visit(entry) for name, entry in item.items()}
        if key in _TABLES
        else _FIELDS.get(key, _visit)(item)
        for key, item in value.items()
    }


def _name(name: Any) -> Any:
    """A node may have no name, and an argument may be called "from"."""
    if name is None or name == "" or (isinstance(name, str) and name.isidentifier()):
        return name
    raise UnsafeError(f"the name {show(name)} is no identifier")


def _path(path: Any) -> Any:
    if not _PATH.fullmatch(path):
        raise UnsafeError(f"the name {show(path)} has a quote or a control character")
    if any(part.startswith("__") and part.endswith("__") for part in path.split(".")):
        raise UnsafeError(f"the name {show(path)} leads into Python's own attributes")
    return path


def _operator(target: Any) -> Any:
    if target in _FUNCTIONS:
        return target
    if (parts := _OPERATOR.fullmatch(target)) and parts[1] in _NAMESPACES:
        if parts[1] in _LIBRARIES:
            _require_library(parts[1])
        name = f"{parts[1]}::{parts[2]}.{parts[3]}".removesuffix(".default")
        is_pure = torch._C._dispatch_has_kernel(name) or parts[2] in _SIZE_QUERIES
        if is_pure and parts[2] not in _EFFECTS:
            return target
    raise UnsafeError(f"it calls {show(target)}, which is not a known operator on tensors")


def _require_library(name: str) -> None:
    if find_spec(name) is None:
        raise MissingLibraryError(name)
    import_module(name)


def _integers(value: Any) -> Any:
    """PyTorch checks no types, and SymPy would evaluate a string in place of a size."""
    if not all(isinstance(leaf, int) for leaf in pytree.tree_leaves(value)):
        raise UnsafeError(f"{show(value)} is no integer")
    return value


def _refuse_object(value: Any) -> Any:
    if value:
        raise UnsafeError("it holds an object of a custom class")
    return value


_FIELDS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["name", "as_name", "user_input_name"], _name),
    **dict.fromkeys(["parameter_name", "buffer_name", "tensor_constant_name"], _path),
    **dict.fromkeys(["target", "as_operator"], _operator),
    **dict.fromkeys(["custom_obj", "as_custom_obj", "custom_obj_values"], _refuse_object),
    # The weights are read into the host's memory, wherever they were.
    **dict.fromkeys(["device", "as_device"], lambda _: {"type": "cpu"}),
    **dict.fromkeys(["as_int", "as_ints", "as_bool", "as_bools", "as_int_lists"], _integers),
    "expr_str": parse_size,
    "metadata": lambda entries: {k: v for k, v in entries.items() if k in _TEXT_METADATA},
}


def _read_structure(text: str, fields: dict[str, Any]) -> Any:
    """Returns an instance of the structure. A class becomes a dict if it has names, or a list."""

    def build(node: dict[str, Any]) -> Any:
        if node["type"] is None:
            return 0
        parts, context = [build(child) for child in node["children_spec"]], node["context"]
        if node["type"] == "collections.namedtuple":
            keys = fields.get(context, {}).get("field_names")
        elif isinstance(context, dict):
            keys = context.get("dict_context")
        else:
            keys = _load_keys(context)
        if isinstance(keys, list) and len(keys) == len(parts):
            named = (key.get("name") if isinstance(key, dict) else key for key in keys)
            return dict(zip(map(str, named), parts, strict=True))
        return tuple(parts) if node["type"] == "builtins.tuple" else parts

    return build(json.loads(text)[1])


def _load_keys(context: Any) -> Any:
    try:
        keys = json.loads(context) if isinstance(context, str) else context
    except json.JSONDecodeError:
        return None
    # A dataclass lists the fields that have values, and then those that are None.
    is_dataclass = (
        isinstance(keys, list) and len(keys) == 2 and all(isinstance(k, list) for k in keys)
    )
    return keys[0] if is_dataclass else keys


def _write_structure(example: Any) -> str:
    return str(pytree.treespec_dumps(pytree.tree_structure(example)))
