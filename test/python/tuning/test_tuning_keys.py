"""The keys in users' tuning files, of both formats, and the descriptions beside them.

A change of a key orphans records. That is right only if a case's kernels have new operands or ops,
and never for a new attribute or a change of syntax. The cases have every op, type and layout.
"""

from functools import cache
from pathlib import Path

import pytest

import pumice
from graphs import parse
from programs import ROOT
from pumice import Dim, _native

CONV = """main(float[1,8,9,9] x, float[8,8,3,3] w) => (float[1,8,4,4] y) {
    c = Conv<pads=[1,1,1,1]>(x, w)  y = MaxPool<kernel_shape=[3,3], strides=[2,2]>(c) }"""
# Too many to be folded, or to be left as floats by `quantize`.
WEIGHTS = "{" + ",".join(str(number % 100) for number in range(64 * 72)) + "}"
LINEAR = f"""main(float[N,64] x) => (float[N,72] y) <float[64,72] w = {WEIGHTS}> {{
    [head] p = MatMul(x, w)  y = Softmax(p) }}"""
WITH_DOT = pumice.Target.from_json((ROOT / "test/lit/Inputs/integer-dot.json").read_text())

# A model, and the options that it is compiled with.
CASES = {
    "floats": (
        """main(float[8] x) => (float[8] y) {
            a = Neg(x)  b = Abs(a)  c = Sqrt(b)  d = Exp(c)  e = Log(d)  f = Erf(e)  g = Tanh(f)
            h = Sin(g)  i = Cos(h)  j = Floor(i)  k = Round(j)  l = Pow(k, x)  m = Add(l, x)
            n = Sub(m, x)  o = Mul(n, x)  p = Div(o, x)  q = Max(p, x)  y = Min(q, x) }""",
        {},
    ),
    "integers": (
        """main(uint32[8] x, uint32[8] s) => (uint32[8] y, bool[8] same, bool[8] most) {
            a = BitwiseAnd(x, s)  b = BitwiseOr(a, s)  c = BitwiseXor(b, x)
            d = BitShift<direction="LEFT">(c, s)  e = BitShift<direction="RIGHT">(d, s)
            below = Less(e, x)  y = Where(below, e, s)  same = Equal(x, s)  most = LessOrEqual(x, s)
        }""",
        {},
    ),
    "types": (
        """main(float16[4] a, bfloat16[4] b, int8[4] c, int16[4] d, int32[4] e, int64[4] f,
                uint8[4] g, uint16[4] h, uint64[4] i) => (float[4] y, float[4] z, float[4] w) {
            a2 = Cast<to=1>(a)  b2 = Cast<to=1>(b)  c2 = Cast<to=1>(c)  y = Sum(a2, b2, c2)
            d2 = Cast<to=1>(d)  e2 = BitCast<to=1>(e)  f2 = Cast<to=1>(f)  z = Sum(d2, e2, f2)
            g2 = Cast<to=1>(g)  h2 = Cast<to=1>(h)  i2 = Cast<to=1>(i)  w = Sum(g2, h2, i2) }""",
        {},
    ),
    "views": (
        """main(float[2,6] x, float[5] v, int64[3] i) => (float[3,10] y)
            <int64[2] shape = {4,3}, int64[4] pads = {0,1,0,0}, int64[2] size = {3,5}> {
            r = Reshape(x, shape)  t = Transpose(r)  p = Pad(t, pads)  e = Expand(v, size)
            g = Gather(p, i)  y = Concat<axis=1>(g, e) }""",
        {},
    ),
    "several results": (
        "main(float[8] x) => (float[8] y, float[8] z) { e = Exp(x)  y = Neg(e)  z = Abs(e) }",
        {},
    ),
    "attention": (
        """main(float[1,2,3,8] q, float[1,2,N,8] k) => (float[1,2,3,8] y) {
            y = Attention<is_causal=1>(q, k, k) }""",
        {"shapes": {"N": Dim("N", max=40)}},
    ),
    "bytes": (
        f"""main(uint8[1,64,5,5] x, uint8[9,64] a) => (int32[1,72,5,5] y, int32[9,72] z)
            <int8[72,64,1,1] w = {WEIGHTS}, int8[64,72] b = {WEIGHTS}> {{
            y = ConvInteger(x, w)  z = MatMulInteger(a, b) }}""",
        {"target": WITH_DOT},
    ),
    "too many layers": (
        """main(float[300,2,2,8] x) => (float[300,2,2,8] y) {
            s = Softmax(x)  y = Softmax<axis=2>(s) }""",
        {},
    ),
    "buffers": (CONV, {"storage": "buffer"}),
    "textures": (CONV, {"precision": "fp16"}),
    "half sums": (CONV, {"precision": "fp16", "accumulate": "fp16"}),
    "fixed": (LINEAR, {"shapes": {"N": 5}, "precision": "fp16"}),
    "open": (LINEAR, {"shapes": {"N": Dim("N", min=2, max=50)}, "precision": "fp16"}),
    "kept in fp32": (LINEAR, {"shapes": {"N": 5}, "precision": "fp16", "keep_fp32": ["head"]}),
    "quantized": (LINEAR, {"shapes": {"N": 5}, "quantize": "int4"}),
}

# Those that release 0.1 computed.
FORMAT_1_KEYS = {
    "floats": "e8f28c1a08e3ce57",
    "integers": "a15d2998a67b5d85",
    "types": "9d278c114237bb8e d87219bc9466ecf9 fdabdaff8e2dbfe3",
    "views": "705ddb3c425ab40c",
    "several results": "6994f6ef8dcdcfef",
    "attention": "b1fe70f5ce588e0c",
    "bytes": "3965a1cffa637f92 cf6b7a2f866c7b39",
    "too many layers": "01a9012527832acd 544a16e030b7645f a9475149d0d98e3f",
    "buffers": "3afeca2ae33c56ed 4addf484c40008e5 92a033fccd2e344a",
    "textures": "26913ce174fe9d9f 70a9f03ea6d64588 940aed361fea19ab",
    "half sums": "26913ce174fe9d9f 507e1c7a7f79a147 940aed361fea19ab",
    "fixed": "6b2816c77b41a8c0 cb9404e4c15a85a5",
    "open": "3469a01f88c4c783 5f4c461a9aaa1d56",
    "kept in fp32": "76b6f73784a1f9d7 cf1adbfe283ef2d7",
    "quantized": "9b883c59b062f289 e896e58c7eb1bffb",
}

KEYS = {
    "floats": "e1dccfafedea6aa3",
    "integers": "10eb300eadf733c5",
    "types": "38af02507031e19a b225ac8837751f80 f3c66b4a1b168546",
    "views": "a292826b569d7585 c0b8d7432cb55192",
    "several results": "a5d844949f1256a1",
    "attention": "fc8c32789fa68798",
    "bytes": "7145f259303daba5 d0fe5d2ea1002999",
    "too many layers": "18e20054343b3956 22fdb7c9b0b71f7e 51f76d5f6a5f3692",
    "buffers": "6df1a2fa1545cc80 6ff7305355bfb5f8 a50d4a57cd52cdbd",
    "textures": "3e63bf561a85b0f7 d34b2c1222e0b1a4 fc072a613fb42eca",
    "half sums": "6f8ce7213dd3f1a0 d34b2c1222e0b1a4 fc072a613fb42eca",
    "fixed": "b0e0f0f0e3df8e26 f66adc684a3d9f05",
    "open": "d83fdea3b3e7256b ff3848fa0fd77c7e",
    "kept in fp32": "530f561b06271a06 756abce6acfc4448",
    "quantized": "49b289196fb4ff71 855ec7155f433e81",
}


@cache
def tasks_of(name: str) -> dict:
    text, options = CASES[name]
    tuning = _native.Tuning([], True)
    pumice.compile(parse(text, opset=26), _tuning=tuning, **options)
    return tuning.tasks


@pytest.mark.parametrize("name", CASES)
def test_keys_are_stable(name: str) -> None:
    assert sorted(tasks_of(name)) == KEYS[name].split()


@pytest.mark.parametrize("name", CASES)
def test_the_migration_finds_the_keys_of_format_1(name: str) -> None:
    keys = sorted(task.format1_key for task in tasks_of(name).values() if task.format1_key)
    assert keys == FORMAT_1_KEYS[name].split()


def test_a_new_attribute_changes_no_key(tmp_path: Path) -> None:
    def keys(attributes: str) -> list[tuple[str, str]]:
        (path := tmp_path / "model.mlir").write_text(f"""
            func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {{
              %y = graph.map neg %x {attributes} : (tensor<8xf32>) -> tensor<8xf32>
              return %y : tensor<8xf32>
            }}""")
        pumice.compile(path, _tuning=(tuning := _native.Tuning([], True)))
        assert all(("later.note" in t.source) == bool(attributes) for t in tuning.tasks.values())
        return [(task.key, task.format1_key) for task in tuning.tasks.values()]

    assert keys("") == keys("{later.note = 1}") != []


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("textures", "conv 1x8x9x9 by 8x8x3x3, stride 1; f16"),
        ("buffers", "pool 1x8x9x9, window 3x3, stride 2; f32"),
        ("open", "matmul [2..50]x64 by 64x72; f16"),
        ("open", "reduce [2..50]x72 along [1], + sub, exp, div; f16"),
        ("kept in fp32", "matmul 5x64 by 64x72; f32"),
        ("attention", "attention 1x2x3x[1..40] scores, head size 8; f32"),
        ("several results", "elementwise 8, + exp, neg, abs; f32"),
    ],
)
def test_descriptions(name: str, problem: str) -> None:
    assert problem in [task.problem for task in tasks_of(name).values()]
