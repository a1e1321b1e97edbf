"""Refuses the calls for which a translation would give another result than PyTorch does."""

import ast
import functools
import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any

import torch

from ..._errors import UnsupportedError

# Arguments that cannot change an inference's result. A pair is (operator, argument).
_HARMLESS: set[str | tuple[str, str]] = {
    # Where and how a tensor is stored.
    *("device", "layout", "memory_format", "non_blocking", "pin_memory"),
    *(("empty_strided", "stride"), ("new_empty_strided", "stride"), ("sym_storage_offset", "self")),
    # Gradients, and the statistics of training.
    *("compute_log_sumexp", "scale_grad_by_freq", "sparse", "sparse_grad"),
    *(("embedding", "padding_idx"), ("_native_batch_norm_legit_no_training", "momentum")),
    # The choice of an algorithm.
    *("cudnn_enable", "cudnn_enabled", "implicit", ("einsum", "path")),
    # These only repeat the operands' shapes and types.
    *(("native_group_norm", name) for name in ("N", "C", "HxW")),
    *(("stft", "return_complex"), ("_symbolic", "shape"), ("_symbolic_multi_out", "shapes")),
    *((f"dequantize_per_{x}", f"quant_{y}") for x in ("tensor", "channel") for y in ("min", "max")),
    # Results are always sorted, and sorts stable, as on PyTorch's CPU.
    *((name, "sorted") for name in ("_unique", "_unique2", "unique_dim")),
}

# Translations of these compute only the first result, and leave out or make up the others.
_ONE_RESULT = re.compile(r"_(scaled_dot_product|embedding_bag)\w*|roi_pool")


def check_call(node: torch.fx.Node, translation: Callable[..., Any]) -> None:
    """`translation` is the function that the exporter will call."""
    name = node.target._opname
    if _ONE_RESULT.fullmatch(name) and any(use.args[1] != 0 and use.users for use in node.users):
        raise refusal(node, "is supported only for its first result")
    schema = node.target._schema.arguments
    given = dict(zip((argument.name for argument in schema), node.args, strict=False)) | node.kwargs
    parameters, unread = _parameters(translation)
    for position, argument in enumerate(schema):
        is_positional = position < min(len(node.args), len(parameters))
        if (parameters[position] if is_positional else argument.name) not in unread:
            continue
        if argument.name in given and not _is_harmless(name, argument, given):
            raise refusal(node, f"is not supported with {argument.name}={given[argument.name]}")


def refusal(node: torch.fx.Node, complaint: str) -> UnsupportedError:
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    place = ", at {}:{},".format(*frames[-1]) if frames else ""
    return UnsupportedError(
        f"the operator {node.target}{place} {complaint}\n"
        "  write that step with other operators, or run it outside the compiled module"
    )


def _is_harmless(operator: str, argument: Any, given: dict[str, Any]) -> bool:
    name, value = argument.name, given[argument.name]
    if name in _HARMLESS or (operator, name) in _HARMLESS:
        return True
    if name in ("quant_min", "quant_max"):
        # Quantizing saturates at the limits of the type.
        return bool(value == getattr(torch.iinfo(given["dtype"]), name.removeprefix("quant_")))
    return bool(argument.has_default_value() and value == argument.default_value)


@functools.cache
def _parameters(translation: Callable[..., Any]) -> tuple[list[str], set[str]]:
    """A function's positional parameters, and those parameters whose values it never reads."""
    # onnxscript wraps a function in one of two ways.
    function: Any = getattr(translation, "func", None) or getattr(
        translation, "function", translation
    )
    definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    assert isinstance(definition, ast.FunctionDef)
    read: set[str] = set()
    replaced: set[str] = set()
    for statement in definition.body:
        names = (name for name in ast.walk(statement) if isinstance(name, ast.Name))
        read |= {name.id for name in names if isinstance(name.ctx, ast.Load)} - replaced
        if isinstance(statement, ast.Assign):
            replaced |= {name.id for name in statement.targets if isinstance(name, ast.Name)}
    positional = [parameter.arg for parameter in definition.args.args]
    return positional, {*positional, *(p.arg for p in definition.args.kwonlyargs)} - read
