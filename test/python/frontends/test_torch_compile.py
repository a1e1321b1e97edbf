"""`torch.compile(net, backend="pumice")`."""

from collections.abc import Iterator
from typing import Any

import pytest
import torch
from torch import Tensor, nn

import pumice
from matching import assert_match
from pumice._frontends.torch.dynamo import variants
from torch_nets import Gate, Net, arrays, sample

# PyTorch warns of its own deprecated parts.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning")


@pytest.fixture
def modules(monkeypatch: pytest.MonkeyPatch) -> Iterator[list[pumice.Module]]:
    """All that `torch.compile` has Pumice compile."""
    compiled = []
    torch.manual_seed(0)

    def record(*arguments: Any, **options: Any) -> pumice.Module:
        compiled.append(pumice.compile(*arguments, **options))
        return compiled[-1]

    monkeypatch.setattr(variants, "compile", record)
    yield compiled
    torch.compiler.reset()


def on_cpu(function, dynamic=None, **options):
    return torch.compile(
        function, backend="pumice", dynamic=dynamic, options={"target": "llvm", **options}
    )


def test_torch_compile(modules: list[pumice.Module]) -> None:
    net = Net().eval()
    compiled = torch.compile(net, backend="pumice", options={"precision": "fp32"})
    for inputs in [sample(2), sample(2)]:
        assert_match(arrays(compiled(**inputs)), arrays(net(**inputs)))
    assert [len(module.inputs) for module in modules] == [2]

    # From the second length on, Dynamo takes it as a symbol.
    for inputs in [sample(2, 7), sample(2, 3), sample(2, 8)]:
        assert_match(arrays(compiled(**inputs)), arrays(net(**inputs)))
    assert len(modules) == 2
    inputs = sample(2, 9)
    assert_match(arrays(compiled(**inputs)), arrays(net(**inputs)))


def test_torch_compile_follows_the_weights(modules: list[pumice.Module]) -> None:
    first, second, x = Gate(), Gate(), torch.randn(2, 6)
    compiled = {
        g: torch.compile(g, backend="pumice", options={"target": "llvm"}) for g in (first, second)
    }
    for gate in [first, second, first]:
        torch.testing.assert_close(compiled[gate](x), gate(x))
    assert len(modules) == 2
    first.load_state_dict(Gate().state_dict())
    with torch.inference_mode():
        torch.testing.assert_close(compiled[first](x), first(x))


@pytest.mark.usefixtures("modules")
def test_torch_compile_with_numbers_and_changed_inputs() -> None:
    def shift(x: Tensor, count: int, scale: float) -> tuple[Tensor, int]:
        x += count
        return x[:count] * scale, 2 * x.shape[0]

    compiled = torch.compile(shift, backend="pumice", dynamic=True, options={"device": "llvm"})
    for size, count, scale in [(5, 2, 0.5), (7, 2, 0.5), (7, 3, 1.5)]:
        actual, expected = torch.arange(float(size)), torch.arange(float(size))
        torch.testing.assert_close(compiled(actual, count, scale), shift(expected, count, scale))
        torch.testing.assert_close(actual, expected)


def test_torch_compile_fixes_a_size_that_cannot_vary(modules: list[pumice.Module]) -> None:
    def autocorrelation(x: Tensor) -> Tensor:
        return nn.functional.conv1d(x[None, None], x[None, None], padding=2)

    compiled = torch.compile(
        autocorrelation, backend="pumice", dynamic=True, options={"target": "llvm"}
    )
    for x in [torch.randn(10), torch.randn(13), torch.randn(10)]:
        torch.testing.assert_close(compiled(x), autocorrelation(x))
    assert len(modules) == 2


def test_torch_compile_quantizes(modules: list[pumice.Module]) -> None:
    net, x = nn.Linear(128, 128).eval(), torch.randn(2, 128)
    error = (on_cpu(net, quantize="int8")(x) - net(x)).norm() / net(x).norm()
    assert len(modules) == 1
    assert 1e-4 < error < 1e-2


def count_warnings(caught: pytest.WarningsRecorder) -> int:
    return sum("Pumice leaves" in str(warning.message) for warning in caught)


def test_an_operator_that_pumice_lacks_is_left_to_pytorch(modules: list[pumice.Module]) -> None:
    layer = nn.Linear(3, 3)

    def function(x: Tensor) -> tuple[Tensor, ...]:
        values, vectors = torch.linalg.eigh(x.add_(1).T @ x)
        return layer(values), (vectors * vectors).T, x[1:]

    compiled = on_cpu(function)
    actual = [torch.randn(rows, 3) for rows in (4, 5, 6)]
    expected = [x.clone() for x in actual]
    with pytest.warns(UserWarning, match="leaves a part of a graph to PyTorch.*eigh") as caught:
        results = [compiled(x) for x in actual]
    torch.testing.assert_close(results, [function(x) for x in expected], rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(actual, expected)
    assert results[2][2].data_ptr() == actual[2][1:].data_ptr()
    assert count_warnings(caught) == 1
    # There is a module on each side of eigh, for the first size and for an open one.
    assert len(modules) == 4


def test_a_graph_that_pumice_cannot_run_is_left_to_pytorch(modules: list[pumice.Module]) -> None:
    def function(x: Tensor) -> Tensor:
        y = x.double().cumsum(0).float()
        torch._dynamo.graph_break()
        return y.tanh()

    compiled, x = on_cpu(function), torch.eye(3)
    with pytest.warns(UserWarning, match="(?s)leaves a graph to PyTorch.*float64") as caught:
        torch.testing.assert_close([compiled(x), compiled(-x)], [function(x), function(-x)])
    assert count_warnings(caught) == 1
    assert len(modules) == 1


@pytest.mark.usefixtures("modules")
def test_torch_compile_refuses_an_unknown_option() -> None:
    with pytest.raises(Exception, match="unknown option 'colour'"):
        torch.compile(nn.Tanh(), backend="pumice", options={"colour": 1})(torch.ones(1))


def test_a_write_that_leaves_no_mark_is_seen(modules):
    net, x = nn.Linear(4, 4), torch.randn(2, 4)
    compiled, array = on_cpu(net), net.weight.detach().numpy()
    torch.testing.assert_close(compiled(x), net(x))
    array[[0, 1]] = array[[1, 0]]
    for _ in range(2):
        torch.testing.assert_close(compiled(x), net(x))
    assert len(modules) == 2


@pytest.mark.full
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_every_way_to_change_a_weight_is_seen(modules, mode):
    with mode():
        net, x = Gate(), torch.randn(2, 6)
        net.offset = torch.randn(12)[::2]
        compiled = on_cpu(net)
        changes = [
            lambda: None,
            lambda: net.linear.weight.data.mul_(2),
            lambda: setattr(net.linear.bias, "data", torch.randn(6)),
            lambda: net.load_state_dict(Gate().state_dict()),
            lambda: net.offset.data[5].fill_(torch.nan),
        ]
        for change in changes:
            change()
            for _ in range(2):
                torch.testing.assert_close(compiled(x), net(x), equal_nan=True)
    assert len(modules) <= len(changes)


def test_freezing_skips_the_check(modules):
    net, x = nn.Linear(4, 4), torch.randn(2, 4)
    compiled, expected = on_cpu(net, freezing=True), net(x)
    compiled(x)
    net.weight.data += 1
    torch.testing.assert_close(compiled(x), expected)
    assert len(modules) == 1


@pytest.mark.parametrize("freezing", [True, pytest.param(False, marks=pytest.mark.full)])
def test_a_buffer_that_the_graph_writes_is_an_input(modules, freezing):
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))

        def forward(self, x):
            return self.total.add_(x) * 2

    net, x = Total(), torch.randn(3)
    compiled = on_cpu(net, freezing=freezing)
    for count in range(1, 4):
        torch.testing.assert_close(compiled(x), 2 * count * x)
    torch.testing.assert_close(net.total, 3 * x)
    assert len(modules) == 1


@pytest.mark.usefixtures("modules")
@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.full)])
def test_results_alias_what_they_do_in_eager_mode(dynamic):
    def views(x, z):
        y = (x + 1).t()
        z.mul_(2)
        return (
            x[1:, 1],
            y,
            y[1:],
            z[1],
            x.type_as(y),
            torch.einsum("ij->ji", x),
            y[:1].expand(2, -1),
        )

    def observe(function, offset):
        x, z = torch.arange(20.0)[offset : offset + 12].view(3, 4), torch.ones(2, 2)
        results = function(x, z)
        for number, result in enumerate(results[:-1]):
            result.add_(10**number)
        return x, z, results, [result.stride() for result in results]

    compiled = on_cpu(views, dynamic)
    for offset in [0, 3]:
        torch.testing.assert_close(observe(compiled, offset), observe(views, offset))


@pytest.mark.usefixtures("modules")
@pytest.mark.parametrize("starts", [[None, 1], pytest.param([0, 2, None], marks=pytest.mark.full)])
def test_arguments_may_overlap_in_any_call(starts):
    def step(whole, part):
        whole.add_(1)
        return part * 2

    def observe(function, start):
        whole = torch.arange(4.0)
        part = torch.zeros(2) if start is None else whole[start : start + 2]
        return function(whole, part), whole

    compiled = on_cpu(step)
    for start in starts:
        torch.testing.assert_close(observe(compiled, start), observe(step, start))


@pytest.mark.usefixtures("modules")
def test_a_result_of_as_strided_keeps_its_strides():
    def windows(x):
        y = x * 2
        return y, y.as_strided((2, 2), (5, 1), 1)

    x = torch.arange(24.0).view(4, 6)
    torch.testing.assert_close(on_cpu(windows)(x), windows(x), check_stride=True)


@pytest.mark.full
@pytest.mark.usefixtures("modules")
def test_a_graph_with_constants_and_a_condition():
    def choose(x):
        y = torch.cat([torch.tensor([]), x]) + torch.tensor([1.0, 2.0])
        return torch.cond(y.sum() > 0, torch.sin, torch.exp, [y])

    compiled = on_cpu(choose)
    for x in [torch.ones(2), -4 * torch.ones(2)]:
        torch.testing.assert_close(compiled(x), choose(x))


@pytest.mark.usefixtures("modules")
def test_an_overlap_that_pytorch_cannot_see_is_refused():
    array = torch.zeros(4).numpy()
    with pytest.raises(pumice.UnsupportedError, match="no views of one tensor"):
        on_cpu(lambda a, b: a.add_(1)[1:] + b)(torch.from_numpy(array), torch.from_numpy(array[1:]))


@pytest.mark.full
@pytest.mark.usefixtures("modules")
def test_what_a_conversion_assumed_holds_in_every_call():
    def pool(x):
        return (
            nn.functional.adaptive_avg_pool2d(x, 2)
            * torch.linspace(0, 1, x.shape[2]).square().sum()
        )

    compiled = on_cpu(pool, dynamic=True)
    for side in [4, 6, 8]:
        x = torch.randn(1, 2, side, side)
        torch.testing.assert_close(compiled(x), pool(x))


def test_random_numbers_are_left_to_pytorch(modules: list[pumice.Module]) -> None:
    def function(x: Tensor) -> Tensor:
        return (x + torch.randn_like(x)) * torch.rand(3)

    torch.manual_seed(1)
    with pytest.warns(UserWarning, match="leaves a part of a graph to PyTorch.*random numbers"):
        actual = on_cpu(function)(torch.ones(3))
    torch.manual_seed(1)
    torch.testing.assert_close(actual, function(torch.ones(3)))
    assert len(modules) == 2
