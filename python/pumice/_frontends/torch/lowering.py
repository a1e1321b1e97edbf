"""Runs the stages of PyTorch's ONNX exporter, with Pumice's translations in place of some.

1. Decompose: retrace the program, so that only operators with a translation remain.
2. Promote types, and refuse the calls that a translation would get wrong.
3. Translate each node, and convert the result to one operator set.

`torch.onnx.export` has no way to add a decomposition or to drop a translation. It also builds its
tables anew for each call, which takes longer than converting a small model.
"""

import functools
from collections.abc import Callable
from typing import Any

import onnx
import onnxscript
import torch
from torch._library.utils import lookup_op
from torch.export import ExportedProgram
from torch.onnx._internal.exporter import (
    _core,
    _decomp,
    _dispatching,
    _fx_passes,
    _registration,
)
from torch.utils import _pytree as pytree

from .packing import keep_weights_packed
from .refusals import check_call, refusal
from .translations import DECOMPOSITIONS, DISTRUSTED, TRANSLATIONS
from .translations.building import ir, op
from .translations.sizes import round_in_float64

_OPSET = 20


def decompose(program: ExportedProgram) -> ExportedProgram:
    """The program in the operators that `translate` takes, with explicit conversions of types."""
    with torch.fx.experimental._config.patch(backed_size_oblivious=True):
        program = program.run_decompositions(decompositions())
        _fx_passes.insert_type_promotion_nodes(program.graph_module)
    # Promotion may convert an output back to its type, and leaves the signature at the node before.
    results = program.graph.output_node().args[0]
    for spec, result in zip(program.graph_signature.output_specs, results, strict=True):
        if isinstance(result, torch.fx.Node):
            spec.arg = type(spec.arg)(result.name)
    return program


def translate(program: ExportedProgram) -> onnx.ModelProto:
    registry = _tables()[0]
    _fx_passes.remove_assertion_nodes(program.graph_module)
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            round_in_float64(node)
            if isinstance(node.target, torch._ops.OpOverload):
                _state_type(node)
                function, _ = _dispatching.dispatch(node, registry)
                if function is None:
                    raise refusal(node, "has no translation")
                check_call(node, function.__wrapped__)
    # The optimizer of onnxscript 0.5.6 changes ResNet-18's results. The compiler needs none.
    converted = _core._exported_program_to_onnx_program(program, registry=registry)
    onnxscript.version_converter.convert_version(converted.model, _OPSET, fallback=True)
    keep_weights_packed(converted.model)
    model: onnx.ModelProto = converted.model_proto
    return model


def decompositions() -> dict[Any, Callable[..., Any]]:
    return _tables()[1]


def is_translated(operator: Any) -> bool:
    return bool(_tables()[0].is_registered(operator))


def _state_type(node: torch.fx.Node) -> None:
    """Makes a factory's `dtype` explicit, because some translations would assume float32."""
    options = {argument.name for argument in node.target._schema.arguments if argument.kwarg_only}
    if {"dtype", "layout"} <= options and isinstance(node.meta["val"], torch.Tensor):
        node.update_kwarg("dtype", node.meta["val"].dtype)


def _tables() -> tuple[Any, dict[Any, Callable[..., Any]]]:
    # Importing a library such as torchvision adds operators and decompositions.
    operators = len(torch._C._dispatch_get_all_op_names())
    return _build_tables(operators, len(torch._decomp.decomposition_table))


@functools.lru_cache(maxsize=1)
def _build_tables(*key: int) -> tuple[Any, dict[Any, Callable[..., Any]]]:
    """The registry of translations, and the decompositions."""
    registry = _registration.ONNXRegistry.from_torchlib(opset_version=_OPSET)
    translations = _by_operator(TRANSLATIONS)
    for name, entries in list(registry.functions.items()):
        target = entries[0].fx_target
        entries[:] = [e for e in entries if e.is_complex or target not in translations]
        if target in DISTRUSTED or not entries:
            del registry.functions[name]
    for target, function in translations.items():
        registry.register_op(target, function)
    for entries in registry.functions.values():
        for entry in entries:
            entry.onnx_function = _with_new_results(entry.onnx_function)
    translated = set(_decomp.get_onnx_implemented_overloads(registry))
    decompositions = _decomp.create_onnx_friendly_decomposition_table(translated)
    return registry, decompositions | _by_operator(DECOMPOSITIONS)


def _by_operator(table: dict[Any, Callable[..., Any]]) -> dict[Any, Callable[..., Any]]:
    """Looks up the operators that are given by name, and leaves out those of absent libraries."""
    return {
        lookup_op(key) if isinstance(key, str) else key: function
        for key, function in table.items()
        if not isinstance(key, str) or torch._C._dispatch_has_kernel(key)
    }


def _with_new_results(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds an Identity where a result is an operand, which the exporter would else rename."""

    def call(*arguments: Any, **options: Any) -> Any:
        operands = {id(value) for value in pytree.tree_leaves((arguments, options))}

        def renew(value: Any) -> Any:
            return op.Identity(value) if id(value) in operands else value

        results = function(*arguments, **options)
        return renew(results) if isinstance(results, ir.Value) else [*map(renew, results)]

    call.__wrapped__ = function  # type: ignore[attr-defined]
    return call
