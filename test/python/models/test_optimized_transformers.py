"""Tiny transformers, as ONNX Runtime's optimizer leaves them."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from onnx.helper import tensor_dtype_to_np_dtype

import oracle
import pumice
from matching import COVERING, assert_match

pytestmark = pytest.mark.full

WORDS, WIDTH, HEADS, LONGEST = 50, 32, 4, 24


def from_transformers(kind: str) -> Any:
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=WORDS,
        hidden_size=WIDTH,
        num_attention_heads=HEADS,
        num_hidden_layers=2,
        intermediate_size=48,
        initializer_range=0.2,
    )

    class HiddenStates(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.net = transformers.AutoModel.from_config(config)

        def forward(self, ids: Any, mask: Any) -> Any:
            return self.net(input_ids=ids, attention_mask=mask, use_cache=False)[0]

    return HiddenStates()


def classic_bert() -> Any:
    """The optimizer recognizes this attention, but not that of today's Transformers."""
    import torch
    from torch import nn

    class Bert(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(LONGEST, WIDTH)
            self.linears = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(4))
            self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
            self.register_buffer("positions", torch.arange(LONGEST)[None])

        def forward(self, ids: Any, mask: Any) -> Any:
            x = self.norms[0](self.words(ids) + self.places(self.positions[:, : ids.size(1)]))
            bias = (1.0 - mask[:, None, None, :].float()) * -10000.0
            q, k, v = (f(x).view(*x.shape[:2], HEADS, WIDTH // HEADS) for f in self.linears[:3])
            scores = q.permute(0, 2, 1, 3) @ k.permute(0, 2, 3, 1) / (WIDTH // HEADS) ** 0.5
            heads = (scores + bias).softmax(-1) @ v.permute(0, 2, 1, 3)
            merged = heads.permute(0, 2, 1, 3).reshape(*x.shape[:2], WIDTH)
            return self.norms[1](self.linears[3](merged) + x)

    return Bert()


def tokens(batch: int, length: int) -> oracle.Arrays:
    lengths = np.linspace(length, 1, batch)[:, None]
    ids = np.random.default_rng(0).integers(0, WORDS, (batch, length))
    return {"ids": ids, "mask": (np.arange(length) < lengths).astype(np.int64)}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "build", "fused"),
    [
        ("bert", lambda: from_transformers("bert"), {"SkipLayerNormalization", "BiasGelu"}),
        ("gpt2", lambda: from_transformers("gpt2"), {"SkipLayerNormalization", "FastGelu"}),
        ("bert", classic_bert, {"Attention", "EmbedLayerNormalization"}),
    ],
    ids=["bert", "gpt2", "classic-bert"],
)
def test_matches(kind: str, build: Any, fused: set[str], tmp_path: Path) -> None:
    import torch
    from onnxruntime.transformers.optimizer import optimize_model

    torch.manual_seed(0)
    example, path = tokens(2, 9), tmp_path / "exported.onnx"
    torch.onnx.export(
        build().eval(),
        tuple(map(torch.from_numpy, example.values())),
        path,
        dynamo=False,
        opset_version=17,
        input_names=list(example),
        dynamic_axes={name: {0: "batch", 1: "length"} for name in example},
    )
    optimized = optimize_model(str(path), kind, HEADS, WIDTH).model
    assert fused <= {node.op_type for node in optimized.graph.node}

    types = {port.name: port.type.tensor_type.elem_type for port in optimized.graph.input}
    shapes = {"batch": pumice.Dim("batch", max=3), "length": pumice.Dim("length", max=LONGEST)}
    for variant in COVERING:
        model = variant.load(optimized, shapes=shapes)
        for feeds in [tokens(3, 13), tokens(1, LONGEST)]:
            typed = {k: v.astype(tensor_dtype_to_np_dtype(types[k])) for k, v in feeds.items()}
            assert_match(model.run(typed), oracle.reference(path, feeds), variant.precision)
