"""PyTorch's three ways in: a module, an exported program, and `torch.compile`."""

import copy
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import torch
from torch import Tensor, nn

import pumice
from matching import Variant, assert_match
from pumice._torch import backend

# PyTorch warns of its own deprecated parts.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning")


class Gate(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(6, 6)
        self.register_buffer("offset", torch.randn(6))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.linear(x).sigmoid() + self.offset


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.GELU(), nn.Dropout())
        self.stem[1].running_mean.normal_()
        self.words = nn.Embedding(11, 6)
        self.gate = Gate()

    def forward(self, image: Tensor, ids: Tensor, scale: float = 1.0) -> dict[str, Tensor]:
        pixels = self.stem(image).flatten(2)
        scores = (self.gate(self.words(ids)) @ pixels * scale).softmax(-1)
        return {"scores": scores, "mean": pixels.mean(-1) / ids.shape[1]}


def sample(batch: int = 1, length: int = 5) -> dict[str, Tensor]:
    return {"image": torch.randn(batch, 3, 7, 5), "ids": torch.randint(11, (batch, length))}


def arrays(tensors: dict[str, Tensor]) -> dict[str, Any]:
    return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}


@pytest.fixture
def net() -> Net:
    torch.manual_seed(0)
    return Net().eval()


@pytest.fixture
def modules(monkeypatch: pytest.MonkeyPatch) -> Iterator[list[pumice.Module]]:
    """All that `torch.compile` has Pumice compile."""
    compiled = []

    def record(*arguments: Any, **options: Any) -> pumice.Module:
        compiled.append(pumice.compile(*arguments, **options))
        return compiled[-1]

    monkeypatch.setattr(backend, "compile", record)
    yield compiled
    torch.compiler.reset()


def test_importing_pumice_imports_no_pytorch() -> None:
    script = "import sys, pumice.onnx_backend; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_module(
    net: Net, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capfd: pytest.CaptureFixture[str]
) -> None:
    monkeypatch.chdir(tmp_path)
    net.stem.train()
    state = copy.deepcopy(net.state_dict())
    model = Variant().load(net, example_inputs=(*sample().values(), 0.5))

    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
    assert (net.training, net.stem[1].training) == (False, True)
    torch.testing.assert_close(net.state_dict(), state, rtol=0, atol=0)

    inputs = sample()
    assert_match(model.run(arrays(inputs)), arrays(net.eval()(**inputs, scale=0.5)))
    paths = {node.partition("/")[0] for row in model.profile().rows for node in row.nodes}
    assert paths >= {"stem.0", "words", "gate.linear", "gate"}


def test_a_module_with_dims(net: Net) -> None:
    batch, length = pumice.Dim("batch", max=4), pumice.Dim("length", max=9)
    shapes = {"image": (batch, 3, 7, 5), "ids": (batch, length)}
    variant = Variant("native", "fp16")
    model = variant.load(net, example_inputs=sample(), shapes=shapes, keep_fp32=["gate"])
    for inputs in [sample(4, 9), sample(1, 1), sample(3, 2)]:
        assert_match(model.run(arrays(inputs)), arrays(net(**inputs)), "fp16")
    with pytest.raises(pumice.BadInputError, match="length"):
        model.run(arrays(sample(1, 10)))


@pytest.mark.full
def test_a_strided_convolution_takes_any_image_size() -> None:
    net = nn.Sequential(nn.Conv2d(3, 4, 3, stride=2, padding=1), nn.MaxPool2d(2))
    shapes = {"input": (1, 3, pumice.Dim("h", min=4, max=40), pumice.Dim("w", min=4, max=40))}
    model = Variant().load(net, example_inputs=torch.ones(1, 3, 32, 32), shapes=shapes)
    image = torch.randn(1, 3, 13, 38)
    assert_match(model.run({"input": image}), arrays({"output": net(image)}))


def test_a_branch_on_an_open_size_is_refused() -> None:
    class Halve(nn.Module):
        def forward(self, x: Tensor) -> Tensor:
            # PyTorch cannot prove its own conditions on these strides either.
            y = nn.functional.conv1d(x, torch.ones(1, 1, 1), stride=2)
            return y if x.shape[0] % 2 == 0 else -y

    options = {"example_inputs": torch.ones(2, 1, 6)}
    rows, length = pumice.Dim("rows", max=4), pumice.Dim("length", max=9)
    with pytest.raises(pumice.UnsupportedError, match=r"test_pytorch\.py:\d+: return y if x"):
        pumice.compile(Halve(), shapes={"x": (rows, 1, length)}, **options)
    model = Variant("llvm").load(Halve(), shapes={"x": (3, 1, length)}, **options)
    x = torch.randn(3, 1, 5)
    assert_match(model.run({"x": x}), arrays({"output": Halve()(x)}))


def test_operators_that_the_exporter_gets_wrong() -> None:
    class Recurrent(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.lstm = nn.LSTM(4, 5, batch_first=True)
            self.gru = nn.GRU(5, 3, num_layers=2, bias=False, bidirectional=True)

        def forward(self, x: Tensor) -> dict[str, Tensor]:
            steps, (hidden, cell) = self.lstm(x)
            y, last = self.gru(steps)
            return {"y": y.squeeze(1), "last": last[:1].unbind()[0], "h": hidden[-1], "c": cell}

    net, x = Recurrent(), torch.randn(2, 3, 4)
    assert_match(Variant("llvm").load(net, example_inputs=x).run({"x": x}), arrays(net(x)))


@pytest.mark.full
def test_a_module_over_2_gb() -> None:
    class Tables(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.tables = nn.ParameterList(torch.zeros(110_000, 1000) for _ in range(5))

        def forward(self, rows: Tensor) -> Tensor:
            return torch.cat([nn.functional.embedding(rows, table) for table in self.tables])

    net, rows = Tables(), torch.tensor([109_999])
    for table in net.tables:
        table.data[-1].normal_()
    outputs = Variant("llvm").load(net, example_inputs=rows).run({"rows": rows})
    assert_match(outputs, arrays({"output": net(rows)}))


def test_an_exported_program_and_its_file(net: Net, tmp_path: Path) -> None:
    batch = torch.export.Dim("batch", max=4)
    shapes = {"image": {0: batch}, "ids": {0: batch}}
    program = torch.export.export(net, (), sample(2), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "net.pt2")
    for source in [program, tmp_path / "net.pt2"]:
        model = Variant().load(source)
        for inputs in [sample(1), sample(4)]:
            assert_match(model.run(arrays(inputs)), arrays(net(**inputs)))


def test_a_file_that_is_no_program(tmp_path: Path) -> None:
    torch.save(nn.Tanh().state_dict(), tmp_path / "weights.pt2")
    with pytest.raises(pumice.BadInputError, match=r"weights\.pt2' is no exported program"):
        pumice.compile(tmp_path / "weights.pt2")


def test_a_programs_dimensions_are_bounded() -> None:
    def export(**bounds: int) -> torch.export.ExportedProgram:
        shapes = [{0: torch.export.Dim("rows", **bounds)}]
        return torch.export.export(nn.Tanh(), (torch.ones(4, 3),), dynamic_shapes=shapes)

    with pytest.raises(pumice.BadInputError, match=r"'input' .* no upper bound\n.*'input_0'"):
        pumice.compile(export())
    assert pumice.compile(export(), shapes={"input_0": 7}).outputs["output"].shape == (7, 3)
    with pytest.raises(pumice.BadInputError, match="from 3 to 5, and cannot be 6"):
        pumice.compile(export(min=3, max=5), shapes={"input": (6, 3)})


def test_outputs_are_named_by_their_place() -> None:
    class Nested(nn.Module):
        def forward(self, x: Tensor) -> Any:
            return {"x": x, "none": None, "parts": (x + 1, x + 2)}

    outputs = Variant("llvm").load(Nested(), example_inputs=torch.ones(1)).run({"x": torch.ones(1)})
    values = {name: array.item() for name, array in outputs.items()}
    assert values == {"x_output": 1, "parts_0": 2, "parts_1": 3}


class Counter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.calls.add_(1)


class Branch(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x if x.sum() > 0 else -x


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (nn.Tanh(), {"example_inputs": None}, "needs inputs to be traced with"),
        (nn.Tanh(), {"example_inputs": {"y": torch.ones(2)}}, "do not fit the module"),
        (nn.Tanh(), {"shapes": {"y": (2,)}}, "no input 'y'\n  give whole shapes for some of 'inp"),
        (nn.Tanh(), {"shapes": {"input": (2, 2)}}, "is [2], and cannot be [2, 2]"),
        (Counter(), {}, "changes its buffers as it runs: 'calls'"),
        (Branch(), {}, "PyTorch cannot export the module"),
        ("model.onnx", {}, "only for a torch.nn.Module"),
        ("missing.pt2", {"example_inputs": None}, "'missing.pt2': No such file"),
    ],
)
def test_a_mistake_is_explained(model: Any, options: dict[str, Any], message: str) -> None:
    with pytest.raises(pumice.Error, match=re.escape(message)):
        pumice.compile(model, **{"example_inputs": (torch.ones(2),), **options})


def test_torch_compile(net: Net, modules: list[pumice.Module]) -> None:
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
    def spectrum(x: Tensor) -> Tensor:
        return torch.fft.rfft(x).abs()

    compiled = torch.compile(spectrum, backend="pumice", dynamic=True, options={"target": "llvm"})
    for x in [torch.randn(2, 10), torch.randn(2, 13), torch.randn(2, 10)]:
        torch.testing.assert_close(compiled(x), spectrum(x))
    assert len(modules) == 2


@pytest.mark.usefixtures("modules")
def test_torch_compile_refuses_an_unknown_option() -> None:
    with pytest.raises(Exception, match="unknown option 'colour'"):
        torch.compile(nn.Tanh(), backend="pumice", options={"colour": 1})(torch.ones(1))
