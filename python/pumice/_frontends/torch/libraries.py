"""Lets the models of Transformers and torchvision be traced as people call them.

Each adaptation lasts for one export and computes what the library does. None imports its library.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._library.fake_impl import FakeImplCtx
from torch.utils import _pytree as pytree


@contextmanager
def adapting_libraries(module: torch.nn.Module) -> Iterator[None]:
    with ExitStack() as changes:
        if caches := sys.modules.get("transformers.cache_utils"):

            def drop_caches(_module: Any, _args: Any, result: Any) -> Any:
                """A model returns its cache object by default, and only tensors can be outputs."""
                if not any(isinstance(leaf, caches.Cache) for leaf in pytree.tree_leaves(result)):
                    return result
                return pytree.tree_map(lambda x: None if isinstance(x, caches.Cache) else x, result)

            changes.enter_context(module.register_forward_hook(drop_caches))

        # The other implementations of a mixture of experts have sizes that depend on the routing.
        moe = sys.modules.get("transformers.integrations.moe")
        experts = getattr(moe, "ALL_EXPERTS_FUNCTIONS", None)
        if choose := getattr(experts, "get_interface", None):

            def batched(name: str | None, default: Any) -> Any:
                is_stock = name in (None, "auto", "eager", "grouped_mm")
                return choose("batched_mm" if is_stock else name, default)

            changes.enter_context(patch.object(experts, "get_interface", batched))

        # Replacing the code also reaches the modules that have imported the function by name.
        if boxes := sys.modules.get("torchvision.ops.boxes"):
            changes.callback(setattr, boxes.batched_nms, "__code__", boxes.batched_nms.__code__)
            boxes.batched_nms.__code__ = _batched_nms.__code__
            # nms declares its size through an old method, by which it keeps at least two boxes.
            changes.enter_context(
                patch.object(FakeImplCtx, "create_unbacked_symint", FakeImplCtx.new_dynamic_size)
            )
        yield


def _batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Any:
    """Moves each class's boxes apart from the others', without a branch on how many there are.

    This runs with the globals of `torchvision.ops.boxes`, so it may use none but `torch`.
    """
    corners = torch.cat([boxes.flatten(), boxes.new_zeros(1)])
    offsets = idxs.to(boxes) * (corners.max() - corners.min() + 1)
    return torch.ops.torchvision.nms(boxes + offsets[:, None], scores, iou_threshold)
