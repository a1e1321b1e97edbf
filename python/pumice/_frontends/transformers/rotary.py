"""Replaces each rotary embedding by a table of what it gives for the positions of the context.

A token then costs no dispatch for its angles, and code that branches on the positions need not be
traced. LongRoPE has one set of frequencies up to some length of the sequence, the *switch*, and
another for all positions of a longer one. It gets a table for each.
"""

import bisect
import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from ..._errors import UnsupportedError

# The cosines and the sines, each as [1, position, feature].
_Tables = tuple[Tensor, ...]


class Rotations:
    """Makes the tables in an eager run, and reads them in a trace."""

    def __init__(self, context: int, chunk: int) -> None:
        self.switch: int | None = None
        # The length that the sequence will reach, if there is a switch.
        self.planned_length: Tensor | None = None
        self._context = context
        # The compiler bounds the past and the new tokens separately, and needs no check with these.
        self._rows = context + chunk
        self._tables: dict[Any, _Tables | None] = {}

    @contextmanager
    def tabulating(self, network: torch.nn.Module) -> Iterator[None]:
        with ExitStack() as changes:
            for module in network.modules():
                is_rotary = type(module).__name__.endswith("RotaryEmbedding")
                if is_rotary and "position_ids" in inspect.signature(module.forward).parameters:
                    look_up = partial(self._look_up, copy.deepcopy(module))
                    changes.enter_context(patch.object(module, "forward", look_up))
            yield

    def _look_up(self, module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(module.forward).bind(*args, **kwargs).arguments
        key = module, *(x for x in given.values() if isinstance(x, str))
        if key not in self._tables:
            self._tables[key] = self._tabulate(module, given)
        if (tables := self._tables[key]) is None:
            return module.forward(*args, **kwargs)
        positions = given["position_ids"]
        positions = positions[(0,) * (positions.dim() - 1)]
        if tables[0].shape[1] > self._rows and self.planned_length is not None:
            positions = positions + (self.planned_length > self.switch) * self._rows
        return tuple(table.index_select(1, positions) for table in tables)

    def _tabulate(self, module: torch.nn.Module, given: dict[str, Any]) -> _Tables | None:
        """Returns None unless the module maps the positions 0, 1, ... to a row each."""
        example = given["position_ids"]

        def evaluate(positions: Tensor) -> Any:
            # A module may remember the longest sequence so far.
            spread = positions.expand(*example.shape[:-1], -1)
            return copy.deepcopy(module).forward(**given | {"position_ids": spread})

        if not isinstance(example, Tensor) or (example != torch.arange(example.shape[-1])).any():
            return None
        whole = evaluate(torch.arange(self._context))
        if not isinstance(whole, tuple) or any(x.shape[:-1] != (1, self._context) for x in whole):
            return None
        versions = [*self._before_switch(evaluate, whole), whole]
        return tuple(
            torch.cat(
                [torch.nn.functional.pad(x, (0, 0, 0, self._rows - x.shape[1])) for x in xs], 1
            )
            for xs in zip(*versions, strict=True)
        )

    def _before_switch(self, evaluate: Callable[[Tensor], Any], whole: _Tables) -> list[_Tables]:
        def second_row(length: int) -> Tensor:
            return torch.cat(evaluate(torch.tensor([1, length - 1])))[:, 0]

        first, last = second_row(2), second_row(self._context)
        if first.equal(last):
            return []
        lengths = range(2, self._context + 1)
        switch = 1 + bisect.bisect(lengths, False, key=lambda n: not second_row(n).equal(first))
        if self.switch not in (None, switch) or not second_row(switch + 1).equal(last):
            raise UnsupportedError(
                f"its rotary embedding keeps changing with the length beyond {switch} positions, "
                "so give at most that context"
            )
        self.switch = switch
        return [evaluate(torch.arange(switch))]
