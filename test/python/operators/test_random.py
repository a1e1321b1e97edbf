"""The random operators: their distributions, their independence, and `Model.seed`.

The numbers are the same in every session. Each bound is five standard errors.
"""

import math

import numpy as np
import pytest

import pumice
from graphs import parse
from matching import Variant, count_dispatches, open_device
from programs import PUMICE, output_of

COUNT = 1 << 16
NOISE = parse(f"main() => (y) {{ y = RandomUniform<shape=[{COUNT}]>() }}")
SETTINGS = pytest.mark.parametrize("variant", [Variant(), Variant("adreno-750", "fp16")], ids=str)


def draw(node, variant=None, **feeds):
    types = {"float32": "float", "float16": "float16", "bool": "bool"}
    ports = ", ".join(f"{types[x.dtype.name]}{list(x.shape) or ''} {n}" for n, x in feeds.items())
    model = parse(f"main({ports}) => (y) {{ y = {node} }}")
    return (variant or Variant()).load(model).run(feeds)["y"]


def assert_counts(counts, probabilities):
    """Pearson's chi-squared test."""
    expected, freedom = np.sum(counts) * np.asarray(probabilities), len(counts) - 1
    assert np.sum((counts - expected) ** 2 / expected) < freedom + 5 * math.sqrt(2 * freedom)


def assert_uniform(x):
    assert x.min() >= 0
    assert x.max() < 1
    assert_counts(np.histogram(x.astype(np.float64), 64, (0, 1))[0], 1 / 64)


def assert_independent(a, b):
    """Pairs of uniform numbers fill the square evenly."""
    assert_counts(np.histogram2d(a.ravel(), b.ravel(), 8, [(0, 1)] * 2)[0].ravel(), 1 / 64)


def assert_all_independent(rows):
    for number, row in enumerate(rows):
        assert_uniform(row)
        for other in rows[:number]:
            assert_independent(row, other)


@SETTINGS
def test_uniform(variant):
    y = draw("RandomUniform<shape=[3,7,3001], low=-2.0, high=6.0>()", variant)
    assert (y.shape, y.dtype) == ((3, 7, 3001), np.float32)
    x = (y.ravel().astype(np.float64) + 2) / 8
    assert_uniform(x)
    for lag in [1, 2, 4, 256, 3001]:
        assert_independent(x[lag:], x[:-lag])
    assert_uniform(x * 4096 % 1)


def test_uniform_halves_stay_below_one():
    y = draw("RandomUniformLike(x)", x=np.zeros(COUNT, np.float16))
    assert y.dtype == np.float16
    assert_uniform(y)


def test_the_widest_range_does_not_overflow():
    y = draw("RandomUniform<shape=[4096], low=-3e38, high=3e38>()")
    assert_uniform(y.astype(np.float64) / 6e38 + 0.5)


@SETTINGS
def test_normal(variant):
    y = draw("RandomNormalLike<mean=3.0, scale=0.5, dtype=1>(x)", variant, x=np.ones(COUNT, bool))
    z = (y.astype(np.float64) - 3) / 0.5
    levels = np.array([(1 + math.erf(each / math.sqrt(2))) / 2 for each in z])
    assert_uniform(levels)
    assert_independent(levels[1:], levels[:-1])
    assert abs(np.mean(z**4) - 3) < 5 * math.sqrt(96 / COUNT)


@pytest.mark.parametrize("shape", [(), (3,), (2, 0)])
def test_small_tensors_are_not_folded(shape):
    feeds = {"x": np.zeros(shape, np.float32)}
    model = Variant().load(
        parse(f"main(float{list(shape) or ''} x) => (y) {{ y = RandomNormalLike(x) }}")
    )
    first, second = (model.run(feeds)["y"] for _ in range(2))
    assert first.shape == shape
    assert (first != second).all()


@SETTINGS
def test_bernoulli(variant):
    p = np.float32([0, 0.001, 0.3, 0.999, 1])
    y = draw("Bernoulli<dtype=6>(p)", variant, p=np.tile(p, (COUNT // 4, 1)))
    assert y.dtype == np.int32
    assert (abs(y.mean(axis=0) - p) <= 5 * np.sqrt(p * (1 - p) / len(y))).all()


@SETTINGS
def test_multinomial(variant):
    p = np.float32([[0, 0.1, 0, 0.2, 0.3, 0.4, 0], [0.5, 0.25, 0.25, 0, 0, 0, 0]])
    with np.errstate(divide="ignore"):
        y = draw("Multinomial<sample_size=9000, dtype=7>(x)", variant, x=np.log(p) + 200)
    assert (y.shape, y.dtype) == ((2, 9000), np.int64)
    for samples, chances in zip(y, p, strict=True):
        counts = np.bincount(samples, minlength=7)
        assert not counts[chances == 0].any()
        assert_counts(counts[chances > 0], chances[chances > 0])


def test_dropout_drops_only_in_training():
    ports = f"float[{COUNT}] x, float ratio, bool on"
    model = Variant().load(parse(f"main({ports}) => (y, m) {{ y, m = Dropout(x, ratio, on) }}"))
    x = np.linspace(1, 2, COUNT, dtype=np.float32)

    def run(ratio, trains):
        return model.run({"x": x, "ratio": np.array(ratio, "f4"), "on": np.array(trains)}).values()

    for y, mask in run(0.5, False), run(0, True):
        assert mask.all()
        np.testing.assert_array_equal(y, x)
    y, mask = run(0.25, True)
    assert_counts(np.bincount(mask), [0.25, 0.75])
    np.testing.assert_allclose(y, x * mask / 0.75, rtol=1e-6)


def test_nodes_share_numbers_only_if_they_share_a_seed():
    nodes = "".join(
        f"{name} = RandomUniform<shape=[{COUNT}]{seed}>()\n"
        for name, seed in zip("abcde", ["", "", *(f", seed={n}.0" for n in (0, 1, 1))], strict=True)
    )
    *others, d, e = (
        Variant().load(parse(f"main() => (a, b, c, d, e) {{ {nodes} }}")).run({}).values()
    )
    assert_all_independent([*others, d])
    np.testing.assert_array_equal(d, e)


def test_each_run_and_each_seed_has_its_own_numbers(device):
    model = device.load(pumice.compile(NOISE))

    def take(count, of=model):
        return [of.run({})["y"] for _ in range(count)]

    first = take(3)
    model.seed(1)
    second = take(2)
    model.seed(2**64 - 1)
    assert_all_independent(first + second + take(1))

    np.testing.assert_array_equal(take(3, model.clone()), first)
    model.seed(0)
    again = take(1)
    model.benchmark(warm_up_s=0, duration_s=0)
    model.reset()
    np.testing.assert_array_equal([*again, model.submit({}).wait()["y"], *take(1)], first)


def test_one_element_is_uniform_over_the_runs():
    model = open_device("llvm").load(
        pumice.compile(parse("main() => (y) { y = RandomUniform<shape=[2]>() }"), "llvm")
    )
    x, y = np.transpose([model.run({})["y"] for _ in range(4000)])
    assert_all_independent([x[1:], x[:-1], y[1:]])


@pytest.mark.parametrize("seed", [-1, 2**64, 1.5, None])
def test_a_bad_seed_is_refused(model, seed):
    with pytest.raises(pumice.BadInputError, match="as a seed"):
        model.seed(seed)


def test_the_numbers_depend_on_neither_the_target_nor_the_bounds():
    source = parse("main(float[a,b] x) => (y) { y = RandomUniformLike(x) }")
    feeds = {"x": np.zeros((5, 7), np.float32)}
    expected = Variant("llvm").load(source, shapes={"x": (5, 7)}).run(feeds)["y"]
    shapes = {"a": pumice.Dim("a", max=9), "b": pumice.Dim("b", max=300)}
    for variant in Variant("llvm"), Variant("native"), Variant("adreno-750"):
        np.testing.assert_array_equal(variant.load(source, shapes=shapes).run(feeds)["y"], expected)


def test_noise_fuses_with_its_reader():
    source = "main(float[64,4096] x) => (y) { noise = RandomNormalLike(x)  y = Add(x, noise) }"
    assert count_dispatches(pumice.compile(parse(source))) == 1


@pytest.mark.parametrize("outer", [2, 9], ids=["unrolled", "driven-by-the-host"])
def test_each_iteration_has_its_own_numbers(outer):
    model = parse(f"""
        main(float[2,1] steps, bool c) => (y) {{
            count = Constant<value_int={outer}>()
            y = Loop(count, "") <body = outer(int64 i, bool go) => (go2, rows) {{
                go2 = Identity(go)
                rows = Scan(steps) <num_scan_inputs=1, body = inner(step) => (row) {{
                    row = If(c) <
                        then_branch = yes() => (t) {{t = RandomUniform<shape=[4096], seed=1.0>()}},
                        else_branch = no() => (e) {{ e = RandomUniform<shape=[4096]>() }}
                    >
                }}>
            }}>
        }}
    """)
    loaded = Variant().load(model)
    feeds = [{"steps": np.zeros((2, 1), "f4"), "c": np.array(c)} for c in (True, True, False)]
    rows = np.concatenate([loaded.run(each)["y"][[0, -1]] for each in feeds])
    assert_all_independent(rows.reshape(-1, 4096))


def test_a_random_model_can_be_verified():
    model = parse("main(float[300] x) => (y) { noise = RandomNormalLike(x)  y = Add(x, noise) }")
    result = pumice.verify(model)
    assert result, str(result)


def test_the_commands_take_a_seed(tmp_path):
    module = pumice.compile(NOISE)
    module.save(path := tmp_path / "noise.pumice")
    model = open_device("vulkan").load(module)
    model.seed(7)
    expected = model.run({})["y"]
    output_of(*PUMICE, "run", path, "--seed", "7", "-o", tmp_path / "y.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["y"], expected)
    output_of("pumice-run", path, "--seed", "7", "-o", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected)
