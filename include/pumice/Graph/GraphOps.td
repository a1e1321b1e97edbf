include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "pumice/Graph/Function.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let summary = "Whole-tensor operations, in which all of ONNX is written";
  let cppNamespace = "::pumice::graph";
  let useDefaultAttributePrinterParser = 1;
}

//===------------------------------------------------------------------------------------------===//
// Attributes
//===------------------------------------------------------------------------------------------===//

def Graph_LayoutAttr : AttrDef<Graph_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Where and how a tensor is stored; Layout.h gives the meaning";
  let parameters = (ins
    StringRefParameter<>:$scope,
    OptionalParameter<"::mlir::DenseI64ArrayAttr">:$order,
    OptionalParameter<"std::optional<int64_t>">:$packed,
    OptionalParameter<"::mlir::Type">:$storage);
  let assemblyFormat = "`<` $scope (`,` struct($order, $packed, $storage)^)? `>`";
}

//===------------------------------------------------------------------------------------------===//
// Constants
//===------------------------------------------------------------------------------------------===//

def Graph_Tensor : StaticShapeTensorOf<[F32, F16, I64, I32, I16, I8, UI16, UI8, I1]>;

class Graph_Op<string mnemonic, list<Trait> traits = []>
    : Op<Graph_Dialect, mnemonic, !listconcat(traits, [Pure])>;

def Graph_ConstantOp : Graph_Op<"constant", [AllTypesMatch<["value", "result"]>]> {
  let summary = "Given elements. A large tensor is a resource that points into the model's file";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$value attr-dict";
  let builders = [OpBuilder<(ins "::mlir::ElementsAttr":$value),
                            "build($_builder, $_state, value.getType(), value);">];
}

def Graph_WeightOp : Graph_Op<"weight", [IsolatedFromAbove, SingleBlock]> {
  let summary = "A lazy expression over constants, evaluated as it streams into the module";
  let regions = (region SizedRegion<1>:$expression);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "attr-dict `:` type($result) $expression";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{ ::mlir::Value getRoot(); }];
}

//===------------------------------------------------------------------------------------------===//
// Computations
//===------------------------------------------------------------------------------------------===//

def Graph_Computation : OpInterface<"Computation"> {
  let cppNamespace = "::pumice::graph";
  let description = "An op whose whole meaning is its Definition. The result's type gives its extents.";
  let methods = [InterfaceMethod<"", "::pumice::graph::Definition", "define">];
}

class Graph_ComputationOp<string mnemonic, string format>
    : Graph_Op<mnemonic, [DeclareOpInterfaceMethods<Graph_Computation>]> {
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = format # " attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_MapOp : Graph_ComputationOp<"map", "$function $inputs"> {
  let summary = "Applies a function to each element, with NumPy's broadcasting";
  let description = "On booleans, `max` is or and `min` is and.";
  let arguments = (ins Graph_Function:$function, Variadic<Graph_Tensor>:$inputs);
}

def Graph_ReshapeOp : Graph_ComputationOp<"reshape", "$input"> {
  let arguments = (ins Graph_Tensor:$input);
}

def Graph_BroadcastOp : Graph_ComputationOp<"broadcast", "$input"> {
  let arguments = (ins Graph_Tensor:$input);
}

def Graph_TransposeOp : Graph_ComputationOp<"transpose", "$input $order"> {
  let summary = "The result's axis i is the input's axis order[i]";
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$order);
}

def Graph_SliceOp : Graph_ComputationOp<"slice", "$input `from` $starts `by` $steps"> {
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$steps);
}

def Graph_PadOp : Graph_ComputationOp<"pad", "$input `before` $before `with` `(` $fill `)`"> {
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$before, TypedAttrInterface:$fill);
}

def Graph_ConcatOp : Graph_ComputationOp<"concat", "$inputs `along` $axis"> {
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, I64Attr:$axis);
}

def Graph_GatherOp : Graph_ComputationOp<"gather", "$input `[` $indices `]` `along` $axis"> {
  let summary = "Negative indices count from the end; others out of range read the last element";
  let arguments = (ins Graph_Tensor:$input, Graph_Tensor:$indices, I64Attr:$axis);
}

def Graph_ReduceOp : Graph_ComputationOp<"reduce", "$combiner $input `along` $axes"> {
  let summary = "The reduced axes, in ascending order, stay with an extent of 1";
  let arguments = (ins Graph_Function:$combiner, Graph_Tensor:$input, DenseI64ArrayAttr:$axes);
}

class Graph_SlidingOp<string mnemonic, string format> : Graph_ComputationOp<mnemonic,
    format # " `strides` $strides `dilations` $dilations `before` $before">;

def Graph_PoolOp : Graph_SlidingOp<"pool", "$combiner $input `window` $window"> {
  let summary = "Reduces windows of a [batch, channel, space...] tensor, leaving out the padding";
  let arguments = (ins Graph_Function:$combiner, Graph_Tensor:$input, DenseI64ArrayAttr:$window,
    DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$before);
}

def Graph_ConvOp : Graph_SlidingOp<"conv", "$input `,` $filter"> {
  let summary = "[batch, channel, space...] by [output, channel of the group, window...]";
  let arguments = (ins Graph_Tensor:$input, Graph_Tensor:$filter,
    DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$before);
}

def Graph_MatMulOp : Graph_ComputationOp<"matmul", "$lhs `,` $rhs"> {
  let summary = "[..., m, k] by [..., k, n], broadcasting the leading axes";
  let arguments = (ins Graph_Tensor:$lhs, Graph_Tensor:$rhs);
}

//===------------------------------------------------------------------------------------------===//
// Structure
//===------------------------------------------------------------------------------------------===//

def Graph_OnnxOp : Graph_Op<"onnx"> {
  let summary = "An ONNX node before import. Its results, and inputs left out, have the type none";
  let arguments = (ins StrAttr:$kind, Variadic<AnyType>:$inputs,
    OptionalAttr<DictionaryAttr>:$settings);
  let results = (outs Variadic<NoneType>:$outputs);
  let assemblyFormat = [{
    $kind `(` $inputs `)` (`with` $settings^)? attr-dict `:` functional-type(operands, results)
  }];
}

def Graph_GroupOp : Graph_Op<"group", [IsolatedFromAbove, SingleBlock]> {
  let summary = "Computations that run as one kernel";
  let description = "Layouts are on the types of the operands and the result, not in the body.";
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, OptionalAttr<AnyAttr>:$schedule);
  let results = (outs Graph_Tensor:$result);
  let regions = (region SizedRegion<1>:$expression);
  let assemblyFormat = [{
    `(` $inputs `)` (`schedule` `(` $schedule^ `)`)? attr-dict
    `:` functional-type(operands, results) $expression
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{ ::mlir::Value getRoot(); }];
}

def Graph_YieldOp : Graph_Op<"yield", [Terminator, ParentOneOf<["GroupOp", "WeightOp"]>]> {
  let arguments = (ins Graph_Tensor:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Graph_DispatchOp : Graph_Op<"dispatch", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel, whose arguments are the inputs and then the results";
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Graph_Tensor>:$inputs);
  let results = (outs Variadic<Graph_Tensor>:$outputs);
  let assemblyFormat = "$kernel `(` $inputs `)` attr-dict `:` functional-type(operands, results)";
}
