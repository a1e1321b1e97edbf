"""A module, an exported program or its file  ->  an ONNX model, and the shapes of its inputs."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any
from unittest.mock import patch

import onnx
import torch
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from ..._errors import BadInputError, UnsupportedError
from ..._options import Shapes
from .archive import read_program
from .buffers import changing_buffers, redirect_to_buffers, restoring_buffers
from .composites import replacing_composites
from .converting import exporter
from .dimensions import Examples, bound_dimensions, settle
from .export_branches import Answer, export_as_eager
from .known_values import following_values
from .libraries import adapting_libraries
from .sequences import tracing_packed_sequences
from .sizes.covering import Cover, Trace
from .sizes.expressions import Symbols
from .sizes.programs import convert_checked
from .sizes.space import Space
from .sizes.watching import Watch

_Buffers = Mapping[str, torch.Tensor]
# Python code reads settings, such as a stride or a flag. A larger buffer is a weight.
_MOST_KNOWN_ELEMENTS = 1024


def export(
    model: Any, example_inputs: Any, shapes: Shapes, values: Any, has_state: bool
) -> tuple[onnx.ModelProto, Shapes]:
    if isinstance(model, torch.nn.Module):
        # The module itself, if torch.compile has wrapped it.
        module = _with_hooks(getattr(model, "_orig_mod", model))
        examples = Examples(bind_examples(module, example_inputs), shapes, values)
        call = partial(examples.resize, examples.sizes)
        with evaluating(module):
            exported = export_as_eager(
                module, call, partial(_export_module, module, examples, has_state)
            )
        return exported, examples.shapes
    program = model if isinstance(model, ExportedProgram) else read_program(Path(model))
    axes, bounds = bound_dimensions(program, shapes)
    with replacing_composites():
        return convert_checked(program, axes, bounds), {**bounds, **settle(shapes)}


def _export_module(
    module: torch.nn.Module, examples: Examples, has_state: bool, answer: Answer
) -> onnx.ModelProto:
    """If the module's Python code needs a tensor's elements, a second attempt lets it read those
    that no input decides. That traces more slowly, and is wrong for a buffer that is state."""

    def attempt(buffers: _Buffers | None) -> onnx.ModelProto:
        space = Space(examples.dims, examples.sizes)
        with adapting_libraries(module), replacing_composites():
            return Cover(
                partial(_trace, module, examples, buffers, answer), space, examples.axes
            ).run()

    try:
        return attempt(None)
    except UnsupportedError as error:
        if not isinstance(error.__cause__, GuardOnDataDependentSymNode):
            raise
    small = {name: x for name, x in module.named_buffers() if x.numel() <= _MOST_KNOWN_ELEMENTS}
    return attempt({} if has_state else small)


def _with_hooks(module: torch.nn.Module) -> torch.nn.Module:
    """Wraps a GraphModule as a plain module, because PyTorch skips its hooks when tracing it."""
    if not isinstance(module, torch.fx.GraphModule):
        return module
    plain = type("Plain", (torch.nn.Module,), {"forward": type(module).forward})()
    hooks = {name: value for name, value in vars(plain).items() if "hooks" in name}
    vars(plain).update(vars(module) | hooks)
    return plain


def bind_examples(module: torch.nn.Module, example_inputs: Any) -> inspect.BoundArguments:
    if example_inputs is None:
        raise BadInputError(
            "a torch.nn.Module needs inputs to be traced with\n"
            "  give example_inputs=(tensor, ...), or a dict by the names of forward's parameters"
        )
    if isinstance(example_inputs, Mapping):
        positional, keywords = (), dict(example_inputs)
    else:
        is_several = isinstance(example_inputs, tuple | list)
        positional, keywords = tuple(example_inputs) if is_several else (example_inputs,), {}
    try:
        return inspect.signature(module.forward).bind(*positional, **keywords)
    except TypeError as error:
        raise BadInputError(
            f"example_inputs do not fit the module: {error}\n"
            f"  give what it takes: forward{inspect.signature(module.forward)}"
        ) from None


def _trace(
    module: torch.nn.Module,
    examples: Examples,
    buffers: _Buffers | None,
    answer: Answer,
    trace: Trace,
) -> None:
    """Exports the module. Hooks limit the watch to its call, and so leave out PyTorch's setup."""
    args, kwargs, dimensions = examples.resize(trace.example)
    watching, depth = ExitStack(), 0
    traced: dict[str, torch.Tensor] = {}

    def start(_: Any, args: Any, kwargs: Any) -> None:
        nonlocal depth
        # A module may call itself.
        depth += 1
        if depth == 1:
            trace.symbols = Symbols(examples.constrain(args, kwargs))
            trace.assumptions += trace.symbols.relations()
            watch = Watch(trace.symbols, trace.example)
            watching.callback(lambda: trace.assumptions.extend(watch.assumptions))
            watching.enter_context(watch.module())
            known = examples.known_values(args, kwargs)
            traced.update({name: module.get_buffer(name) for name in buffers or ()})
            known += [(traced[name], x) for name, x in (buffers or {}).items()]
            if known or buffers is not None:
                watching.enter_context(following_values(known))
            watching.enter_context(tracing_packed_sequences(module))
            watching.enter_context(answer.given())

    def end(*_: Any) -> None:
        nonlocal depth
        depth -= 1
        if depth == 0:
            watching.close()
            # PyTorch overlooks a buffer that is replaced by a constant.
            if changed := [name for name, x in traced.items() if module.get_buffer(name) is not x]:
                raise changing_buffers(changed, "return their next values")

    with (
        exporter("export the module"),
        restoring_buffers(module),
        watching,
        _naming_keywords(module, kwargs if dimensions is not None else {}),
        module.register_forward_pre_hook(start, prepend=True, with_kwargs=True),
        module.register_forward_hook(end),
    ):
        trace.program = torch.export.export(
            module,
            args,
            kwargs,
            dynamic_shapes=dimensions,
            strict=False,
            # PyTorch's solver fails on some guards, and deferred ones never reach it.
            prefer_deferred_runtime_asserts_over_guards=True,
        )
    if examples.dims and not trace.symbols.names:
        raise UnsupportedError(
            f"{type(module).__name__} is called without its hooks, which open sizes need\n"
            "  call it from the forward method of another module, and compile that"
        )
    redirect_to_buffers(trace.program)
    answer.inspect(module, trace.program, partial(examples.resize, trace.example))


def _naming_keywords(module: torch.nn.Module, kwargs: Any) -> AbstractContextManager[Any]:
    """Gives `forward` a parameter for each argument in its `**kwargs`.

    PyTorch cannot match those arguments with their open sizes otherwise.
    """
    signature = inspect.signature(module.forward)
    named = {name: p for name, p in signature.parameters.items() if p.kind != p.VAR_KEYWORD}
    added = [inspect.Parameter(k, inspect.Parameter.KEYWORD_ONLY) for k in kwargs if k not in named]
    if not added:
        return nullcontext()
    forward = update_wrapper(partial(module.forward), module.forward)
    forward.__signature__ = signature.replace(parameters=[*named.values(), *added])  # type: ignore[attr-defined]
    return patch.object(module, "forward", forward)


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    try:
        for part in modes:
            part.training = False
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode
