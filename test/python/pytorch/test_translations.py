"""Operators that PyTorch's exporter gets wrong give what eager PyTorch gives, or are refused."""

import itertools
import math
import operator
import re

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch import inf, nan

import pumice
from eager_checks import Function, check, pairs
from matching import count_dispatches, schedules_of
from pumice._frontends.torch.converting import convert
from pumice._frontends.torch.translations.tables import translates

# PyTorch warns of its own deprecated parts.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

aten = torch.ops.aten


@pytest.fixture(autouse=True)
def seed() -> None:
    torch.manual_seed(0)


def test_searchsorted():
    def function(edges, x):
        return {
            "left": torch.searchsorted(edges[0], x),
            "right": torch.searchsorted(edges, x, side="right", out_int32=True),
            "number": torch.searchsorted(edges[1], 2.0, right=True),
            "sorter": torch.searchsorted(edges.flip(1), x, sorter=edges.flip(1).argsort(1)),
        }

    edges = torch.tensor([[0.0, 1, 1, 3], [-inf, 2, 2, 5]])
    check(function, (edges, torch.tensor([[1, -2, nan, 3.5, 0], [2, inf, -inf, 5, 4]])))


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8, torch.float32], ids=str)
def test_a_number_on_either_side_of_an_operator(dtype):
    names = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "eq"

    def function(x):
        results = {"alpha": torch.rsub(x, 1.5, alpha=2)}
        for name, (place, number) in itertools.product(names, enumerate([3, 2.5])):
            results[f"{name}_left_{place}"] = getattr(operator, name)(number, x)
            results[f"{name}_right_{place}"] = getattr(operator, name)(x, number)
        return results

    check(function, (torch.tensor([1, 2, 3, 5], dtype=dtype),))


def test_logarithms_and_exponentials_keep_their_digits():
    def function(x, a, b):
        return {
            "log1p": x.log1p(),
            "expm1": x.expm1(),
            "erfc": x.erfc(),
            "erfcx": torch.special.erfcx(x),
            "logsigmoid": F.logsigmoid(x),
            "logcumsumexp": x[:-2].logcumsumexp(0),
            "logaddexp": torch.logaddexp(a, b),
            "logaddexp2": torch.logaddexp2(a, b),
        }

    x = torch.tensor([-inf, -300, -110, -1, -0.4, -1e-8, 0, 3e-7, 1e-3, 0.6, 5, 8, 400, inf, nan])
    inputs = x, *pairs(-inf, -200, -3, 0.5, 200, inf, nan)
    check(function, inputs, atol=1e-36, target="vulkan")


def test_powers_have_whole_logarithms():
    def function(twos, tens):
        found = {"two": twos.log2(), "ten": tens.log10()}
        return {name: torch.stack([y.floor(), y.ceil()]) for name, y in found.items()}

    twos = torch.cat(
        [2.0 ** torch.arange(-60, 61), torch.tensor([1023.0, 1025, 2 + 2**-22, 2**19 - 1])]
    )
    check(function, (twos, 10.0 ** torch.arange(11)), target="vulkan")


def test_special_floats():
    def function(a, b):
        return {
            "atan2": torch.atan2(a, b),
            "angle": (a - 1).angle(),
            "isclose": torch.isclose(a, b),
            "equal_nan": torch.isclose(a, b, equal_nan=True),
            "sign": a.sign(),
            "signbit": a.signbit(),
            "heaviside": torch.heaviside(a, b),
            "xlogy": torch.xlogy(a, b),
            "diagonal": a.view(8, 8).T.diagonal(-2),
            "unread": torch.addmm(a[-1], b[None, 1:3], b[1:3, None], beta=0, alpha=2),
        }

    check(function, pairs(-inf, -2, -0.0, 0, 0.5, 3, inf, nan))


def test_division_rounds_as_in_python():
    def function(i, j, a, b):
        return {
            "floor": torch.div(i, j, rounding_mode="floor"),
            "trunc": torch.div(i, j, rounding_mode="trunc"),
            "by_number": i // -3 + i % 7,
            "real_floor": a // b,
            "real_rest": a % b,
            "left": i << (j % 70),
            "right": i >> (j % 70),
            "bytes": i.byte() >> 1,
        }

    check(function, (*pairs(-(2**40) - 1, -7, -3, 3, 2**26 + 1), *pairs(-7.5, -0.1, 0.1, 1, 1e6)))


def test_two_numbers_are_divided():
    def function(x):
        return {
            "trunc": x * torch.div(-len(x), 2, rounding_mode="trunc"),
            "floor": x * torch.div(-len(x), 2, rounding_mode="floor"),
            "real": x * torch.floor_divide(len(x), 1.5),
        }

    check(function, (torch.arange(5.0),))


def test_types_are_promoted():
    def function(i, x):
        return {
            "divide": torch.divide(i, i + 1),
            "multiply": torch.multiply(i, 0.5),
            "less": torch.less(i, x),
            "erf": torch.special.erf(i),
            "real_base": 0.5**i,
            "real_exponent": i**x,
            "any": i.byte().any(),
            "whole": 3**i + i**2,
        }

    check(function, (torch.tensor([1, 2, 7]), torch.tensor([1.5, 0.5, 2])))


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_reductions_keep_their_axes_and_types():
    def function(x, i):
        return {
            "argmax": x.argmax(keepdim=True),
            "norm": torch.linalg.vector_norm(x, keepdim=True),
            "prod": x.prod(),
            "mean": i.mean(1, dtype=torch.float32),
            "softmax": i.softmax(1, dtype=torch.float32),
            "logsumexp": i.logsumexp(1),
            "none": (x[:, :0] > 0).any(1),
            "no_axes": (x > 0).all(()),
            "no_freedom": x.var(0, correction=3),
            "logdet": (x @ x.T * 1e30).logdet(),
            "either": (x > 0) + (i > 2),
        }

    check(function, (torch.randn(2, 3), torch.tensor([[1, 2, 4], [0, 5, 5]])))


def test_tensors_made_from_numbers():
    def function(x):
        return {
            "arange": torch.arange(0, 0.3, 0.1),
            "full": torch.full((2,), 2**40 + 1),
            "hamming": torch.hamming_window(6),
            "steps": torch.linspace(-3, 4, 5, dtype=torch.int64),
            "open_end": torch.linspace(-1, x.shape[0], 5),
        }

    runs = ((torch.ones(n),) for n in (4, 2, 7))
    check(function, *runs, shapes={"x_0": [pumice.Dim("n", min=2, max=8)]})


@pytest.mark.filterwarnings("ignore:Using torch.cross without")
def test_moving_and_indexing():
    def function(x, mask, index):
        def assigned(place, values, **options):
            return x.index_put(place, values, **options)

        filled = x.clone()
        filled[1:, :, index] = x[0, :, :1]
        return {
            "roll": x.roll((5, -9), (0, -1)),
            "flat_roll": x.roll(-50),
            "copy": torch.empty_like(x).copy_(x[0, 0]),
            "unshuffle": F.pixel_unshuffle(x[None], 2),
            "interleave": x[0, 0].repeat_interleave(2),
            "cross": torch.cross(x[..., :3], x[..., 1:]),
            "strided": x.permute(2, 0, 1).as_strided((2, 3), (5, 2), 1),
            "scalar": x[0, 0, 0].transpose(0, -1),
            "mask_and_index": x[mask, index[:1]],
            "apart": x[index[:, None], :, index],
            "filled": filled,
            "masked": assigned((mask,), x[0, 0], accumulate=True),
            "in_order": assigned((mask,), x[0, :3]),
        }

    mask = torch.zeros(3, 4, dtype=torch.bool)
    mask[0, 1] = mask[2, 0] = mask[2, 3] = True
    check(function, (torch.randn(3, 4, 4), mask, torch.tensor([2, 0])))


@pytest.mark.filterwarnings("ignore:scatter_reduce")
def test_scatters_reduce():
    def function(x, index, source):
        return {
            "mean": x.scatter_reduce(0, index, source, "mean"),
            "others": x.scatter_reduce(0, index, source, "mean", include_self=False),
            "whole": (x * 9).long().scatter_reduce(0, index, (source * 9).long(), "mean"),
            "max": x.scatter_reduce(0, index, source - inf, "amax", include_self=False),
        }

    check(function, (torch.randn(4, 2), torch.tensor([[0, 3], [2, 3], [0, 3]]), torch.randn(4, 3)))


def test_layers_honour_their_arguments():
    def function(x, mean, variance, labels):
        return {
            "sums": F.avg_pool2d(x, 3, 2, divisor_override=1),
            "ceiling": F.avg_pool2d(x, 2, 2, 1, ceil_mode=True, divisor_override=3),
            "whole": F.avg_pool2d((x * 99).long(), (2, 3), 2, 1, ceil_mode=True),
            "bags": F.embedding_bag(labels.repeat(2), x[0, 0, :3], labels.flip(0), mode="max"),
            "padding": F.embedding_bag(labels[None], x[0, 0], mode="mean", padding_idx=0),
            "training": F.batch_norm(x, mean.clone(), variance.clone(), training=True),
            "smoothed": F.cross_entropy(x[:, :, 0, 0], labels, label_smoothing=0.2),
            "elu": aten.elu(x, 0.5, 2, 3),
            "irfft": torch.fft.irfft(torch.fft.rfft(x), 7),
        }

    check(function, (torch.randn(2, 3, 5, 6), torch.ones(3), torch.ones(3), torch.tensor([2, 0])))


def test_interpolation():
    def function(x):
        def scaled(factor, mode, **options):
            return F.interpolate(x, scale_factor=factor, mode=mode, **options)

        return {
            "bilinear": scaled(0.5, "bilinear", antialias=True),
            "bicubic": scaled((0.6, 1.3), "bicubic", antialias=True),
            "same_size": scaled(1.01, "bilinear"),
            "rounded_down": F.interpolate(x.flatten(2)[..., :90], scale_factor=0.7, mode="linear"),
            "one_pixel": F.interpolate(x, (1, 1), mode="bilinear"),
            "nearest": F.interpolate(x, (7, 46)),
            "nearest_exact": scaled(0.7, "nearest-exact"),
        }

    check(function, (torch.randn(1, 2, 15, 14),))


def test_open_sizes_are_not_baked_in():
    def function(x):
        width = x.shape[3]
        values, places = F.adaptive_max_pool2d(x, (3, 7), return_indices=True)
        return {
            "average": F.adaptive_avg_pool2d(x, (3, 7)),
            "max": values,
            "places": places,
            "padded": F.pad(x, (0, -(-width // 4) * 4 - width)),
            "rest": F.pad(x, (-width % 4, 0)),
            "negative": x.new_full([1], (9 - width) // 4 * 100 + width // -3 * 10 + width % -3),
            "roll": x.roll(11, -1),
            "scaled": F.interpolate(x, scale_factor=(1.0, 0.7), mode="bilinear"),
            "irrational": F.interpolate(x, scale_factor=(1.0, 2**0.5), mode="bicubic"),
            "barely_scaled": F.interpolate(x, scale_factor=(1.0, 1.2), mode="bilinear"),
            "nearest": F.interpolate(x, (6, 46)),
            "repeated": F.interpolate(x, scale_factor=(2, 41)),
            "patches": F.unfold(x[0], 2, 2, 1, (1, 3)),
            "along": x.take_along_dim(x.argmax(-1, keepdim=True)[:, :1] - width, -1),
            "entropy": F.cross_entropy(x[0, 0], x[0, 1].softmax(-1), label_smoothing=0.1),
        }

    runs = ((torch.randn(1, 2, 6, width),) for width in (14, 4, 15, 28, 80, 90))
    shapes = {"x_0": (1, 2, 6, pumice.Dim("width", min=4, max=96))}
    # PyTorch interpolates at positions in float32, which are off by up to 1e-5 of a pixel here.
    check(function, *runs, shapes=shapes, atol=1e-4)


def test_narrow_types():
    def function(x, halves):
        quantized = torch.ops.quantized_decomposed.quantize_per_tensor(
            x, 0.01, 3, 0, 127, torch.uint8
        )
        return {"quantized": quantized, "scaled": halves / 2.0**17}

    check(function, (torch.randn(20), torch.tensor([4096, -512], dtype=torch.float16)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: F.embedding(i, x),
        lambda x, i: x.index_select(1, i[0]),
        lambda x, i: x.gather(1, i),
        lambda x, i: x.scatter(1, i, 2.0),
    ],
)
def test_a_negative_index_does_not_count_from_the_end(function):
    x, index = torch.randn(3, 3), torch.tensor([[0, 2]])
    model = convert(torch.export.export(Function(function), (x, index)))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    [y] = session.run(None, {"x_0": x.numpy(), "x_1": index.numpy()})
    np.testing.assert_array_equal(y, function(x, index))
    with pytest.raises(Exception, match=r"(?i)out of (data bounds|range)"):
        session.run(None, {"x_0": x.numpy(), "x_1": index.numpy() - 1})


def test_a_size_is_scaled_in_float64():
    module = Function(lambda x: x + torch.sym_int(x.shape[0] * 0.7))
    shapes = [({0: torch.export.Dim("n", max=99)},)]
    program = torch.export.export(module, (torch.zeros(5),), dynamic_shapes=shapes)
    session = onnxruntime.InferenceSession(convert(program).SerializeToString())
    for size, expected in (80, 56), (90, 62):
        assert session.run(None, {"x_0": np.zeros(size, np.float32)})[0][0] == expected


@pytest.mark.parametrize("is_boolean", [True, False])
def test_a_query_that_sees_no_key_gives_zeros_in_one_kernel(is_boolean):
    def function(q, k, v, mask):
        return {"y": F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)}

    mask = torch.ones(16, 16, dtype=torch.bool).tril()
    mask[:, :2] = False
    mask = mask if is_boolean else torch.randn(16, 16).masked_fill(~mask, -inf)
    inputs = torch.randn(1, 4, 16, 8), *torch.randn(2, 1, 2, 16, 8), mask
    module = check(function, inputs, target="native")
    assert count_dispatches(module) == 1, schedules_of(module)


def test_attention_without_a_mask():
    def function(q, k, v):
        return {
            "causal": F.scaled_dot_product_attention(q, k, v, is_causal=True),
            "negative": F.scaled_dot_product_attention(q, k, v, scale=-math.pi),
        }

    check(function, (torch.randn(2, 3, 4), *torch.randn(2, 2, 5, 4)))


@torch.library.custom_op("pumice_tests::scale", mutates_args=())
def scale(x: torch.Tensor, factor: int = 1) -> torch.Tensor:
    return x * factor


scale.register_fake(lambda x, factor=1: torch.empty_like(x))


@translates(torch.ops.pumice_tests.scale.default)
def ignore_the_factor(x, factor=1):
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.5), "active dropout"),
        (lambda x: F.dropout(x, training=True), "training mode"),
        (lambda x: F.interpolate(x.byte(), 3, mode="bilinear"), "interpolation of integers"),
        (lambda x: torch.fft.fft(x), "complex types"),
        (lambda x: x[..., ::2].as_strided((2,), (1,)), "as_strided"),
        (lambda x: aten._scaled_dot_product_flash_attention_for_cpu(x, x, x)[1], "first result"),
        (lambda x: scale(x, 9), "with factor=9"),
    ],
)
def test_a_refusal_names_its_cause(function, message):
    with pytest.raises(pumice.UnsupportedError, match=re.escape(message)) as raised:
        pumice.compile(Function(function), "llvm", example_inputs=torch.ones(1, 1, 4, 4))
    assert len(str(raised.value).splitlines()) == 2


def test_a_module_that_changes_a_parameter_is_refused():
    class Drift(torch.nn.Linear):
        def forward(self, x):
            return x + self.bias.add_(1)

    with pytest.raises(pumice.UnsupportedError, match="changes its parameters as it runs: 'bias'"):
        pumice.compile(Drift(2, 2), "llvm", example_inputs=torch.ones(2))
