"""An attribute is honoured, or cannot change the result, or is refused."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime.capi._pybind_state import get_all_operator_schema

import pumice
from graphs import Constant, Graph, any_of, exactly, integers, normal, parse, scales, weight, zero
from matching import Variant
from pumice import _native

X, W, VECTOR = normal(1, 2, 16), weight(16, 16), weight(16)
CODES, SIGNED_CODES = any_of(np.uint8, 1, 2, 16), Constant(any_of(np.int8, 16, 16))
TENSORS = {
    "x": X,
    "m": normal(2, 16),
    "w": W,
    "v": VECTOR,
    "q": CODES,
    "qm": any_of(np.uint8, 2, 16),
    "qw": SIGNED_CODES,
    "s": scales(0.1),
    "z": zero(3),
    "zw": zero(0, np.int8),
    "ids": integers(1, 2, low=0, high=2, dtype=np.int32),
    "places": integers(1, 2, low=0, high=2),
    "keep": exactly(True, np.bool_),
    "wide": weight(16, 48),
    "wide_bias": weight(48),
    "filter": weight(2, 2, 3),
    "taps": weight(2, 1, 3),
    "angles": weight(4, 8),
    "packed": Constant(any_of(np.uint8, 16, 1, 8)),
    "rows": Constant(any_of(np.uint8, 16, 8)),
    "row_scales": scales(0.1, 16, 1),
    "image": normal(1, 2, 4, 4),
    "first": Constant(exactly([0], np.int64)),
    "second": Constant(exactly([1], np.int64)),
    "wide_codes": Constant(any_of(np.int8, 16, 48)),
    "code_vector": Constant(any_of(np.int8, 16)),
    "gate_codes": Constant(any_of(np.int8, 1, 16, 64)),
    "gate_scale": scales(0.1, 1),
    "gate_zero": Constant(exactly([0], np.int8)),
    "nibbles": Constant(any_of(np.uint8, 128)),
    "block": any_of(np.uint8, 18),
    "words": Constant(any_of(np.int32, 1, 4)),
    "halves": Constant(exactly([[0.1]], np.float16)),
    "last": Constant(exactly([1], np.int32)),
    "total": Constant(exactly(2, np.int32)),
}

# ONNX's checker knows none of these operators.
CONTRIBUTED = [
    "Attention<num_heads=2>(x, wide, wide_bias)",
    "BiasGelu(x, v)",
    "CausalConvWithState(x, taps)",
    "DequantizeLinear(q, s, z)",
    'DynamicQuantizeLSTM<hidden_size=16>(x, gate_codes, gate_codes, "", "", "", "", "", '
    "gate_scale, gate_zero, gate_scale, gate_zero)",
    "DynamicQuantizeMatMul(x, qw, s)",
    'EmbedLayerNormalization(ids, "", w, w, "", v, v)',
    "FastGelu(x)",
    "FusedConv(x, filter)",
    "FusedGemm(m, w)",
    "FusedMatMul(x, w)",
    "GatherBlockQuantized<block_size=16>(rows, ids, row_scales)",
    "Gelu(x)",
    'GroupQueryAttention<num_heads=1, kv_num_heads=1>(x, x, x, "", "", last, total)',
    "MatMulBnb4<K=16, N=16, block_size=16, quant_type=1>(x, nibbles, v)",
    "MatMulIntegerToFloat(q, qw, s, s)",
    "MatMulNBits<K=16, N=16, block_size=16>(x, packed, v)",
    "MultiHeadAttention<num_heads=2>(x, x, x)",
    "QAttention<num_heads=2>(q, wide_codes, wide_bias, s, s)",
    'QEmbedLayerNormalization(ids, "", qw, qw, "", code_vector, code_vector, "", s, s, "", s, s, '
    'zw, zw, "", zw, zw)',
    "QGemm(qm, s, z, qw, s, zw)",
    "QLinearAdd(q, s, z, q, s, z, s, z)",
    "QLinearAveragePool<kernel_shape=[2]>(q, s, z, s, z)",
    "QLinearConcat<axis=1>(s, z, q, s, z)",
    "QLinearGlobalAveragePool(q, s, z, s, z)",
    "QLinearLeakyRelu(q, s, z, s, z)",
    "QLinearMul(q, s, z, q, s, z, s, z)",
    "QLinearSigmoid(q, s, z, s, z)",
    "QLinearSoftmax<opset=13>(q, s, z, s, z)",
    "QLinearWhere(keep, q, s, z, q, s, z, s, z)",
    "QuantizeLinear(x, s, z)",
    "QuickGelu(x)",
    "RotaryEmbedding(x, places, angles, angles)",
    "SkipLayerNormalization(x, x, v)",
    "SkipSimplifiedLayerNormalization(x, x, v)",
]
NODES = {
    f"com.microsoft.{node}".replace("<", "(").split("(")[0]: f"com.microsoft.{node}"
    for node in CONTRIBUTED
}
NODES |= {op: f"{op}(x)" for op in ("Affine", "Expm1", "Log1p", "Scale")}
NODES |= {op: f"{op}<alpha=1.0, beta=1.0>(x)" for op in ("ParametricSoftplus", "ScaledTanh")}
NODES["Crop"] = "Crop<border=[1, 1, 0, 0]>(image)"
NODES["DequantizePacked"] = 'DequantizePacked<format="gguf:q4_0", shape=[32]>(block)'
NODES["DynamicSlice"] = "DynamicSlice(x, first, second)"
NODES["ImageScaler"] = "ImageScaler<bias=[1.0, 2.0]>(image)"
NODES["pumice.Assert"] = "pumice.Assert(keep)"
NODES["pumice.DecoderAttention"] = "pumice.DecoderAttention(image, image, image)"
NODES["pumice.Dequantize"] = "pumice.Dequantize<bits=4, block_size=32, length=32>(words, halves, z)"
NODES["SimplifiedLayerNormalization"] = "SimplifiedLayerNormalization(x, v)"


def model_of(node: str) -> onnx.ModelProto:
    model = parse(f"main() => (float y) {{ y = {node} }}")
    model.opset_import.append(helper.make_opsetid("pumice", 1))
    random = np.random.default_rng(0)
    for name in set(model.graph.node[0].input) - {""}:
        if isinstance(tensor := TENSORS[name], Constant):
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(np.asarray(tensor.draw(random)), name)
            )
        else:
            array = tensor(random)
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, element, array.shape))
    return model


@pytest.mark.parametrize("op", [op for op in _native.supported_onnx_ops() if not onnx.defs.has(op)])
def test_an_unknown_attribute_is_refused(op):
    model = model_of(NODES[op])
    model.graph.node[0].attribute.append(helper.make_attribute("from_a_later_release", 1))
    with pytest.raises(pumice.UnsupportedError, match=f"{op} with the attribute 'from_a_later"):
        pumice.compile(model)


def test_defaults_may_be_written_out():
    """ONNX Runtime's optimizer does that when it saves a model."""
    for schema in get_all_operator_schema():
        if node := NODES.get(f"{schema.domain}.{schema.name}".lstrip(".")):
            model = model_of(node)
            attributes = model.graph.node[0].attribute
            for name in schema.attributes.keys() - {attribute.name for attribute in attributes}:
                default = onnx.AttributeProto.FromString(schema.attributes[name]._default_value)
                if default.type:
                    attributes.append(default)
            assert list(pumice.compile(model).outputs) == ["y"]


GROUPED = NODES["com.microsoft.GroupQueryAttention"]


@pytest.mark.parametrize(
    ("node", "name", "value", "message"),
    [
        (GROUPED, "sliding_window_cache", 1, "with 'sliding_window_cache'"),
        (GROUPED, "k_quant_type", "PER_TENSOR", "with a 'k_quant_type'"),
        (GROUPED, "causal", 2, "'causal' must be"),
        (GROUPED, "softcap", 30, "'softcap' has the wrong type"),
        (GROUPED, "layout", onnx.TypeProto(denotation="TEXT"), "the attribute 'layout'"),
        (NODES["com.microsoft.RotaryEmbedding"], "is_packed_batching", 1, "'is_packed_batching'"),
        ("Conv(x, filter)", "kernel_shape", [2], r"'kernel_shape' is \[2\], but the filter's is"),
        ("Split<axis=2>(x)", "num_outputs", 2, "'num_outputs' is 2"),
    ],
)
def test_what_would_change_the_result_is_refused(node, name, value, message):
    model = model_of(node)
    model.graph.node[0].attribute.append(helper.make_attribute(name, value))
    with pytest.raises(pumice.Error, match=message):
        pumice.compile(model)


def test_an_attribute_need_not_apply():
    Variant().check(
        Graph(
            """a = Resize<mode="nearest", cubic_coeff_a=-0.5, extrapolation_value=1.0,
                          exclude_outside=0, antialias=0>(x, "", factors)
               b = MaxPool<kernel_shape=[2], storage_order=1, auto_pad="SAME_UPPER", ceil_mode=0>(a)
               c = Reshape<allowzero=1>(b, shape)
               d = Gemm<beta=0.5>(c, w)
               y = ReduceSum<noop_with_empty_axes=1>(d, axes)""",
            x=X,
            w=W,
            factors=Constant(exactly([1, 1, 2])),
            shape=[4, 16],
            axes=[1],
        )
    )
