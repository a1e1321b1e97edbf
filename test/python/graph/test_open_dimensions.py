"""Open dimensions that broadcast, that are multiples of a number, or that do not fit."""

import itertools
from pathlib import Path

import numpy as np
import onnx
import pytest

import oracle
import pumice
from graphs import parse
from matching import COVERING, Variant, assert_match
from pumice import Dim
from pumice._cli.parsing import parse_shapes

CPU = Variant("llvm")


def feeds_for(model: onnx.ModelProto, **sizes: int) -> oracle.Arrays:
    random = np.random.default_rng(0)
    return {
        port.name: random.normal(
            size=[sizes.get(d.dim_param, d.dim_value) for d in port.type.tensor_type.shape.dim]
        ).astype(np.float32)
        for port in model.graph.input
    }


BROADCASTS = {
    "rows": "(float[n,6] a, float[m,6] b) => (float[?,6] y) { y = Add(a, b) }",
    "columns": "(float[3,n] a, float[3,m] b) => (float[3,?] y) { r = Relu(a)  y = Sub(r, b) }",
    "three": """(float[n,2] a, float[m,1] b, float[5,2] c) => (float[5,2] y) {
        t = Less(a, b)  y = Where(t, a, c) }""",
    "batch": "(float[n,3,4] a, float[m,4,2] b) => (float[?,3,2] y) { y = MatMul(a, b) }",
    "expand": "(float[n,2] a, float[m,2] b) => (float[?,2] y) { s = Shape(b)  y = Expand(a, s) }",
    "einsum": """(float[n,3] a, float[m,3] b) => (float[?] y) {
        y = Einsum<equation="...j,...j->...">(a, b) }""",
    "after": """(float[n,4] a, float[m,4] b) => (float[4,4] y) {
        s = Mul(a, b)  again = Add(s, a)  t = Transpose(again)  y = MatMul(t, s) }""",
}


@pytest.mark.parametrize("variant", [CPU, COVERING[3]], ids=str)
@pytest.mark.parametrize("name", BROADCASTS)
def test_a_dimension_broadcasts_when_it_is_one(name: str, variant: Variant) -> None:
    source = parse("main" + BROADCASTS[name])
    least = 0 if name == "rows" else 1
    shapes = {"n": Dim("n", min=least, max=7), "m": Dim("m", min=least, max=9)}
    model, expect = variant.load(source, shapes=shapes), oracle.prepare(source)
    for n, m in [(5, 5), (5, 1), (1, 5), (1, 1), *[(0, 1), (1, 0), (1, 9)] * (least == 0)]:
        feeds = feeds_for(source, n=n, m=m)
        assert_match(model.run(feeds), expect(feeds))
    with pytest.raises(pumice.BadInputError, match="do not broadcast"):
        model.run(feeds_for(source, n=5, m=2))


def test_a_slice_that_may_be_empty_broadcasts() -> None:
    source = parse("""main(float[n,3] x) => (float[?,3] y) <int64[1] a = {0}, int64[1] b = {1}> {
        first = Slice(x, a, b)  y = Sub(x, first) }""")
    model = CPU.load(source, shapes={"n": Dim("n", min=0, max=6)})
    for feeds in (feeds_for(source, n=n) for n in (4, 0, 1)):
        assert_match(model.run(feeds), oracle.reference(source, feeds))


def imported(source: onnx.ModelProto, folder: Path, **shapes: Dim) -> str:
    CPU.compile(source, shapes=shapes, _dump_ir=folder)
    return next(folder.glob("*-import-onnx.mlir")).read_text()


@pytest.mark.parametrize(
    ("rest", "least", "stretches"),
    [
        ("y = Relu(s)", 1, True),
        ("y = Relu(s)", 2, False),
        # Only a later node shows that n and m are equal.
        ("y = Concat<axis=1>(s, a, b)", 1, False),
    ],
)
def test_dimensions_that_cannot_differ_are_read_plainly(
    rest: str, least: int, stretches: bool, tmp_path: Path
) -> None:
    source = parse(f"main(float[n,4] a, float[m,4] b) => (float[?,?] y) {{ s = Add(a, b) {rest} }}")
    shapes = {name: Dim(name, min=least, max=8) for name in "nm"}
    assert ("d0 * s" in imported(source, tmp_path, **shapes)) == stretches
    feeds = feeds_for(source, n=3, m=3)
    assert_match(CPU.load(source, shapes=shapes).run(feeds), oracle.reference(source, feeds))


U_NET = parse("""main(float[1,2,h,w] x) => (float[1,4,?,?] y) <float[4] twice = {1, 1, 2, 2}> {
    half = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
    quarter = MaxPool<kernel_shape=[2,2], strides=[2,2]>(half)
    up = Resize(quarter, "", twice)
    [inner] both = Concat<axis=1>(half, up)
    y = Resize(both, "", twice) }""")
H, W = (Dim(name, max=66, multiple_of=4) for name in "hw")


def test_the_simplifier_knows_the_multiple(tmp_path: Path) -> None:
    assert "graph.check" not in imported(U_NET, tmp_path, h=H, w=W)
    pumice.compile(U_NET, shapes={"h": H, "w": W}).save(tmp_path / "net.pumice")
    module = pumice.load(tmp_path / "net.pumice")
    assert (H.min, H.max) == (4, 64)
    assert module.inputs["x"].shape == (1, 2, H, W)
    assert module.outputs["y"].shape == (1, 4, H, W)


def test_each_run_checks_the_multiple(device: pumice.Device) -> None:
    model = device.load(pumice.compile(U_NET, shapes={"h": H, "w": W}))
    for h, w in itertools.permutations([4, 20, 64], 2):
        feeds = feeds_for(U_NET, h=h, w=w)
        assert_match(model.run(feeds), oracle.reference(U_NET, feeds))
    with pytest.raises(pumice.BadInputError, match="is 22, but 'w' must be a multiple of 4"):
        model.run(feeds_for(U_NET, h=8, w=22))


@pytest.mark.parametrize("multiple", [0, -4, 2.0, True, 16])
def test_an_impossible_multiple_is_refused(multiple: int) -> None:
    with pytest.raises(pumice.BadInputError, match="cannot be a multiple of"):
        Dim("n", max=15, multiple_of=multiple)


def test_the_command_line_reads_a_multiple() -> None:
    assert parse_shapes(["h=1..66:4"]) == {"h": H}
    assert str(H) == "h=4..64:4"


def test_an_error_shows_the_numbers_of_the_run(device: pumice.Device) -> None:
    shapes = {name: Dim(name, min=4, max=64) for name in "hw"}
    with pytest.raises(pumice.BadInputError) as failure:
        device.load(pumice.compile(U_NET, shapes=shapes)).run(feeds_for(U_NET, h=14, w=8))
    assert str(failure.value) == (
        "node 'inner': the shapes [1, 2, 7, 4] and [1, 2, 6, 4] differ along more than axis 1\n"
        "  give inputs of other sizes than h=14"
    )


def test_an_error_of_the_compiler_has_no_long_formula() -> None:
    cuts = "".join(f"x{i + 1} = Slice(x{i}, a, b, c, two) " for i in range(6))
    source = parse(f"""main(float[n,3] x0, float[n,4] z) => (float[?,?] y)
        <int64[1] a = {{1}}, int64[1] b = {{-1}}, int64[1] c = {{0}}, int64[1] two = {{2}}> {{
        {cuts} y = Add(x6, z) }}""")
    with pytest.raises(pumice.BadInputError, match=r"shapes \[0\.\.\d+, 3\] and \[n, 4\] do not"):
        pumice.compile(source, shapes={"n": Dim("n", max=999)})
