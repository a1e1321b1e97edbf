"""The forms of state that the compiler keeps on the device, and those that it refuses."""

import pytest

import pumice
from graphs import parse
from matching import COVERING, Variant, assert_match
from pumice import Dim
from stateful import (
    SHAPES,
    Reference,
    draw,
    with_weights,
)

FIXED = {
    "an LSTM's": (
        "(float[3, 1, 5] x, float[1, 1, 6] past_h, float[1, 1, 6] past_c)"
        " => (float[3, 1, 1, 6] y, float[1, 1, 6] present_h, float[1, 1, 6] present_c)",
        'y, present_h, present_c = LSTM<hidden_size=6>(x, w, r, "", "", past_h, past_c)',
        {"w": (1, 24, 5), "r": (1, 24, 6)},
    ),
    "a convolution's, beside its result": (
        "(float[1, 5, 7] x, float[1, 5, 7] past) => (float[1, 5, 7] y, float[1, 5, 7] present)",
        "s = Add(x, past) c = Conv<pads=[1,1]>(s, w) present = Tanh(c) y = Conv<pads=[1,1]>(c, w)",
        {"w": (5, 5, 3)},
    ),
    "a gated product's": (
        "(float[3, 8] x, float[3, 8] past) => (float[3, 8] y, float[3, 8] present)",
        "s = Add(x, past) a = MatMul(s, w) b = MatMul(s, r) g = Sigmoid(a) present = Mul(g, b) "
        "y = Neg(past)",
        {"w": (8, 8), "r": (8, 8)},
    ),
    "two that change places": (
        "(float[3] x, float[3] past_a, float[3] past_b)"
        " => (float[3] y, float[3] present_a, float[3] present_b)",
        "y = Add(x, past_a) present_a = Identity(past_b) present_b = Identity(y)",
        {},
    ),
    "a flag that a branch reads": (
        "(float[3] x, bool past) => (float[3] y, bool present)",
        "present = Not(past) y = If(past) <then_branch = t() => (float[3] a) { a = Neg(x) }, "
        "else_branch = e() => (float[3] b) { b = Exp(x) }>",
        {},
    ),
}


@pytest.mark.parametrize("variant", COVERING[:2], ids=str)
@pytest.mark.parametrize(("signature", "nodes", "weights"), FIXED.values(), ids=FIXED)
def test_a_fixed_state(signature: str, nodes: str, weights: dict, variant: Variant) -> None:
    drawn = {name: draw(*shape, seed=ord(name)) / 3 for name, shape in weights.items()}
    source = with_weights(f"main{signature} {{ {nodes} }}", **drawn)
    model, reference = variant.load(source, state="auto"), Reference(source)
    for seed in range(4):
        feeds = {"x": draw(*model._module.inputs["x"].shape, seed=seed)}
        assert_match(model.run(feeds), reference.run(feeds), variant.precision)


CACHES = {
    "along the last axis": (
        "(float[3, seq] x, float[3, past] past) => (float[3, 1] y, float[3, ?] present)",
        "rows = Relu(x) present = Concat<axis=1>(past, rows) y = ReduceSum(present, one)",
    ),
    "of an input's own integers": (
        "(int64[seq] x, int64[past] past) => (int64[?] y, int64[?] present)",
        "present = Concat<axis=0>(past, x) y = Neg(present)",
    ),
    "of rows that are an output too": (
        "(float[seq, 4] x, float[past, 4] past) => (float[?, 4] y, float[?, 4] present)",
        "y = Sin(x) present = Concat<axis=0>(past, y)",
    ),
    "whose past is read": (
        "(float[seq, 4] x, float[past, 4] past) => (float[?, 4] y, float[?, 4] present)",
        "sum = ReduceSum(past, zero) y = Add(x, sum) present = Concat<axis=0>(past, y)",
    ),
    "of a product's columns, cut into heads": (
        "(float[seq, 8] x, float[2, past, 4] past) => (float[2, ?, 4] y, float[2, ?, 4] present)",
        "v = MatMul(x, w) r = Reshape(v, heads) t = Transpose<perm=[1,0,2]>(r) "
        "present = Concat<axis=1>(past, t) y = Neg(present)",
    ),
    "of a gated product": (
        "(float[seq, 8] x, float[past, 8] past) => (float[?, 8] y, float[?, 8] present)",
        "r = Neg(w) a = MatMul(x, w) b = MatMul(x, r) g = Sigmoid(a) rows = Mul(g, b) "
        "present = Concat<axis=0>(past, rows) y = Neg(present)",
    ),
    "beside a size that is read back": (
        "(float[seq] x, float[past] past) => (int64[1, ?] y, float[?] present)",
        "rows = Relu(x) present = Concat<axis=0>(past, rows) y = NonZero(present)",
    ),
    "that grows at its start, and is therefore replaced": (
        "(float[seq, 5] x, float[past, 5] past) => (float[?, 5] y, float[?, 5] present)",
        "present = Concat<axis=0>(x, past) y = Neg(present)",
    ),
    "in several pieces": (
        "(float[seq, 5] x, float[past, 5] past) => (float[?, 5] y, float[?, 5] present)",
        "n = Neg(x) some = Concat<axis=0>(past, x) present = Concat<axis=0>(some, n) "
        "y = CumSum(present, axis)",
    ),
}


@pytest.mark.parametrize("variant", [COVERING[0], COVERING[3], Variant("llvm")], ids=str)
@pytest.mark.parametrize(("signature", "nodes"), CACHES.values(), ids=CACHES)
def test_a_cache(signature: str, nodes: str, variant: Variant) -> None:
    constants = "<int64[1] zero = {0}, int64[1] one = {1}, int64 axis = {0}, "
    constants += "int64[3] heads = {-1, 2, 4}>"
    source = with_weights(f"main{signature} {constants} {{ {nodes} }}", w=draw(8, 8))
    model, reference = variant.load(source, state="auto", shapes=SHAPES), Reference(source)
    shape, dtype = model._module.inputs["x"]
    for count in [3, 1, 1, 2]:
        sizes = [count if isinstance(size, Dim) else size for size in shape]
        feeds = {"x": (4 * draw(*sizes, seed=model._handle.length)).astype(dtype)}
        assert_match(model.run(feeds), reference.run(feeds), variant.precision)


def test_the_schedules_of_a_prompt_are_those_for_a_full_chunk() -> None:
    source = parse("""main(float[seq, 256] x, float[256, 256] w, float[past, 256] past)
                          => (float[?, 256] y, float[?, 256] present) {
        y = MatMul(x, w)
        present = Concat<axis=0>(past, x)
    }""")

    def schedules(seq: int | Dim, **options) -> set[str]:
        module = pumice.compile(source, "adreno-750", shapes=SHAPES | {"seq": seq}, **options)
        return {k.schedule for k in module._handle.plans[0].kernels if "matmul" in k.name}

    # Without state, schedules are for a quarter of the bound.
    chunk, longer = Dim("seq", max=512), Dim("seq", max=2048)
    assert schedules(chunk, state="auto") == schedules(1) | schedules(longer)
    assert schedules(chunk) != schedules(longer)


def test_the_last_head_of_a_cache_may_lie_beyond_its_first_binding() -> None:
    source = parse("""main(float[8, seq, 64] x, float[8, past, 64] past)
                          => (float[8, 1, 64] y, float[8, ?, 64] present) <int64[1] one = {1}> {
        present = Concat<axis=1>(past, x)
        y = ReduceSum(present, one)
    }""")
    shapes = SHAPES | {"past": Dim("past", max=76_000)}
    model = Variant(storage="buffer").load(source, state="auto", shapes=shapes)
    assert model._handle.memory.state * 7 / 8 > 2**27
    reference = Reference(source)
    for count in [3, 1]:
        feeds = {"x": draw(8, count, 64, seed=count)}
        assert_match(model.run(feeds), reference.run(feeds))


SUM = "main(float[n, 2] a, float[m, 2] b) => (float[?, 2] c, float[?, 2] d) {{ {} }}"
GROWING = {"n": Dim("n", max=8), "m": Dim("m", max=4)}
BOTH = "c = Concat<axis=0>(a, b) d = Concat<axis=0>(b, a)"
REFUSALS = {
    "no pairs": (BOTH, "auto", GROWING, "no input with 'past'.*\n.*'a', 'b'.*'c', 'd'"),
    "no mapping": (BOTH, ["a"], GROWING, r"cannot use \['a'\] as state"),
    "no input": (BOTH, {"x": "c"}, GROWING, "no input 'x'.*\n  the model has 'a', 'b'"),
    "no output": (BOTH, {"a": "x"}, GROWING, "no output 'x'.*\n  the model has 'c', 'd'"),
    "one output": (BOTH, {"a": "c", "b": "c"}, GROWING, "'c' is the next value of two states"),
    "no room": (BOTH, {"a": "c"}, {"n": Dim("n", min=0, max=1), "m": 1}, "'n' is at most 1"),
    "fixed but growing": (BOTH, {"a": "c"}, {"n": 2, "m": 1}, r"\[2, 2\], but 'c' is .*\[3, 2\]"),
    "empty": (BOTH, {"a": "c"}, {"n": 0, "m": 1}, "'a' has no elements"),
    "unevenly": (
        "c = Concat<axis=0>(a, a) d = Concat<axis=0>(b, a, a)",
        {"a": "c", "b": "d"},
        {"n": GROWING["n"], "m": GROWING["n"]},
        "all caches with the dimension 'n' must grow alike",
    ),
}


@pytest.mark.parametrize(("nodes", "state", "shapes", "message"), REFUSALS.values(), ids=REFUSALS)
def test_a_state_that_cannot_be_kept_is_refused(nodes: str, state, shapes, message: str) -> None:
    with pytest.raises(pumice.Error, match=message):
        pumice.compile(parse(SUM.format(nodes)), state=state, shapes=shapes)
