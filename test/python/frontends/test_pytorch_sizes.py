"""What PyTorch assumes about an open size holds, is checked, or gets a trace of its own."""

import itertools
import random

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

import pumice
from matching import Variant, assert_match
from pumice._frontends.torch import to_onnx
from pumice._frontends.torch.sizes.emitting import Emitter
from pumice._frontends.torch.sizes.expressions import evaluate
from pumice._frontends.torch.sizes.space import Space
from torch_nets import Call, arrays

# PyTorch warns of its own deprecated parts.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning")
full = pytest.mark.full

ROWS = pumice.Dim("rows", max=7)


def load(function, example=4, dim=ROWS, variant=None):
    examples, shapes = torch.ones(example, 3), {"x_0": (dim, 3)}
    return (variant or Variant("llvm")).load(Call(function), example_inputs=examples, shapes=shapes)


def check(model, function, *inputs):
    feeds = {f"x_{number}": x for number, x in enumerate(inputs)}
    assert_match(model.run(feeds), arrays({"output": function(*inputs)}))


def operators(module, examples, shapes):
    return [node.op_type for node in to_onnx(module, examples, shapes)[0].graph.node]


def after_a_stride(x):
    """The convolution has already made PyTorch assume that its result is not 1 long."""
    y = functional.conv1d(x.t()[None], torch.ones(2, 3, 1), stride=2)
    return y * 2 if y.shape[2] == 1 else y + 1


BRANCHES = {
    "one": lambda x: x * 2 if x.shape[0] == 1 else x + 1,
    "slice": lambda x: x[:3].sum(0) / x[:3].shape[0],
    "parity": lambda x: x * 2 if x.shape[0] % 2 else x + 1,
    "ranges": lambda x: x[:1] if x.shape[0] < 3 else x + 1 if x.shape[0] < 6 else x.repeat(2, 1),
    "stride": after_a_stride,
    "tail": lambda x: x * x[2:].shape[0],
    "scale": lambda x: x * 2 if x.shape[0] * 1.5 > 7 else x + 1,
    "constant": lambda x: x + torch.tensor([1.0, 2, 3] if x.shape[0] > 1 else [3.0, 2, 1]),
    "write": lambda x: (x + 1).add_(2) if x.shape[0] > 1 else x + 1,
    "linspace": lambda x: x + torch.linspace(1, 2, x.shape[0])[:, None],
}


@pytest.mark.parametrize(
    "name", [n if n in ("one", "slice") else pytest.param(n, marks=full) for n in BRANCHES]
)
def test_each_branch_on_a_size_gets_a_trace(name):
    model = load(BRANCHES[name], variant=Variant())
    for rows in range(1, 8):
        check(model, BRANCHES[name], torch.randn(rows, 3))


def test_only_the_multiples_of_a_dim_are_traced():
    def fold(x):
        assert x.shape[0] % 4 == 0
        return x.reshape(-1, 4, 3).amax(1).repeat_interleave(4, 0) - x

    model = load(fold, example=5, dim=pumice.Dim("rows", max=18, multiple_of=4))
    for rows in 16, 4, 12:
        check(model, fold, torch.randn(rows, 3))


@full
def test_a_branch_on_an_empty_input():
    def mean(x):
        return x.sum(0) / x.shape[0] if x.shape[0] > 0 else x.new_ones(3)

    model = load(mean, dim=pumice.Dim("rows", min=0, max=3))
    for rows in range(4):
        check(model, mean, torch.randn(rows, 3))


@full
def test_a_graph_module_is_watched_too():
    class Tail(nn.Module):
        def forward(self, x):
            return x * x[2:].shape[0]

    shapes, x = {"x": (ROWS, 3)}, torch.randn(1, 3)
    traced = torch.fx.symbolic_trace(Tail())
    model = Variant("llvm").load(traced, example_inputs=torch.ones(4, 3), shapes=shapes)
    assert not model.run({"x": x})["output"].any()
    x = torch.randn(5, 3)
    assert_match(model.run({"x": x}), arrays({"output": 3 * x}))


@full
def test_causal_attention_only_for_prompts():
    def attend(q, k):
        return functional.scaled_dot_product_attention(q, k, k, is_causal=bool(q.shape[2] > 1))

    shapes = {f"x_{n}": (1, 2, pumice.Dim(f"length{n}", max=8), 8) for n in range(2)}
    examples = (torch.ones(1, 2, 6, 8),) * 2
    model = Variant().load(Call(attend), example_inputs=examples, shapes=shapes)
    for queries, keys in [(1, 6), (4, 4), (1, 1)]:
        check(model, attend, torch.randn(1, 2, queries, 8), torch.randn(1, 2, keys, 8))


@full
def test_branches_share_their_weights(tmp_path):
    class Wide(nn.Linear):
        def forward(self, x):
            return super().forward(x * 2 if x.shape[0] == 1 else x)

    net, x = Wide(512, 512), torch.randn(1, 512)
    module = pumice.compile(net, example_inputs=x, shapes={"x": (ROWS, 512)})
    module.save(tmp_path / "wide.pumice")
    assert (tmp_path / "wide.pumice").stat().st_size < 1.2 * net.weight.nbytes
    assert_match(pumice.device("vulkan").load(module).run({"x": x}), arrays({"output": net(x)}))


def test_strides_and_idle_tests_cost_no_branch_and_no_check():
    def net(x):
        y = functional.conv1d(x, torch.ones(2, 3, 3), stride=2, padding=1)
        y = y.transpose(1, 2).contiguous().flatten(1)
        return y * 2 if x.shape[0] > 1 and x.dim() == 9 else y

    shapes = {"x_0": (ROWS, 3, pumice.Dim("length", max=9))}
    assert not {"If", "Assert"} & set(operators(Call(net), torch.ones(2, 3, 6), shapes))


def test_a_failing_assert_refuses_those_runs():
    def even(x):
        assert x.shape[0] % 2 == 0, "odd rows"
        return x + 1

    model = load(even)
    check(model, even, torch.randn(6, 3))
    for rows in [1, 7]:
        with pytest.raises(pumice.BadInputError, match=r"odd rows, at .*sizes\.py:\d+: assert x"):
            model.run({"x_0": torch.ones(rows, 3)})


@full
def test_a_deferred_check_refuses_those_runs():
    def few(x):
        torch._check(x.shape[0] < 6, lambda: "too many rows")
        return x + 1

    model = load(few)
    check(model, few, torch.randn(5, 3))
    with pytest.raises(pumice.BadInputError, match="rows=6: RuntimeError: too many rows"):
        model.run({"x_0": torch.ones(7, 3)})


@full
def test_two_dims_meet_as_in_eager_mode():
    shapes = {f"x_{n}": (pumice.Dim(f"rows{n}", max=6), 3) for n in range(2)}
    examples = (torch.ones(3, 3),) * 2
    model = Variant("llvm").load(Call(torch.add), example_inputs=examples, shapes=shapes)
    for a, b in [(4, 4), (1, 1), (1, 5), (5, 1)]:
        check(model, torch.add, torch.randn(a, 3), torch.randn(b, 3))
    with pytest.raises(pumice.BadInputError, match="cannot be compiled for sizes such as"):
        model.run({"x_0": torch.ones(2, 3), "x_1": torch.ones(3, 3)})


@full
def test_a_size_that_changes_a_rank_is_refused():
    model = load(lambda x: x[0] if x.shape[0] == 1 else x + 1)
    check(model, lambda x: x + 1, torch.randn(2, 3))
    with pytest.raises(pumice.BadInputError, match="rows=1: it then gives 'output' of 1 axes"):
        model.run({"x_0": torch.ones(1, 3)})


@full
def test_sizes_beyond_the_last_trace_are_refused():
    def ladder(x):
        return x * next(step for step in range(2, 40, 2) if x.shape[0] < step)

    model = load(ladder, dim=pumice.Dim("rows", max=30))
    check(model, ladder, torch.randn(9, 3))
    with pytest.raises(pumice.BadInputError, match=r"no trace .* rows < 6, at .*sizes\.py:\d+"):
        model.run({"x_0": torch.ones(30, 3)})


@full
def test_a_loop_over_an_open_size_is_refused():
    def total(x):
        return sum(x[row] for row in range(x.shape[0]))

    with pytest.raises(pumice.UnsupportedError, match=r"each size of 'rows', at .* return sum"):
        load(total, dim=pumice.Dim("rows", max=30))


@full
def test_a_cache_stays_on_the_device_across_branches():
    class Decoder(nn.Module):
        def forward(self, x, past):
            present = torch.cat([past, x]) if past.shape[0] > 0 else x
            total = present.sum(0)
            return {"y": total * 2 if x.shape[0] == 1 else total, "present": present}

    shapes = {"x": (pumice.Dim("new", max=3), 4), "past": (pumice.Dim("past", min=0, max=12), 4)}
    examples = torch.ones(2, 4), torch.ones(2, 4)
    model = Variant().load(Decoder(), example_inputs=examples, shapes=shapes, state="auto")
    for counts in [(3, 1, 2, 1), (1, 1, 3)]:
        model.reset()
        past = torch.zeros(0, 4)
        for count in counts:
            x = torch.randn(count, 4)
            y, past = Decoder()(x, past).values()
            assert_match(model.run({"x": x}), arrays({"y": y}))


def export(function, *dims, **options):
    examples = tuple(torch.ones(4 * (number + 1), 3) for number in range(len(dims)))
    shapes = (tuple({0: dim} for dim in dims),)
    return torch.export.export(Call(function), examples, dynamic_shapes=shapes, **options)


@pytest.mark.parametrize("is_deferred", [True, False])
@pytest.mark.parametrize("is_saved", [True, pytest.param(False, marks=full)])
def test_a_programs_guards_are_checked(is_deferred, is_saved, tmp_path):
    dim = torch.export.Dim("n", max=7) if is_deferred else torch.export.Dim.AUTO
    source = export(
        BRANCHES["parity"], dim, prefer_deferred_runtime_asserts_over_guards=is_deferred
    )
    if is_saved:
        torch.export.save(source, tmp_path / "parity.pt2")
        source = tmp_path / "parity.pt2"
    model = Variant("llvm").load(source, shapes={"x_0": (ROWS, 3)})
    check(model, BRANCHES["parity"], torch.randn(6, 3))
    with pytest.raises(pumice.BadInputError, match=r"exported for sizes with .*x_0_0 % 2"):
        model.run({"x_0": torch.ones(3, 3)})


@full
def test_a_derived_dimension_keeps_its_relation():
    def scale(x, y):
        return x.sum(0) + y.sum(0) * y.shape[0]

    rows = torch.export.Dim("rows", max=5)
    model = Variant("llvm").load(export(scale, rows, 2 * rows))
    check(model, scale, torch.randn(3, 3), torch.randn(6, 3))
    with pytest.raises(pumice.BadInputError, match=r"x_1_0 == \(2 \* x_0_0\)"):
        model.run({"x_0": torch.ones(3, 3), "x_1": torch.ones(8, 3)})


@full
def test_a_programs_shapes_are_checked_at_a_size_of_one():
    model = Variant("llvm").load(
        export(BRANCHES["tail"], torch.export.Dim.AUTO), shapes={"x_0": (ROWS, 3)}
    )
    check(model, BRANCHES["tail"], torch.randn(5, 3))
    with pytest.raises(pumice.BadInputError, match="exported for sizes with"):
        model.run({"x_0": torch.ones(1, 3)})


@full
def test_an_assertion_on_a_size_that_depends_on_data():
    def positive(x):
        places = (x > 0).nonzero()
        torch._check(places.shape[0] <= 2)
        return places

    model = Variant().load(Call(positive), example_inputs=torch.ones(4))
    check(model, positive, torch.tensor([1.0, -1, 1, -1]))
    with pytest.raises(pumice.BadInputError, match="an assertion fails"):
        model.run({"x_0": torch.ones(4)})


def test_an_assertion_on_data_is_not_dropped():
    def root(x):
        torch._assert_async((x >= 0).all(), "negative input")
        return x.sqrt()

    model = pumice.device("vulkan").load(pumice.compile(Call(root), example_inputs=torch.ones(2)))
    assert model.run({"x_0": torch.tensor([4.0, 0])})["output"].tolist() == [2, 0]
    with pytest.raises(pumice.BadInputError, match="negative input"):
        model.run({"x_0": torch.tensor([4.0, -1])})


def random_size(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", rng.randint(-3, 5)])
    a, b = random_size(rng, depth - 1), random_size(rng, depth - 1)
    return rng.choice(
        [
            (rng.choice(["add", "sub", "mul", "max", "min"]), a, b),
            (rng.choice(["floordiv", "mod"]), a, rng.choice(["b", 3, -2])),
            (rng.choice(["floor", "ceil", "trunc"]), ("mul", a, rng.choice([1.5, -0.25]))),
            ("where", (rng.choice(["lt", "ne", "ge"]), a, b), a, b),
        ]
    )


def test_the_host_evaluates_sizes_as_python_does():
    dims = {"a": pumice.Dim("a", max=6), "b": pumice.Dim("b", max=4)}
    emitter = Emitter({("x", 0): "a", ("x", 1): "b"}, Space(dims, {"a": 2, "b": 2}))
    rng = random.Random(0)
    sizes = [random_size(rng, 2) for _ in range(24)]
    result = emitter.shape(sizes)
    for size in sizes:
        # This compiles only if the size is the host's.
        emitter.require(("ne", size, 1000), "too large")
    x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["a", "b"])
    y = onnx.helper.make_tensor_value_info(result, onnx.TensorProto.INT64, [len(sizes)])
    graph = onnx.helper.make_graph(emitter.nodes, "sizes", [x], [y])
    source = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)])
    model = Variant("llvm").load(source, shapes=dims)
    for a, b in itertools.product(range(1, 7), range(1, 5)):
        expected = [evaluate(size, {"a": a, "b": b}) for size in sizes]
        assert model.run({"x": np.zeros((a, b), np.float32)})[result].tolist() == expected


@pytest.mark.parametrize("axes", [(), (0,), ((0, 1),)], ids=["all", "one", "several"])
def test_squeeze_keeps_a_size_that_varies_and_refuses_1(axes) -> None:
    class Squeeze(nn.Module):
        def forward(self, x):
            return x.squeeze(*axes), x[x > 0].unsqueeze(1).squeeze(*axes)

    x = torch.tensor([[1.0], [-2], [3], [4]])
    shapes = {"x": (pumice.Dim("rows", max=8), 1)}
    model = pumice.device("llvm").load(
        pumice.compile(Squeeze(), "llvm", example_inputs=(x,), shapes=shapes)
    )
    for rows in x, x[:3], -x[2:]:
        for got, wanted in zip(model.run({"x": rows}).values(), Squeeze()(rows), strict=True):
            np.testing.assert_array_equal(got, wanted.numpy(), strict=True)
    with pytest.raises(pumice.BadInputError, match="rank would depend on the data"):
        model.run({"x": x[:2]})
    with pytest.raises(pumice.BadInputError):
        model.run({"x": x[:1]})
