"""The node tests of the installed `onnx` package, through `pumice.onnx_backend` on Vulkan."""

import tomllib
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from numpy.typing import NDArray
from onnx import TensorProto
from onnx.backend.test.case.test_case import TestCase as Case
from onnx.backend.test.loader import load_model_tests
from packaging.specifiers import SpecifierSet
from packaging.version import Version

import oracle
import pumice
from pumice import onnx_backend
from pumice._frontends.onnx.graphs import all_nodes

MIN_PASS_RATE = 0.99

TYPES = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BOOL} | {
    getattr(TensorProto, f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)
}
RANDOM_OPS = ("Bernoulli", "Multinomial", "Random")

LISTED = tomllib.loads(Path(__file__).with_name("onnx_nodes.toml").read_text())
ONNX = Version(onnx.__version__)


def listed(kind: str) -> dict[str, dict[str, Any]]:
    """By test, the entries that hold for the installed release of onnx."""
    entries = (entry for entry in LISTED[kind] if ONNX in SpecifierSet(entry.get("onnx", ""), True))
    return {name: entry for entry in entries for name in entry["tests"]}


REFUSED, EXCUSED, CONTRADICTED, CORRECTED = map(
    listed, ["refused", "excused", "contradicted", "corrected"]
)
NARROWED = listed("narrowed")
MISSED = REFUSED | EXCUSED | CONTRADICTED | CORRECTED


def load_model(case: Case) -> onnx.ModelProto:
    """Older releases of onnx ship their cases as files, and newer ones make them in memory."""
    if case.model is not None:
        return case.model
    return onnx.load_model_from_string(Path(case.model_dir, "model.onnx").read_bytes())


def is_in_scope(case: Case) -> bool:
    graph = load_model(case).graph
    return all(
        value.type.tensor_type.elem_type in TYPES for value in [*graph.input, *graph.output]
    ) and not any(map(is_out_of_scope, all_nodes(graph.node)))


def is_out_of_scope(node: onnx.NodeProto) -> bool:
    """Operators on strings need no mention: their tests have strings as inputs or outputs."""
    is_training = (node.op_type == "Dropout" and len(node.input) == 3) or any(
        attribute.name == "training_mode" and attribute.i for attribute in node.attribute
    )
    is_random = node.op_type.startswith(RANDOM_OPS)
    is_sequence = "Sequence" in node.op_type and node.op_type != "ReverseSequence"
    return is_training or is_random or is_sequence or node.domain not in ("", "ai.onnx")


# Newer releases compute their cases as they load them, and some of those overflow on purpose.
with warnings.catch_warnings(action="ignore"):
    CASES = {
        case.name.removeprefix("test_"): case
        for case in sorted(load_model_tests(kind="node"), key=lambda case: case.name)
        if is_in_scope(case)
    }


def load_data(case: Case) -> list[list[NDArray[Any]]]:
    """The inputs, and the expected outputs."""
    if case.data_sets is not None:
        (tensors,) = case.data_sets
    else:
        (folder,) = Path(case.model_dir).glob("test_data_set_*")
        graph = load_model(case).graph
        tensors = [
            [onnx.load_tensor(folder / f"{kind}_{index}.pb") for index in range(len(ports))]
            for kind, ports in [("input", graph.input), ("output", graph.output)]
        ]
    return [
        [
            onnx.numpy_helper.to_array(t) if isinstance(t, TensorProto) else np.asarray(t)
            for t in side
        ]
        for side in tensors
    ]


def run(case: Case, **options: Any) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """Each result with its expected value."""
    inputs, expected = load_data(case)
    actual = onnx_backend.run_model(load_model(case), inputs, **options)
    return list(zip(actual, expected, strict=True))


def assert_close(pairs: list[tuple[NDArray[Any], NDArray[Any]]], rtol: float, atol: float) -> None:
    for actual, expected in pairs:
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol, atol, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("name", [name for name in CASES if name not in MISSED | NARROWED])
def test_passes(name: str) -> None:
    assert_close(run(CASES[name]), CASES[name].rtol, CASES[name].atol)


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused(name: str) -> None:
    with pytest.raises(pumice.UnsupportedError, match=REFUSED[name]["message"]):
        run(CASES[name])


def test_float64_inside_passes_with_the_option_that_the_refusal_names() -> None:
    for case in map(CASES.__getitem__, NARROWED):
        with pytest.raises(pumice.UnsupportedError, match=r"(?s)float64.*precision"):
            run(case)
        assert_close(run(case, precision="fp32"), case.rtol, case.atol)


@pytest.mark.parametrize("name", EXCUSED)
def test_is_missed_only_by_rounding(name: str) -> None:
    case, pairs = CASES[name], run(CASES[name])
    assert_close(pairs, case.rtol, EXCUSED[name]["atol"])
    with pytest.raises(AssertionError):
        assert_close(pairs, case.rtol, case.atol)


def onnx_runtime_output(case: Case, _listed: np.ndarray) -> np.ndarray:
    model = load_model(case)
    names = [value.name for value in model.graph.input]
    [output] = oracle.reference(model, dict(zip(names, load_data(case)[0], strict=True))).values()
    return output


def capped_before_the_bias(case: Case, listed: np.ndarray) -> np.ndarray:
    """Stage 2 is now the capped scores plus the bias. The test has the cap of their sum."""
    cap = onnx.helper.get_node_attr_value(load_model(case).graph.node[0], "softcap")
    bias = load_data(case)[0][3]
    scores = np.arctanh(listed / cap) * cap - bias
    return np.tanh(scores / cap) * cap + bias


@pytest.mark.parametrize("name", CONTRADICTED | CORRECTED)
def test_is_right_where_the_test_is_wrong(name: str) -> None:
    case = CASES[name]
    actual, listed = run(case)[-1]
    reference = onnx_runtime_output if name in CONTRADICTED else capped_before_the_bias
    assert_close([(actual, reference(case, listed))], case.rtol, case.atol)
    with pytest.raises(AssertionError):
        assert_close([(actual, listed)], case.rtol, case.atol)


def test_pass_rate() -> None:
    """The lists give the rate. Wrong tests do not count, and those in NARROWED pass."""
    assert len(CASES) > 1300
    counted = CASES.keys() - CONTRADICTED.keys() - CORRECTED.keys()
    assert len(counted - MISSED.keys()) / len(counted) >= MIN_PASS_RATE
