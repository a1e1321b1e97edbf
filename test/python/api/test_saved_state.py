"""Reading and writing a model's state, and states with several lengths, rings or open sizes."""

import numpy as np
import onnx
import pytest

import pumice
from graphs import parse
from matching import COVERING, Variant, assert_match, open_device
from pumice import BadInputError, Dim
from stateful import RECURRENT_STATE, SHAPES, Reference, decoder, draw, recurrent, tokens


@pytest.mark.parametrize("variant", [*COVERING, Variant("llvm")], ids=str)
def test_a_cache_is_read_and_written_as_the_models_own_input(variant: Variant) -> None:
    source = decoder(size=6)
    model, reference = variant.load(source, state="auto", shapes=SHAPES), Reference(source)
    assert_match(model.get_state(), reference.state)
    for count in 5, 1:
        assert_match(model.run(tokens(count)), reference.run(tokens(count)), variant.precision)
    assert_match(model.get_state(), reference.state, variant.precision)

    reference.state = {name: draw(1, 2, 9, 6, seed=len(name)) for name in reference.state}
    model.set_state(reference.state)
    assert model.length == 9
    assert_match(model.run(tokens(1)), reference.run(tokens(1)), variant.precision)


def test_a_state_moves_to_another_device(device: pumice.Device) -> None:
    module = pumice.compile(recurrent(), precision="fp16", state=RECURRENT_STATE)
    first, second = device.load(module), open_device("vulkan").load(module)
    for model, other in (first, second), (second, first):
        model.run({"x": draw(1, 5)})
        other.set_state(model.get_state())
        np.testing.assert_equal(other.run({"x": draw(1, 5)}), model.run({"x": draw(1, 5)}))
    assert first.get_state()["count"].tolist() == 4


def test_a_wrong_state_is_refused_and_changes_nothing(device: pumice.Device) -> None:
    model = device.load(pumice.compile(decoder(), state="auto", shapes=SHAPES))
    model.run(tokens(3))
    state = model.get_state()
    key = state["past_0_key"]
    for wrong, message in [
        ({"past_0_key": key}, "'past_0_value' is missing"),
        (state | {"other": key}, "there is no state 'other'"),
        (state | {"past_0_key": key[:, :, :2]}, "for 'past', but another has"),
        (state | {"past_0_key": key.astype(np.float16)}, r"must be float32\[1, 2, 0..22, 8\]"),
        (dict.fromkeys(state, draw(1, 2, 23, 8)), r"but is float32\[1, 2, 23, 8\]"),
        ([key], "give a dict"),
    ]:
        with pytest.raises(BadInputError, match=message):
            model.set_state(wrong)
    np.testing.assert_equal(model.get_state(), state)
    model.set_state({name: rows[:, :, :0] for name, rows in state.items()})
    assert model.length == 0


def windowed() -> onnx.ModelProto:
    return onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>
    main(float[1, seq, 16] x, float[1, 1, past, 16] past_k, float[1, 1, past, 16] past_v)
        => (float[1, seq, 16] y, float[1, 1, ?, 16] present_k, float[1, 1, ?, 16] present_v)
        <int32 one = {1}> {
        old = Shape<start=2, end=3>(past_k) new = Shape<start=1, end=2>(x) all = Add(old, new)
        total = Cast<to=6>(all) last = Sub(total, one)
        y, present_k, present_v = com.microsoft.GroupQueryAttention
            <num_heads=1, kv_num_heads=1, local_window_size=5>(x, x, x, past_k, past_v, last, total)
    }""")


RING = {"seq": Dim("seq", max=3), "past": Dim("past", max=1000)}
ROWS = draw(40, 16) / 2


def step_through(model: pumice.Model, counts: list[int], precision: str = "fp32") -> None:
    for count in counts:
        start = model.length
        wanted = []
        for end in range(start + 1, start + count + 1):
            seen = ROWS[max(end - 5, 0) : end]
            weights = np.exp(seen @ seen[-1] / 4)
            wanted.append(weights @ seen / weights.sum())
        got = model.run({"x": ROWS[None, start : start + count]})
        assert_match(got, {"y": np.float32([wanted])}, precision)


@pytest.mark.parametrize("variant", [*COVERING, Variant("llvm")], ids=str)
def test_a_windowed_cache_is_a_ring(variant: Variant) -> None:
    model = variant.load(windowed(), state="auto", shapes=RING)
    plan = model._module._handle.plans[0]
    assert max(plan.tensors[n].size for n in plan.states.values()) <= (4 + 3) * 16 * 4
    step_through(model, [2, 1, 3, 3, 1, 1, 2, 3, 1, 3], variant.precision)


def test_a_ring_goes_back_only_as_far_as_it_remembers(device: pumice.Device) -> None:
    model = device.load(pumice.compile(windowed(), state="auto", shapes=RING))
    step_through(model, [3, 3])
    model.truncate(1)
    step_through(model, [3, 3, 3, 1, 1, 1, 1])
    with pytest.raises(BadInputError, match=r"position 10: the state 'past_.' keeps only a window"):
        model.truncate(10)
    model.truncate(11)
    step_through(model, [3])

    state, twin = model.get_state(), model.clone()
    np.testing.assert_array_equal(state["past_v"][0, 0], np.vstack([0 * ROWS[:10], ROWS[10:14]]))
    twin.set_state(state)
    with pytest.raises(BadInputError, match="keeps only a window"):
        twin.truncate(13)
    step_through(twin, [1, 3])


def test_a_ring_loses_no_rows_until_a_binding_runs(device: pumice.Device) -> None:
    model = device.load(pumice.compile(windowed(), state="auto", shapes=RING))
    step_through(model, [3, 3])
    model.bind({"x": device.tensor(ROWS[None, :3])}, {"y": device.tensor(ROWS[None, :3])})
    model.truncate(1)
    step_through(model, [3])


def test_each_dim_is_a_length_of_its_own(device: pumice.Device) -> None:
    source = parse("""main(float[seq, 4] x, float[past, 4] past_a,
                           float[n, 4] s, float[m, 4] past_b)
                          => (float[1, 4] y, float[?, 4] present_a, float[?, 4] present_b)
                          <int64[1] zero = {0}> {
        present_a = Concat<axis=0>(past_a, x) present_b = Concat<axis=0>(past_b, s)
        a = ReduceSum(present_a, zero) b = ReduceSum(present_b, zero) y = Sub(a, b)
    }""")
    shapes = SHAPES | {"n": Dim("n", min=0, max=6), "m": Dim("m", max=6)}
    model, reference = (
        device.load(pumice.compile(source, state="auto", shapes=shapes)),
        Reference(source),
    )
    for count, given in (2, 4), (1, 2), (3, 0), (1, 0):
        feeds = {"x": draw(count, 4), "s": draw(given, 4, seed=1)}
        assert_match(model.run(feeds), reference.run(feeds))
    with pytest.raises(BadInputError, match=r"holds 6 of 6 positions.*\n.*bound for 'm'"):
        model.run(feeds | {"s": draw(1, 4)})
    model.truncate(2)
    assert [len(rows) for rows in model.get_state().values()] in ([2, 6], [6, 2])
    model.reset()
    assert [len(rows) for rows in model.get_state().values()] == [0, 0]


@pytest.mark.parametrize("variant", [COVERING[0], COVERING[3], Variant("llvm")], ids=str)
def test_a_state_may_drop_its_oldest_rows(variant: Variant) -> None:
    source = parse("""main(float[seq, 3] x, float[past, 3] past)
                          => (float[?, 3] y, float[?, 3] present)
                          <int64[1] start = {-4}, int64[1] end = {1000}> {
        all = Concat<axis=0>(past, x) y = Neg(all) present = Slice(all, start, end)
    }""")
    model = variant.load(source, state="auto", shapes=SHAPES | {"past": Dim("past", max=4)})
    reference = Reference(source)
    for seed, count in enumerate([1, 2, 3, 1, 9, 1]):
        feeds = {"x": draw(count, 3, seed=seed)}
        assert_match(model.run(feeds), reference.run(feeds), variant.precision)
    assert_match(model.get_state(), reference.state, variant.precision)


def test_a_state_takes_the_size_of_the_first_input(device: pumice.Device) -> None:
    source = parse("""main(float[h, w] x, float[h, w] past)
                          => (float[h, w] y, float[h, w] present) {
        present = Add(x, past) y = Neg(present)
    }""")
    shapes = {"h": Dim("h", max=8), "w": Dim("w", max=8)}
    model = device.load(pumice.compile(source, state="auto", shapes=shapes))
    for x in draw(6, 8), draw(8, 3):
        for count in 1, 2:
            assert_match(model.run({"x": x}), {"y": -count * x})
        with pytest.raises(BadInputError, match="but both are 'h'"):
            model.run({"x": x.T})
        assert_match(model.get_state(), {"past": 2 * x})
        model.reset()


def test_caches_may_have_an_open_batch() -> None:
    source = parse("""main(float[b, seq, 4] x, float[b, past, 4] past)
                          => (float[b, ?, 4] y, float[b, ?, 4] present) {
        present = Concat<axis=1>(past, x) y = Neg(present)
    }""")
    model = Variant().load(source, state="auto", shapes=SHAPES | {"b": Dim("b", max=3)})
    rows = draw(2, 6, 4)
    for start, end in (0, 3), (3, 4), (4, 6):
        assert_match(model.run({"x": rows[:, start:end]}), {"y": -rows[:, :end]})
    model.truncate(1)
    assert_match(model.get_state(), {"past": rows[:, :1]})


def test_a_buffer_that_a_module_changes_is_a_state() -> None:
    import torch

    class Remembers(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.register_buffer("rows", torch.zeros(8, 4))

        def forward(self, x, position):
            return self.rows.index_copy_(0, position, x).sum(0)

    network, x = Remembers(), draw(1, 4)
    options = {"example_inputs": (torch.from_numpy(x), torch.tensor([0])), "state": "auto"}
    model = Variant().load(network, **options)
    for count, position in (1, 0), (2, 5), (2, 0):
        assert_match(
            model.run({"x": x, "position": np.array([position])}), {"output": count * x[0]}
        )
    network.rows += 1
    with pytest.raises(pumice.UnsupportedError, match=r"'rows'\n.*start those as zeros"):
        pumice.compile(network, **options)


def test_an_open_head_size_follows_from_the_attention() -> None:
    source = windowed()
    for past in source.graph.input[1:]:
        past.type.tensor_type.shape.dim[3].dim_param = "kv_cache_dim"
    step_through(Variant("llvm").load(source, state="auto", shapes=RING), [2])


@pytest.mark.parametrize("variant", [COVERING[0], Variant("llvm")], ids=str)
def test_a_cache_may_grow_inside_a_branch(variant: Variant) -> None:
    source = parse("""main(float[seq, 4] x, float[past, 4] past, bool[1] cached)
                          => (float[?, 4] y, float[?, 4] present) {
        y, present = If(cached) <
            then_branch = later() => (a, b) {
                c = Concat<axis=0>(past, x) b = Identity(c) a = Neg(c)
            },
            else_branch = first() => (d, e) { e = Abs(x) d = Neg(e) }>
    }""")
    model, reference = variant.load(source, state="auto", shapes=SHAPES), Reference(source)
    for seed, count in enumerate([3, 1, 2, 1]):
        feeds = {"x": draw(count, 4, seed=seed), "cached": np.array([seed > 0])}
        assert_match(model.run(feeds), reference.run(feeds), variant.precision)
    feeds["cached"] = np.array([False])
    with pytest.raises(BadInputError, match="starts the cache 'past' anew"):
        model.run(feeds)
    assert_match(model.get_state(), reference.state, variant.precision)
    model.reset()
    assert_match(model.run(feeds), {"y": -abs(feeds["x"])}, variant.precision)


def test_a_causal_convolution_continues_from_its_state() -> None:
    source = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>
    main(float[1, 5, seq] x, float[5, 1, 3] w, float[5] b, float[1, 5, 2] past)
        => (float[1, 5, seq] y, float[1, 5, 2] present) {
        y, present = com.microsoft.CausalConvWithState<activation="silu">(x, w, b, past)
    }""")
    model = Variant().load(source, state="auto", shapes={"seq": Dim("seq", max=4)})
    x, w, b = draw(1, 5, 7), draw(5, 1, 3, seed=1), draw(5, seed=2)
    padded = np.pad(x, [(0, 0), (0, 0), (2, 0)])
    sums = sum(padded[..., tap : tap + 7] * w[..., tap] for tap in range(3)) + b[:, None]
    for part in slice(0, 1), slice(1, 5), slice(5, 7):
        got = model.run({"x": x[..., part], "w": w, "b": b})
        assert_match(got, {"y": (sums / (1 + np.exp(-sums)))[..., part]})


def test_an_attention_may_normalize_its_queries_and_keys() -> None:
    source, gains = windowed(), [draw(16, seed=1), draw(16, seed=2)]
    source.graph.node[-1].input.extend([""] * 7 + ["g0", "g1"])
    source.graph.initializer.extend(map(onnx.numpy_helper.from_array, gains, ["g0", "g1"]))
    x = ROWS[:3]
    queries, keys = (x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6) * gain for gain in gains)
    weights = np.tril(np.exp(queries @ keys.T / 4))
    got = Variant().load(source, state="auto", shapes=RING).run({"x": x[None]})
    assert_match(got, {"y": (weights @ x / weights.sum(1, keepdims=True))[None]})
