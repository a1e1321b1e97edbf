"""Reading a `.pt2` file unpickles and evaluates nothing."""

import collections
import json
import pickle
import re
import zipfile

import pytest
import torch
from torch import nn

import pumice
from matching import Variant, assert_match
from pumice._frontends.torch.archive import read_program
from torch_nets import arrays

# PyTorch warns of its own deprecated parts.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning")

PROGRAM = "models/model.json"
WEIGHTS = "data/weights/model_weights_config.json"
CONSTANTS = "data/constants/model_constants_config.json"


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)
        self.offset = torch.randn(3)

    def forward(self, x, *, scale):
        return {"y": self.linear(x) * scale + self.offset}


class Touch:
    """Creates a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A module, and the files in its archive."""
    net, path = Net(), tmp_path_factory.mktemp("saved") / "net.pt2"
    shapes = {"x": {0: torch.export.Dim("rows", max=4)}, "scale": None}
    examples = (torch.ones(2, 3),), {"scale": torch.ones(3)}
    torch.export.save(torch.export.export(net, *examples, dynamic_shapes=shapes), path)
    with zipfile.ZipFile(path) as archive:
        return net, {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def marker(tmp_path, monkeypatch):
    """The file that each planted piece of code would create."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "planted.py").write_text("open('marker', 'w').close()")
    yield tmp_path / "marker"
    assert not (tmp_path / "marker").exists()


def write(files):
    with zipfile.ZipFile("net.pt2", "w") as archive:
        for name, content in files.items():
            archive.writestr(f"net/{name}", content)
    return "net.pt2"


def replace(files, name, old, new):
    text, count = re.subn(old, lambda _: new, files[name].decode())
    assert count
    return files | {name: text.encode()}


CODE = "open('marker', 'w')"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (r'"expr_str": "[^"]*"', f'"expr_str": "{CODE}"', "more than arithmetic"),
        (r'"expr_str": "[^"]*"', f'"expr_str": "Add(\\"{CODE}\\")"', "more than arithmetic"),
        (r'"expr_str": "[^"]*"', '"expr_str": "Pow(9, Pow(9, 9))"', "more than arithmetic"),
        (r"torch\.ops\.aten\.linear\.default", "torch.os.system", "calls 'torch.os.system'"),
        (r"torch\.ops\.aten\.linear\.default", "torch.ops.aten.save.default", "aten.save"),
        (r"torch\.ops\.aten\.linear\.default", "torch.ops.aten.from_file.default", "from_file"),
        (r'"hint": \{"as_int": 2', f'"hint": {{"as_int": "{CODE}"', "no integer"),
        (r'"linear\.bias"', '"forward.__func__.bias"', "own attributes"),
        (r'"name": "x"', f'"name": "x={CODE}"', "no identifier"),
        (r'"forward_arg_names": \["x"', f'"forward_arg_names": ["x={CODE}"', "no identifier"),
        (r'\\+"scale\\+"', f"\\\\\\\"a'+str({CODE})+'\\\\\\\"", "no identifier"),
        (r'"linear\.bias"', f'"linear.b\\"+str({CODE})+\\""', "a quote"),
        (r'"guards_code": \[', f'"guards_code": ["{CODE}"', "no arithmetic on sizes"),
    ],
)
@pytest.mark.usefixtures("marker")
def test_code_in_the_program_is_refused(saved, old, new, message):
    with pytest.raises(pumice.UnsupportedError, match=re.escape(message)):
        pumice.compile(write(replace(saved[1], PROGRAM, old, new)))


@pytest.mark.parametrize("listing", [WEIGHTS, CONSTANTS])
def test_a_pickled_tensor_is_refused(saved, marker, listing):
    folder = listing.rpartition("/")[0]
    entry = next(iter(json.loads(saved[1][listing])["config"].values()))
    files = replace(saved[1], listing, '"use_pickle": false', '"use_pickle": true')
    payload = pickle.dumps(Touch(marker))
    for planted in [
        files | {f"{folder}/{entry['path_name']}": payload},
        saved[1] | {f"{folder}/model.pt": payload},
    ]:
        with pytest.raises(
            pumice.UnsupportedError, match=r"without running code from it: .*pickled"
        ):
            pumice.compile(write(planted))


def test_what_is_not_needed_is_not_read(saved, marker):
    net, files = saved
    program = json.loads(files[PROGRAM])
    signature = program["graph_module"]["module_call_graph"][0]["signature"]
    protocol, result = json.loads(signature["out_spec"])
    result["type"] = "collections.defaultdict"
    result["context"] = {
        "default_factory_module": "planted",
        "default_factory_name": "anything",
        "dict_context": ["y"],
    }
    signature["out_spec"] = json.dumps([protocol, result])
    changes = {
        PROGRAM: json.dumps(program),
        "data/sample_inputs/model.pt": pickle.dumps(Touch(marker)),
    }
    model = Variant("llvm").load(write(files | changes))
    x, scale = torch.randn(3, 3), torch.randn(3)
    assert_match(model.run({"x": x, "scale": scale}), arrays(net(x, scale=scale)))


@pytest.mark.usefixtures("marker")
def test_a_weight_beyond_its_file_is_refused(saved):
    files = replace(
        saved[1], WEIGHTS, r'"storage_offset": \{"as_int": 0', '"storage_offset": {"as_int": 1'
    )
    with pytest.raises(pumice.BadInputError, match="is no exported program"):
        pumice.compile(write(files))


def test_a_file_that_is_no_program(tmp_path):
    torch.save(nn.Tanh().state_dict(), tmp_path / "weights.pt2")
    with pytest.raises(pumice.BadInputError, match=r"weights\.pt2' is no exported program"):
        pumice.compile(tmp_path / "weights.pt2")


Pair = collections.namedtuple("Pair", ["low", "high"])
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="test_pytorch_files.Pair")


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:You are calling torch.compile", "ignore:No complete tensor")
def test_an_ordinary_file_has_all_that_was_saved(tmp_path):
    class Varied(nn.Module):
        def __init__(self):
            super().__init__()
            self.parts = nn.ModuleDict({"a-b": nn.Linear(4, 4), "c d": nn.Linear(4, 4)})
            self.parts["c d"].weight = self.parts["a-b"].weight
            self.register_buffer("halves", torch.randn(4, 6).bfloat16().t()[1:5], persistent=False)
            self.register_buffer("nothing", torch.zeros(0, 4))

        def forward(self, batch, mode):
            x = self.parts["c d"](self.parts["a-b"](batch["x"])) @ self.halves.float()
            with torch.no_grad():
                x = torch.cat([x, self.nothing]).clamp(max=torch.inf)
            x = torch.cond(x.sum() > 0, lambda x: x + 1, lambda x: x - 1, [x])
            top = nn.functional.pad(x, (0, 0, 0, x.shape[0] // 2 + len(mode)))
            return {"pair": Pair(x.min(1).values, top), "none": None}

    net, path = Varied(), tmp_path / "varied.pt2"
    shapes = {"x": {0: torch.export.Dim.AUTO}}, None
    program = torch.export.export(net, ({"x": torch.ones(4, 4)}, "it's"), dynamic_shapes=shapes)
    torch.export.save(program, path)
    torch.testing.assert_close(read_program(path).state_dict, dict(program.state_dict))
    model = Variant().load(path, shapes={"batch_x_0": 6})
    x = torch.randn(6, 4)
    low, high = net({"x": x}, "it's")["pair"]
    assert_match(model.run({"batch_x": x}), arrays({"pair_low": low, "pair_high": high}))
