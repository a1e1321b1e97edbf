"""Lets a module's Python code read fixed inputs and buffers, and what follows from them.

A traced tensor has no elements, so `for t, h, w in grid.tolist()` cannot be traced. Here each
tensor whose elements are known has a real twin. A call on such tensors alone runs on the twins:

| Its result                         | The module gets                                      |
|------------------------------------|------------------------------------------------------|
| Has no tensor, as with `item()`    | That result                                          |
| Is a view, or a write has happened | The traced call, so that later writes reach the base |
| Is any other tensor                | A constant, whose shape never depends on data        |

A twin is valid as long as it has had as many writes as its tensor. PyTorch counts those for a base
and its views together, so a write of unknown elements invalidates them all.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils.weak import WeakIdKeyDictionary

# A larger tensor is left to the graph, which holds it as a formula.
_MOST_ELEMENTS = 1 << 20


@contextmanager
def following_values(inputs: list[tuple[Tensor, Tensor]]) -> Iterator[None]:
    """Takes traced tensors, each with its value."""
    with _KnownValues(inputs), patch.object(FakeTensor, "tolist", _to_list):
        yield


def _to_list(x: Tensor) -> Any:
    """In newer versions of PyTorch, a traced tensor's own method bypasses function modes."""
    return [_to_list(row) for row in x.unbind()] if x.dim() else x.item()


class _RandomError(Exception):
    """Each run draws new numbers, so they are not known."""


class _RefusingRandom(TorchDispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise _RandomError
        return func(*args, **kwargs or {})


class _KnownValues(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, inputs: list[tuple[Tensor, Tensor]]) -> None:
        super().__init__()
        self._twins = WeakIdKeyDictionary()
        for traced, value in inputs:
            with _untraced():
                self._pair(traced, value.clone())

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        leaves: list[Any] = []
        map_aggregate((args, kwargs), leaves.append)
        if not all(map(self._is_known, leaves)):
            name = getattr(func, "__name__", "")
            if name in ("__getitem__", "__setitem__"):
                args = args[0], self._settle_index(args[1]), *args[2:]
            elif not name.endswith("_"):
                # A call may return a view of its first tensor, which must remain that tensor.
                kept = 1 if args and isinstance(args[0], Tensor) else 0
                args = *args[:kept], *pytree.tree_map_only(Tensor, self._settle_size, args[kept:])
            return func(*args, **kwargs)
        twins = [self._twins[x][0] for x in _tensors_in(leaves)]
        if not twins:
            # A factory stays in the graph. Any other function without tensors must run only once.
            traced = func(*args, **kwargs)
            if isinstance(traced, Tensor) and traced.numel() <= _MOST_ELEMENTS:
                with suppress(_RandomError):
                    self._pair(traced, self._run(func, args, kwargs))
            return traced

        before = list(map(_writes, twins))
        try:
            result = self._run(func, args, kwargs)
        except _RandomError:
            return func(*args, **kwargs)
        with _untraced():
            is_view = any(torch._C._is_alias_of(y, x) for y in _tensors_in(result) for x in twins)
            is_large = any(y.numel() > _MOST_ELEMENTS for y in _tensors_in(result))
        if is_view or is_large or before != list(map(_writes, twins)):
            traced = func(*args, **kwargs)
        else:
            traced = pytree.tree_map_only(Tensor, _as_constant, result)
        if not is_large:
            self._pair(traced, result)
        return traced

    def _settle_index(self, index: Any) -> Any:
        """Turns known masks into positions and known bounds into numbers, which fix the shape."""
        if not isinstance(index, tuple | slice | Tensor):
            return index

        def twin(x: Any) -> Any:
            return self._twins[x][0] if isinstance(x, Tensor) and self._is_known(x) else None

        parts: list[Any] = []
        for part in index if isinstance(index, tuple) else [index]:
            with _untraced():
                if isinstance(part, slice):
                    part = map_aggregate(part, lambda x: x if twin(x) is None else int(twin(x)))
                mask = twin(part)
                is_mask = mask is not None and mask.dtype == torch.bool and mask.dim() > 0
                positions = mask.nonzero(as_tuple=True) if is_mask else ()
            parts += map(_as_constant, positions) if is_mask else [part]
        return tuple(parts)

    def _settle_size(self, x: Tensor) -> Any:
        """Turns a known integer into a constant, which PyTorch can read as a size."""
        is_size = x.dim() == 0 and not x.is_floating_point() and self._is_known(x)
        return _as_constant(self._twins[x][0]) if is_size else x

    def _is_known(self, x: Any) -> bool:
        if not isinstance(x, Tensor):
            return not isinstance(x, torch.SymInt | torch.SymFloat | torch.SymBool)
        twin, lead = self._twins.get(x, (None, 0))
        return twin is not None and _writes(x) - _writes(twin) == lead

    def _pair(self, traced: Any, real: Any) -> None:
        for x, twin in zip(_tensors_in(traced), _tensors_in(real), strict=True):
            self._twins[x] = twin, _writes(x) - _writes(twin)

    def _run(self, func: Any, args: Any, kwargs: Any) -> Any:
        args, kwargs = map_aggregate(
            (args, kwargs), lambda x: self._twins[x][0] if isinstance(x, Tensor) else x
        )
        with _untraced(), _RefusingRandom():
            return func(*args, **kwargs)


@contextmanager
def _untraced() -> Iterator[None]:
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


def _tensors_in(result: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, Tensor)]


def _writes(x: Tensor) -> int:
    with torch._C.DisableTorchFunction():
        return int(x._version)


def _as_constant(value: Tensor) -> Any:
    """The graph gets a copy, which later writes to the twin do not reach."""
    with _untraced():
        value = value.clone()
    return torch.ops.aten.lift_fresh_copy.default(value)
