"""Writes small .tflite files, and runs them with LiteRT.

    net = Net()
    net("CONV_2D", net.x(1, 7, 7, 3), net.w(5, 3, 3, 3), net.w(5), strideH=1, strideW=1)

An array or a list among an operator's inputs is a constant, and a keyword is an option. The outputs
are the results that no operator reads.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import oracle

REFERENCE = OpResolverType.BUILTIN_REF
OPTIMIZED = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
# Only this delegate has MediaPipe's operators.
XNNPACK = OpResolverType.AUTO

_OPTIONS = {name.removesuffix("Options").upper(): name for name in vars(schema.BuiltinOptions)} | {
    "CONV3DTRANSPOSE": "Conv3DOptions",
    "L2NORMALIZATION": "L2NormOptions",
    "UNIDIRECTIONALSEQUENCERNN": "SequenceRNNOptions",
    "STABLEHLOCOMPOSITE": "StableHLOCompositeOptions",
    **dict.fromkeys(["AVERAGEPOOL2D", "L2POOL2D", "MAXPOOL2D"], "Pool2DOptions"),
    **dict.fromkeys(["MEAN", "SUM"], "ReducerOptions"),
    **{f"REDUCE{kind}": "ReducerOptions" for kind in ("ALL", "ANY", "MAX", "MIN", "PROD")},
}


def make(kind: str, **fields: Any) -> Any:
    """Returns one of the schema's tables."""
    table = getattr(schema, f"{kind}T")()
    assert fields.keys() <= vars(table).keys()
    vars(table).update(fields)
    return table


@dataclass(frozen=True)
class Q:
    """A quantized type. Several scales lie along `axis`."""

    dtype: str
    scale: Any
    zero: int = 0
    axis: int = 0


@dataclass(frozen=True)
class Ref:
    index: int
    kind: str | Q


class Net:
    """A subgraph. If it is `shuffled`, each input is fed with its last axis first and transposed
    back, so that the operators meet tensors whose axes the front end holds in another order."""

    def __init__(self, *, shuffled: bool = False, parent: "Net | None" = None) -> None:
        self.shuffled = shuffled
        # Which of LiteRT's kernels are the oracle.
        self.kernels = REFERENCE
        self.random = np.random.default_rng(0)
        self.feeds: oracle.Arrays = {}
        self.graph = make("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        empty = {"operatorCodes": [], "subgraphs": [], "signatureDefs": []}
        self.model = parent.model if parent else make("Model", version=3, **empty)
        self.model.buffers = self.model.buffers or [make("Buffer")]
        self.number = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)

    def tensor(self, kind: str | Q, shape: Any = (), **fields: Any) -> Ref:
        dtype = kind.dtype if isinstance(kind, Q) else kind
        index, number = len(self.graph.tensors), getattr(schema.TensorType, dtype.upper())
        tensor = make("Tensor", name=f"t{index}", type=number, shape=list(shape), **fields)
        if isinstance(kind, Q):
            scales = np.atleast_1d(kind.scale).tolist()
            parameters = {"zeroPoint": [kind.zero] * len(scales), "quantizedDimension": kind.axis}
            tensor.quantization = make("QuantizationParameters", scale=scales, **parameters)
        self.graph.tensors.append(tensor)
        return Ref(index, kind)

    def constant(self, array: Any, kind: str | Q | None = None, shape: Any = None, **fields) -> Ref:
        if not isinstance(array, np.ndarray | np.generic):
            array = np.array(array, "f" if np.asarray(array).dtype.kind == "f" else "i")
        self.model.buffers.append(make("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        shape = array.shape if shape is None else shape
        buffer = len(self.model.buffers) - 1
        return self.tensor(kind or array.dtype.name, shape, buffer=buffer, **fields)

    def draw(self, shape: tuple[int, ...], kind: str | Q) -> np.ndarray:
        if isinstance(kind, Q):
            top = np.iinfo(kind.dtype).max if kind.dtype not in ("int32", "int64") else 2000
            return self.random.integers(0 if kind.dtype[0] == "u" else -top, top, shape, kind.dtype)
        if kind == "bool":
            return np.asarray(self.random.random(shape) < 0.5)
        if kind[0] == "f":
            return self.random.normal(0, 1, shape).astype(kind)
        return self.random.integers(-9, 10, shape).astype(kind)

    def feed(self, array: Any, kind: str | Q | None = None, open_axes: tuple[int, ...] = ()) -> Ref:
        rank, shape = np.ndim(array), np.shape(array)
        is_shuffled = self.shuffled and rank > 1
        array = np.moveaxis(array, -1, 0).copy() if is_shuffled else np.asarray(array)
        ref = self.tensor(kind or array.dtype.name, array.shape)
        if open_axes:
            sizes = [-1 if axis in open_axes else size for axis, size in enumerate(array.shape)]
            self.graph.tensors[ref.index].shapeSignature = sizes
        self.graph.inputs.append(ref.index)
        self.feeds[f"t{ref.index}"] = array
        return self("TRANSPOSE", ref, [*range(1, rank), 0], shape=shape) if is_shuffled else ref

    def x(self, *shape: int, kind: str | Q = "float32", open_axes: tuple[int, ...] = ()) -> Ref:
        return self.feed(self.draw(shape, kind), kind, open_axes)

    def positive(self, *shape: int) -> Ref:
        return self.feed(self.random.uniform(0.5, 2, shape).astype(np.float32))

    def w(self, *shape: int, kind: str | Q = "float32") -> Ref:
        array = self.draw(shape, kind)
        return self.constant(
            array if isinstance(kind, Q) else array / math.prod(shape[1:]) ** 0.5, kind
        )

    def variable(self, *shape: int) -> Ref:
        return self.tensor("float32", shape, isVariable=True)

    def __call__(
        self, op: str, *inputs: Any, to: Any = None, shape: Any = (), custom: Any = None, **options
    ) -> Any:
        """`to` is the result's type, by default the first input's, or a list for several."""
        refs = [e if isinstance(e, Ref) or e is None else self.constant(e) for e in inputs]
        kinds = to if isinstance(to, list) else [to or refs[0].kind]
        results = [self.tensor(kind, shape) for kind in kinds]
        number = getattr(schema.BuiltinOperator, "CUSTOM" if custom is not None else op)
        code = make("OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127))
        code.version = 2 if op == "BROADCAST_TO" else 1
        operator = make(
            "Operator",
            opcodeIndex=len(self.model.operatorCodes),
            inputs=[ref.index if ref else -1 for ref in refs],
            outputs=[ref.index for ref in results],
        )
        if custom is not None:
            code.customCode, operator.customOptions = op, list(bytes(custom))
        elif name := _OPTIONS.get(op.replace("_", "")):
            field = "builtinOptions" + "2" * op.startswith("STABLEHLO")
            union = getattr(schema, "B" + field[1:])
            vars(operator).update(
                {field: make(name, **options), f"{field}Type": getattr(union, name)}
            )
        else:
            assert not options
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        kept = [index for index in self.graph.outputs if index not in operator.inputs]
        self.graph.outputs = kept + operator.outputs
        return results if isinstance(to, list) else results[0]

    def returns(self, *refs: Ref) -> int:
        self.graph.outputs = [ref.index for ref in refs]
        return self.number

    def sign(self, key: str, inputs: dict[str, Ref], outputs: dict[str, Ref]) -> None:
        sides = [
            [make("TensorMap", name=name, tensorIndex=ref.index) for name, ref in side.items()]
            for side in (inputs, outputs)
        ]
        fields = {"signatureKey": key, "subgraphIndex": self.number}
        self.model.signatureDefs.append(
            make("SignatureDef", inputs=sides[0], outputs=sides[1], **fields)
        )

    def save(self, path: Path) -> Path:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


def open_litert(path: Path, resolver: OpResolverType = REFERENCE) -> Interpreter:
    interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver, num_threads=1)
    interpreter.allocate_tensors()
    return interpreter


def run_litert(interpreter: Interpreter, feeds: oracle.Arrays) -> oracle.Arrays:
    ports = interpreter.get_input_details()
    if any(tuple(port["shape"]) != feeds[port["name"]].shape for port in ports):
        for port in ports:
            interpreter.resize_tensor_input(port["index"], feeds[port["name"]].shape)
        interpreter.allocate_tensors()
    for port in ports:
        interpreter.set_tensor(port["index"], feeds[port["name"]])
    interpreter.invoke()
    ports = interpreter.get_output_details()
    return {port["name"]: np.asarray(interpreter.get_tensor(port["index"])) for port in ports}
