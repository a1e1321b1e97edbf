"""Compiling a module or an exported program."""

import copy
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
import torch
from torch import Tensor, nn

import pumice
from matching import Variant, assert_match
from torch_nets import Net, arrays, sample

# PyTorch warns of its own deprecated parts.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning")


@pytest.fixture
def net() -> Net:
    torch.manual_seed(0)
    return Net().eval()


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


@pytest.mark.full
def test_python_sees_the_shapes_of_an_lstms_final_states() -> None:
    class Last(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.lstm = nn.LSTM(4, 5, bidirectional=True)

        def forward(self, x: Tensor) -> Tensor:
            _, (hidden, _) = self.lstm(x)
            return hidden.permute(1, 0, 2).flatten(1) * hidden.shape[1] + hidden.dim()

    net, x = Last(), torch.randn(2, 3, 4)
    outputs = Variant("llvm").load(net, example_inputs=x).run({"x": x})
    assert_match(outputs, arrays({"output": net(x)}))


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


def test_tensors_among_the_keyword_arguments_may_have_open_sizes() -> None:
    class Loose(nn.Module):
        def forward(self, x: Tensor, unused: Tensor | None = None, **rest: Any) -> Tensor:
            return x - rest["mask"] * rest["gain"]

    net, shape = Loose(), (pumice.Dim("n", max=9),)
    examples = {"mask": torch.ones(3), "x": torch.ones(3), "gain": 2}
    model = Variant("llvm").load(net, example_inputs=examples, shapes={"x": shape, "mask": shape})
    outputs = model.run({"x": torch.tensor([1.0, 2]), "mask": torch.tensor([3.0, 5])})
    assert outputs["output"].tolist() == [-5, -8]
    assert "forward" not in vars(net)


def test_a_buffer_that_gets_its_own_value_back_is_a_weight() -> None:
    class Moves(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.register_buffer("table", torch.tensor([2.0, 3.0]))

        def forward(self, x: Tensor) -> Tensor:
            self.table = self.table.to(x.device, x.dtype)
            return x * self.table

    outputs = Variant("llvm").load(Moves(), example_inputs=torch.ones(2)).run({"x": torch.ones(2)})
    assert {name: array.tolist() for name, array in outputs.items()} == {"output": [2, 3]}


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


def test_verify_gives_eager_the_fixed_inputs() -> None:
    class Two(nn.Module):
        def forward(self, x: Tensor, gain: Tensor) -> dict[str, Tensor]:
            return {"scaled": x * gain, "other": -x}

    options = {"values": {"gain": 3}, "outputs": ["scaled"], "repeats": 1}
    result = pumice.verify(Two(), example_inputs=(torch.ones(4), torch.ones(())), **options)
    assert result._distances["PyTorch"] == {"scaled": 0}


def test_verify_pairs_results_among_constants() -> None:
    class Mixed(nn.Module):
        def forward(self, x: Tensor) -> tuple:
            return 3, x + 1, "text", x.shape[1], None, x.shape[0]

    shapes = {"x": [pumice.Dim("rows", max=9), 4]}
    result = pumice.verify(Mixed(), example_inputs=torch.ones(3, 4), shapes=shapes, repeats=1)
    assert result._distances["PyTorch"] == {"output_1": 0, "output_5": 0}


def test_verify_reports_the_distance_from_eager() -> None:
    class Differs(nn.Module):
        def forward(self, x: Tensor) -> dict[str, Tensor]:
            return {"same": x * 2, "other": x * (1 if type(x) is Tensor else 1.25)}

    result = pumice.verify(Differs(), example_inputs=torch.ones(3, 4), repeats=1)
    assert result._distances["PyTorch"] == pytest.approx({"same": 0, "other": 0.25})
    assert "output 'other' differs from PyTorch by 25%" in str(result)
