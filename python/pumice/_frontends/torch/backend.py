"""`torch.compile(net, backend="pumice")`.

AOTAutograd turns each graph that Dynamo captures into a function without side effects, which
`dynamo.functional` runs. Around each call, it writes back the inputs that the graph changes, and
rebuilds the results that are views of inputs.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._export.utils import _collect_all_valid_cia_ops, _special_op_to_preserve_cia
from torch._functorch.aot_autograd import aot_function, make_boxed_compiler, make_boxed_func
from torch._guards import TracingContext, tracing
from torch._subclasses import FakeTensorMode
from torch.export.exported_program import _override_composite_implicit_decomp

from ..._device import Device
from ..._device import device as open_device
from ..._errors import BadInputError, UnsupportedError, quoted
from . import require_torch
from .composites import replacing_composites
from .dynamo.functional import GIVEN_REASONS, FunctionalGraph
from .dynamo.overlap import describe_layouts, describe_overlap
from .dynamo.variants import KEPT, Settings

_OPTIONS = (
    *("device", "target", "precision", "accumulate", "storage", "quantize", "max_sizes"),
    "freezing",
)

# These may give a view of their operand, although PyTorch does not mark them so.
_MAY_ALIAS = {torch.ops.aten.einsum.default, torch.ops.aten.type_as.default}

_shared_device = cache(open_device)


def compile_graph(
    graph: torch.fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any] | None = None
) -> "_CompiledGraph":
    """The entry point in the group `torch_dynamo_backends`."""
    require_torch()
    options = dict(options or {})
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise BadInputError(f"unknown option {quoted(unknown)}\n  choose from {quoted(_OPTIONS)}")
    freezing = options.pop("freezing", False)
    if not isinstance(freezing, bool):
        raise BadInputError(f"the option 'freezing' cannot be {freezing!r}\n  give True or False")
    device = options.pop("device", "llvm" if options.get("target") == "llvm" else "vulkan")
    device = device if isinstance(device, Device) else _shared_device(device)
    settings = Settings(device, {"target": device.target, **options}, freezing)
    return _CompiledGraph(graph, examples, settings)


# `torch.compiler.reset` calls this.
compile_graph.reset = GIVEN_REASONS.clear  # type: ignore[attr-defined]


class _CompiledGraph:
    def __init__(
        self, graph: torch.fx.GraphModule, examples: Sequence[Any], settings: Settings
    ) -> None:
        self._graph, self._settings = graph, settings
        nodes = graph.graph.find_nodes(op="placeholder")
        self._weights = [position for position, node in enumerate(nodes) if _is_weight(node)]
        switches = graph.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
        self._leaves_grad_enabled = switches[-1].args[0] if switches else None
        self._call = threading.local()
        self._writes_inputs = False

        # Dynamo does not guard on which arguments overlap, which matters once one is written to.
        self._overlapping: dict[Any, Callable[..., Any]] = {}
        self._examples_overlap = describe_overlap(examples) is not None
        backend = aot_autograd(
            fw_compiler=make_boxed_compiler(self._lower), bw_compiler=_refuse_gradients
        )
        with torch.no_grad(), _whole_operators():
            self._run: Callable[..., Any] = backend(graph, examples)

    def __call__(self, *values: Any) -> Any:
        self._call.values = values
        try:
            with torch.no_grad():
                results = self._choose(values)(*values)
        finally:
            self._call.values = None
        if self._leaves_grad_enabled is not None:
            torch.set_grad_enabled(self._leaves_grad_enabled)
        return results

    def _choose(self, values: Sequence[Any]) -> Callable[..., Any]:
        overlap = describe_overlap(values) if self._writes_inputs else None
        if overlap is None and not (self._writes_inputs and self._examples_overlap):
            return self._run
        key = overlap, describe_layouts(values)
        if key not in self._overlapping:
            self._overlapping = dict(list(self._overlapping.items())[1 - KEPT :])
            return partial(self._trace_exactly, key)
        return self._overlapping[key]

    def _trace_exactly(self, key: Any, *values: Any) -> Any:
        """Traces and runs the graph for exactly these numbers, shapes and memory layouts."""
        with ExitStack() as traces:

            def lower(graph: torch.fx.GraphModule, examples: Sequence[Any]) -> Any:
                run = self._lower(graph, examples)

                # The first call traces and then runs, so the tracing patches end here.
                def after_tracing(*values: Any) -> Any:
                    traces.close()
                    return run(*values)

                return make_boxed_func(after_tracing)

            traces.enter_context(_whole_operators())
            traces.enter_context(tracing(TracingContext(FakeTensorMode())))
            function = aot_function(self._graph.forward, lower)
            results = function(*values)
        self._overlapping[key] = function
        return results

    def _lower(self, graph: torch.fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
        written = set(TracingContext.get().fw_metadata.mutated_inp_runtime_indices)
        self._writes_inputs |= bool(written)
        function = FunctionalGraph(graph, written, self._settings)

        def run(*values: Any) -> list[Any]:
            weights = {id(self._call.values[position]) for position in self._weights}
            return function(values, weights)

        return run


def _is_weight(node: torch.fx.Node) -> bool:
    is_buffer = "_dynamo_static_input_type" in node.meta.get("tensor_dict", {})
    return is_buffer or isinstance(node.meta["example_value"], torch.nn.Parameter)


@contextmanager
def _whole_operators() -> Iterator[None]:
    """Stops PyTorch from decomposing attention, interpolation and the like, as in an export."""
    kept = dict.fromkeys(_collect_all_valid_cia_ops() - _MAY_ALIAS, _special_op_to_preserve_cia)
    with replacing_composites(), _override_composite_implicit_decomp(kept):
        yield


def _refuse_gradients(graph: torch.fx.GraphModule, examples: Sequence[Any]) -> Any:
    raise UnsupportedError("Pumice computes no gradients\n  train with another backend")
