"""Every way to run a model, where its sizes vary."""

import numpy as np
import onnx
import pytest

import pumice

N = pumice.Dim("n", max=50)

# One output's shape follows from the input's, and the other's from an element.
TEXT = """
<ir_version: 10, opset_import: ["" : 21]>
g (float[n, 3] x, int64[1] end) => (float[?, 3] twice, float[?, 3] head) <int64[1] zero = {0}> {
    twice = Concat<axis=0>(x, x)
    head = Slice(x, zero, end)
}
"""


@pytest.fixture(scope="module")
def module():
    return pumice.compile(onnx.parser.parse_model(TEXT), shapes={"n": N})


@pytest.fixture(scope="module")
def model(device, module):
    return device.load(module)


def feeds_of(rows, end):
    return {"x": np.arange(rows * 3, dtype=np.float32).reshape(rows, 3), "end": np.array([end])}


def test_a_module_describes_its_sizes(module):
    assert str(module.inputs["x"]) == "float32[n=1..50, 3]"
    twice, head = (port.shape[0] for port in module.outputs.values())
    assert (twice.min, twice.max, eval(twice.name, {"n": 7})) == (2, 100, 14)
    assert head == pumice.Dim("head.shape[0]", min=0, max=50)


@pytest.mark.parametrize(("rows", "end"), [(7, 2), (50, 50), (1, 0)])
def test_results_have_their_actual_shapes(model, rows, end):
    feeds = feeds_of(rows, end)
    submission = model.submit(feeds)
    for results in (model.run(feeds), submission.wait(), submission.wait()):
        np.testing.assert_array_equal(results["twice"], np.tile(feeds["x"], (2, 1)), strict=True)
        np.testing.assert_array_equal(results["head"], feeds["x"][:end], strict=True)


def test_a_tensor_for_an_output_needs_the_actual_shape(device, model):
    feeds = feeds_of(7, 2)
    x, head = feeds["x"], device.empty((2, 3), np.float32)
    feeds["x"] = device.tensor(x)
    assert model.run(feeds, {"head": head})["head"] is head
    np.testing.assert_array_equal(head.numpy(), x[:2])
    with pytest.raises(pumice.BadInputError, match=r"'twice' is float32\[14, 3\]"):
        model.run(feeds, {"twice": head})
    with pytest.raises(pumice.BadInputError, match=r"'head' is float32\[5, 3\]"):
        model.run(feeds_of(7, 5), {"head": head})


def test_measurements_use_the_feeds_sizes_or_else_the_largest(model):
    brief = {"warm_up_s": 0, "duration_s": 0}
    for feeds, rows in [(feeds_of(7, 2), 14), (None, 100)]:
        assert len(model.benchmark(feeds, **brief).samples) == 5
        written = [each.shape for row in model.profile(feeds, **brief).rows for each in row.outputs]
        assert (rows, 3) in written
    with pytest.raises(pumice.BadInputError, match="cool-down"):
        model.benchmark(cool_down_s=-1)
