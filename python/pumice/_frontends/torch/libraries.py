"""Lets the models of Transformers and torchvision be traced as people call them.

Each adaptation lasts for one export and computes what the library does. None imports its library.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch.utils import _pytree as pytree

from .detectors import adapt_torchvision

_IS_EXPORTING = "is_torchdynamo_exporting"


@contextmanager
def adapting_libraries(module: torch.nn.Module) -> Iterator[None]:
    with ExitStack() as changes:
        if caches := sys.modules.get("transformers.cache_utils"):

            def is_cache(leaf: Any) -> bool:
                # Those of a few models, such as Reformer and xLSTM, have no base class.
                return isinstance(leaf, caches.Cache) or type(leaf).__name__.endswith("Cache")

            def drop_caches(_module: Any, _args: Any, result: Any) -> Any:
                """A model returns its cache object by default, and only tensors can be outputs."""
                if not any(map(is_cache, pytree.tree_leaves(result))):
                    return result
                return pytree.tree_map(lambda x: None if is_cache(x) else x, result)

            changes.enter_context(module.register_forward_hook(drop_caches))

        # The other implementations of a mixture of experts have sizes that depend on the routing.
        moe = sys.modules.get("transformers.integrations.moe")
        experts = getattr(moe, "ALL_EXPERTS_FUNCTIONS", None)
        if choose := getattr(experts, "get_interface", None):

            def batched(name: str | None, default: Any) -> Any:
                is_stock = name in (None, "auto", "eager", "grouped_mm")
                return choose("batched_mm" if is_stock else name, default)

            changes.enter_context(patch.object(experts, "get_interface", batched))

        # For an export, the gated delta rule would unroll a triangular solve into 63 steps.
        for source in {sys.modules.get(type(part).__module__) for part in module.modules()}:
            if all(
                hasattr(source, name) for name in ("torch_chunk_gated_delta_rule", _IS_EXPORTING)
            ):
                changes.enter_context(patch.object(source, _IS_EXPORTING, lambda: False))

        adapt_torchvision(changes)
        yield
