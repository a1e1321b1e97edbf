"""Modules whose code asks whether it is being traced."""

import itertools

import pytest
import torch
import transformers
from torch import Tensor, nn
from torch.compiler import is_compiling

import pumice
from matching import Variant, assert_match

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

CPU = Variant("llvm")
X = torch.tensor([[1.0, -2, 3], [4, 5, -6]])


class Branching(nn.Module):
    def __init__(self, asks, traced, eager) -> None:
        super().__init__()
        self.asks, self.traced, self.eager = asks, traced, eager

    def forward(self, x: Tensor) -> Tensor:
        return self.traced(x) if self.asks() else self.eager(x)


def relu_by_masking(x: Tensor) -> Tensor:
    """This writes to its input, and cannot be traced."""
    if (x < 0).any():
        x[x < 0] = 0
    return x


@pytest.mark.parametrize("asks", [torch.compiler.is_exporting, is_compiling])
@pytest.mark.parametrize("traced", [lambda x: x * 2.02, lambda x: x[:1] * 2, lambda x: (x * 2, x)])
def test_the_eager_branch_is_compiled_if_the_other_differs(asks, traced) -> None:
    net = Branching(asks, traced, lambda x: x * 2)
    model = CPU.load(net, example_inputs=X, shapes={"x": [pumice.Dim("rows", max=4), 3]})
    for x in X, X[:1]:
        assert_match(model.run({"x": x}), {"output": (x * 2).numpy()})
    assert asks() is False


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_module_of_halves_may_differ_by_their_rounding_but_not_by_more(dtype) -> None:
    torch.manual_seed(0)
    layer, x = nn.Linear(3, 40, dtype=dtype), X.to(dtype)

    def load(traced) -> pumice.Model:
        net = Branching(is_compiling, traced, lambda x: layer(relu_by_masking(x)))
        net.layer = layer
        return CPU.load(net, example_inputs=x)

    actual = load(lambda x: layer(x.relu()) * 1.008).run({"x": x})["output"].astype("float32")
    assert actual == pytest.approx(layer(x.relu()).float().numpy(force=True), rel=0.03, abs=0.01)
    with pytest.raises(pumice.UnsupportedError, match="other results"):
        load(lambda x: layer(x.abs()))


def test_a_branch_that_only_avoids_what_cannot_be_traced_is_compiled() -> None:
    example = X.clone()
    model = CPU.load(Branching(is_compiling, torch.relu, relu_by_masking), example_inputs=example)
    assert_match(model.run({"x": -X}), {"output": (-X).relu().numpy()})
    assert example.equal(X)


def test_other_results_that_cannot_be_avoided_are_refused() -> None:
    net = Branching(is_compiling, torch.abs, relu_by_masking)
    with pytest.raises(pumice.UnsupportedError, match=r"other results .* tensor's elements"):
        CPU.load(net, example_inputs=X)
    assert is_compiling() is False
    model = CPU.load(torch.export.export(net, (X,)))
    assert_match(model.run({"x": X}), {"output": X.abs().numpy()})


def test_an_example_that_cannot_be_run_is_still_an_example() -> None:
    table = nn.Embedding(3, 2)
    model = CPU.load(Branching(is_compiling, table, table), example_inputs=torch.tensor([7]))
    assert_match(model.run({"x": [1]}), {"output": table.weight[1:2].numpy(force=True)})


def test_a_module_whose_eager_runs_differ_keeps_its_trace() -> None:
    calls = itertools.count(2)
    model = CPU.load(
        Branching(is_compiling, torch.neg, lambda x: x * next(calls)), example_inputs=X
    )
    assert_match(model.run({"x": X}), {"output": (-X).numpy()})


class Counting(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(3))
        self.cache = [self.total]

    def forward(self, x: Tensor) -> Tensor:
        if not is_compiling():
            self.last = x
        total = self.total if is_compiling() else self.cache[0]
        total += x.sum(0)
        return self.total + torch.rand(3)


def test_the_comparison_leaves_the_module_and_the_random_numbers_alone() -> None:
    net, state = Counting(), torch.get_rng_state()
    CPU.load(net, example_inputs=X, state={"past_total": "present_total"})
    assert not net.total.any()
    assert not hasattr(net, "last")
    assert torch.get_rng_state().equal(state)


def umt5() -> nn.Module:
    torch.manual_seed(0)
    config = transformers.UMT5Config(
        vocab_size=40, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2
    )
    return transformers.UMT5Model(config).eval()


def test_transformers_leaves_out_the_masks_that_it_leaves_out_in_eager_mode() -> None:
    """Version 5.17 gives UMT5's decoder a causal mask only while it is traced, or for padding."""
    net, names = umt5(), ("input_ids", "decoder_input_ids")
    example, feeds = (dict(zip(names, ids, strict=True)) for ids in torch.randint(40, (2, 2, 1, 5)))
    model = CPU.load(net, example_inputs=example, outputs=["last_hidden_state"])
    assert_match(model.run(feeds), {"last_hidden_state": net(**feeds)[0].numpy(force=True)})


def test_a_padded_example_does_not_hide_that_other_inputs_differ() -> None:
    ids, mask = torch.arange(1, 6)[None], torch.tensor([[1, 1, 1, 1, 0]])
    example = {"input_ids": ids, "decoder_input_ids": ids, "decoder_attention_mask": mask}
    with pytest.raises(pumice.UnsupportedError, match="its trace still differs"):
        CPU.load(umt5(), example_inputs=example)
    assert not mask.all()


def test_a_module_that_tells_from_its_tensors_too_is_refused() -> None:
    net = Branching(
        lambda: False, None, lambda x: x * (2 if transformers.utils.is_tracing(x) else 1)
    )
    with pytest.raises(pumice.UnsupportedError, match="its trace still differs"):
        CPU.load(net, example_inputs=X)
