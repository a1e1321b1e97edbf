"""Operators that the exporter lacks, on the inputs that the operator database leaves out."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch import inf, nan, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import pumice
from eager_checks import Function, check, pairs
from matching import Variant, assert_match

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

ROWS = {"x_0": (4, pumice.Dim("length", max=8))}


@pytest.fixture(autouse=True)
def seed() -> None:
    torch.manual_seed(0)


def parts(**results):
    """Names each tensor of the results that are tuples."""
    return {f"{name}_{n}": x for name, result in results.items() for n, x in enumerate(result)}


@pytest.mark.full
def test_order_statistics_with_ties_and_nan_at_an_open_length():
    def function(x):
        return {
            "quantile": x[:3].quantile(0.3, 1),
            "nanquantile": x[:3].nanquantile(0.5, 1, True, interpolation="midpoint"),
            "kthvalue": x.kthvalue(1).values,
            "cumprod": x.cumprod(1),
        } | parts(median=x.median(1), nanmedian=x.nanmedian(1), mode=x[:2].mode(), max=x.cummax(1))

    x = torch.tensor(
        [[3, 1, 3, 1, 2, 2], [5, 5, 0, 7, 7, 7], [4, nan, 2, 8, nan, 1], [inf, 0, -inf, 1, 1, 0]]
    )
    check(function, (x,), (x[:, :3],), (x[:, :1],), shapes=ROWS)


def test_selections_by_value():
    def function(x, counts):
        return {
            "masked": x.masked_select(x[0] > 1),
            "static": x.nonzero_static(size=5, fill_value=-7),
            "repeated": x.repeat_interleave(counts, 0, output_size=4),
            "histc": x.histc(3),
        } | parts(
            runs=x.unique_consecutive(return_inverse=True, return_counts=True),
            columns=x.unique_consecutive(return_counts=True, dim=1),
        )

    x = torch.tensor([[2.0, 2, 0, 3], [3, 3, 0, 1]])
    check(function, (x, torch.tensor([1, 3])), (x * 0, torch.tensor([4, 0])))


def test_bins_are_counted_up_to_a_bound():
    def function(x, weights):
        return {"counts": x.bincount(minlength=3), "sums": x.bincount(weights)}

    runs = [(torch.tensor(x), torch.randn(4)) for x in ([5, 0, 5, 2], [1, 1, 0, 1])]
    check(function, *runs, max_sizes=8)


def test_special_functions_at_their_poles_and_limits():
    def function(x, a, b):
        return {
            "lgamma": x.lgamma(),
            "digamma": x.digamma(),
            "i0e": torch.special.i0e(x),
            "i1": torch.special.i1(x.clamp(-50, 50)),
            "entr": torch.special.entr(x),
            "root": x**0.5,
            "hypot": torch.hypot(a, b),
            "fmax": torch.fmax(a, b),
            "copysign": torch.copysign(a, b),
        } | parts(frexp=x.frexp())

    x = [-inf, -7.3, -3, -0.5, -1e-6, -0.0, 0, 1e-9, 0.7, 1, 2, 3.99, 4, 8.9, 9.1, 3e20, inf, nan]
    inputs = torch.tensor(x), *pairs(-inf, -3e30, -0.0, 0, 4, 4e30, nan)
    check(function, inputs, target="vulkan")


def test_frexp_normalizes_a_subnormal_number():
    check(lambda x: parts(frexp=x.frexp()), (torch.tensor([1e-45, -1e-40, 2e-38, 1e-31, 0]),))


def test_quantiles_of_the_normal_distribution_reach_into_its_tails():
    x = torch.tensor(
        [-2, -1, -0.51, -1e-20, 0, 1e-30, 1e-4, 0.25, 0.49, 0.5, 0.9, 1 - 1e-7, 1, nan]
    )
    check(lambda x: {"erfinv": x.erfinv(), "ndtri": torch.special.ndtri(x)}, (x,), atol=0)


@pytest.mark.full
def test_linear_systems_that_need_pivoting():
    def function(a, b):
        lower = torch.where(torch.ones(3, 3).triu(1) > 0, nan, a + 4 * torch.eye(3))
        return {
            "solve": torch.linalg.solve(a, b),
            "triangular": torch.linalg.solve_triangular(lower, b, upper=False),
            "cholesky": torch.linalg.cholesky(a @ a.mT),
            "singular": torch.linalg.lu_factor_ex(a * torch.tensor([1, 0, 1])).info,
        } | parts(slogdet=a.slogdet())

    a = torch.tensor([[[0.0, 2, 1], [1, 0, 3], [4, 1, 0]], [[1e-8, 1, 0], [1, 1, 0], [0, 0, -2]]])
    check(function, (a, torch.randn(2, 3, 2)), target="vulkan")


def test_writes_through_strides_and_borders_that_crop():
    def function(x):
        y = x.clone()
        y.diagonal(1).mul_(3)
        y.fill_diagonal_(7)
        return {"written": y, "reflected": F.pad(x, (-3, 3), "reflect")}

    check(function, (torch.randn(3, 4),))


def test_complex_tensors_inside_a_model():
    def function(x, angles, rows):
        z, turns = torch.view_as_complex(x), torch.polar(torch.ones_like(angles), angles)
        results = {
            "rotated": z[:, None] * turns[rows].unsqueeze(0),
            "mixed": z.conj() @ turns.permute(1, 0),
            "einsum": torch.einsum("ij,kj->ik", z, turns),
            "phases": (angles * torch.exp(1j * angles)).sum(0),
            "inverse": torch.fft.ifft(angles),
        }
        return {name: torch.view_as_real(y.resolve_conj()) for name, y in results.items()}

    check(function, (torch.randn(2, 3, 2), torch.randn(4, 3), torch.tensor([3, 0])))


def test_recurrent_layers_take_an_open_length_and_batch():
    class Layers(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(3, 4, batch_first=True, bidirectional=True)
            self.gru = nn.GRU(8, 5, num_layers=2)
            self.rnn = nn.RNN(5, 2, nonlinearity="relu", bidirectional=True)

        def forward(self, x):
            steps, (_, cell) = self.lstm(x)
            steps, last = self.gru(steps.transpose(0, 1))
            return {"cell": cell, "last": last, "steps": self.rnn(steps)[0].view(-1, 2)}

    net, shape = Layers(), (pumice.Dim("batch", max=3), pumice.Dim("length", max=500), 3)
    model = Variant("llvm").load(net, example_inputs=torch.randn(2, 5, 3), shapes={"x": shape})
    for x in torch.randn(3, 11, 3), torch.randn(1, 1, 3):
        assert_match(model.run({"x": x}), {k: y.numpy(force=True) for k, y in net(x).items()})


def test_packed_sequences_end_at_their_own_lengths():
    class Layers(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(3, 4, batch_first=True, bidirectional=True)
            self.gru = nn.GRU(8, 2)

        def forward(self, x, lengths):
            packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
            packed, (_, cell) = self.lstm(packed)
            packed, last = self.gru(packed._replace(data=packed.data * 2))
            steps, counts = pad_packed_sequence(packed, batch_first=True, padding_value=-3)
            whole, _ = pad_packed_sequence(packed, total_length=x.shape[1])
            return {"cell": cell, "last": last, "steps": steps, "counts": counts, "whole": whole}

    net, batch = Layers(), pumice.Dim("batch", min=2, max=4)
    shapes = {"x": (batch, pumice.Dim("length", min=2, max=9), 3), "lengths": (batch,)}
    example = torch.randn(2, 5, 3), torch.tensor([5, 3])
    model = Variant("llvm").load(net, example_inputs=example, shapes=shapes)
    feeds = {"x": torch.randn(3, 7, 3), "lengths": torch.tensor([1, 6, 4])}
    assert_match(model.run(feeds), {k: y.numpy(force=True) for k, y in net(**feeds).items()})
    with pytest.raises(pumice.BadInputError, match="lengths from 1"):
        model.run(feeds | {"lengths": torch.tensor([2, 0, 4])})


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_an_lstm_with_a_projection_is_unrolled():
    lstm = nn.LSTM(3, 4, proj_size=2)
    check(lambda x: {"steps": lstm(x)[0]}, (torch.randn(2, 2, 3),))


def test_random_operators_have_their_distributions():
    count, weights = 4000, torch.tensor([0.0, 1, 0, 3, 4, 0])

    def function(weights):
        rows = weights.expand(count, -1)
        return {
            "replaced": weights.multinomial(count, replacement=True),
            "single": rows.multinomial(1),
            "distinct": rows.multinomial(3),
            "integers": torch.randint(-3, 2, [count]),
            "wide": torch.randint(2**40, [count]),
            "order": torch.randperm(count),
            "coins": torch.bernoulli(rows / 4),
            "normal": torch.normal(weights, rows[:, :1] + 2),
            "noise": torch.randn_like(rows) - torch.rand_like(rows),
        }

    model = Variant("llvm").load(Function(function), example_inputs=weights)
    got = {name: torch.from_numpy(y) for name, y in model.run({"x_0": weights}).items()}
    for name, expected in function(weights).items():
        assert (got[name].shape, got[name].dtype) == (expected.shape, expected.dtype), name

    def assert_near(actual, expected, spread):
        """Allows five standard errors."""
        assert (actual - expected).abs().max() < 5 * spread / count**0.5

    for drawn in got["replaced"], got["single"][:, 0], got["distinct"][:, 0]:
        assert set(drawn.tolist()) == {1, 3, 4}
        assert_near(drawn.bincount(minlength=6) / count, weights / 8, 0.5)
    assert (got["distinct"].sort().values == torch.tensor([1, 3, 4])).all()
    assert_near((got["integers"] + 3).bincount() / count, torch.full([5], 0.2), 0.4)
    assert_near((got["wide"][:, None] >> torch.arange(40) & 1).float().mean(0), 0.5, 0.5)
    assert got["order"].sort().values.tolist() == list(range(count))
    assert_near((got["order"].diff() > 0).float().mean(), 0.5, 0.5)
    assert_near(got["coins"].mean(0), weights / 4, 0.5)
    assert_near(got["normal"].mean(0), weights, 2)
    assert_near(got["normal"].T.cov(), 4 * torch.eye(6), 6)
    assert_near(got["noise"].mean(0), -0.5, 1.1)
    assert not torch.equal(got["noise"], torch.from_numpy(model.run({"x_0": weights})["noise"]))
