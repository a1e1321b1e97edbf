include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "pumice/Graph/IR/Function.td"
include "pumice/Graph/IR/GroupEnums.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let summary = "Whole-tensor operations, in which all of ONNX is written";
  let cppNamespace = "::pumice::graph";
  let useDefaultAttributePrinterParser = 1;
  // AttributeNames.h declares the attributes with names that start with "graph.".
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = [{
    /// The symbol table of the module being compiled. Use it only through Symbols.h.
    ::llvm::SmallVector<::mlir::Attribute> symbols;
  }];
}

//===------------------------------------------------------------------------------------------===//
// Attributes
//===------------------------------------------------------------------------------------------===//

def Graph_LayoutAttr : AttrDef<Graph_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Where and how a tensor is stored; see Layout.h";
  let parameters = (ins
    StringRefParameter<>:$scope,
    OptionalParameter<"::mlir::DenseI64ArrayAttr">:$order,
    OptionalParameter<"std::optional<int64_t>">:$packed,
    OptionalParameter<"::mlir::Type">:$storage,
    DefaultValuedParameter<"int64_t", "1">:$block);
  let assemblyFormat = "`<` $scope (`,` struct($order, $packed, $storage, $block)^)? `>`";
}

def Graph_ExtentsAttr : AttrDef<Graph_Dialect, "Extents"> {
  let mnemonic = "extents";
  let summary = "The run-time sizes of a tensor, whose shape then holds upper bounds; see Extent.h";
  let parameters = (ins "::mlir::AffineMapAttr":$map, OptionalParameter<"LayoutAttr">:$layout);
  let assemblyFormat = "`<` $map (`,` qualified($layout)^)? `>`";
}

def Graph_RoleAttr : EnumAttr<Graph_Dialect, Graph_Role, "role">;

def Graph_SymbolAttr : AttrDef<Graph_Dialect, "Symbol"> {
  let mnemonic = "symbol";
  let summary = "A bounded variable, or the minimum or maximum of several extents";
  let description = [{
    `typical` is the value to choose schedules for, where one is known. With `unit`, the named
    dimension is always a multiple of that number, and the variable counts those multiples.
  }];
  let parameters = (ins "int64_t":$min, "int64_t":$max,
    OptionalParameter<"::mlir::StringAttr">:$name,
    OptionalParameter<"::mlir::AffineMapAttr">:$smallest,
    OptionalParameter<"::mlir::AffineMapAttr">:$largest,
    OptionalParameter<"std::optional<int64_t>">:$typical,
    OptionalParameter<"std::optional<int64_t>">:$unit);
  let builders = [AttrBuilder<(ins "int64_t":$min, "int64_t":$max, "::mlir::StringAttr":$name,
      "::mlir::AffineMapAttr":$smallest, "::mlir::AffineMapAttr":$largest),
    "return $_get($_ctxt, min, max, name, smallest, largest, std::nullopt, std::nullopt);">];
  let assemblyFormat = "`<` struct(params) `>`";
}

//===------------------------------------------------------------------------------------------===//
// Constants
//===------------------------------------------------------------------------------------------===//

def Graph_Tensor : StaticShapeTensorOf<[F32, F16, BF16, I64, I32, I16, I8,
                                         UI64, UI32, UI16, UI8, I1]>;

// Writes an op as `head`, its other attributes, its types as those of a function, and `regions`.
class Graph_Syntax<string head, string regions = ""> {
  string assemblyFormat = head # " attr-dict `:` functional-type(operands, results) " # regions;
}

class Graph_Op<string mnemonic, list<Trait> traits = []>
    : Op<Graph_Dialect, mnemonic, !listconcat(traits, [Pure])>;

def Graph_ConstantOp : Graph_Op<"constant", [AllTypesMatch<["value", "result"]>]> {
  let summary = "A constant tensor. A large one is a resource that points into the model's file";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$value attr-dict";
  let builders = [OpBuilder<(ins "::mlir::ElementsAttr":$value),
                            "build($_builder, $_state, value.getType(), value);">];
}

def Graph_WeightOp : Graph_Op<"weight", [IsolatedFromAbove, SingleBlock]> {
  let summary = "A lazy expression over constants, evaluated as it streams into the module";
  let description = "`wide` says that f16 would spoil it. The pass assign-precision sets that.";
  let arguments = (ins UnitAttr:$wide);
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
    : Graph_Op<mnemonic, [DeclareOpInterfaceMethods<Graph_Computation>]>, Graph_Syntax<format> {
  let results = (outs Graph_Tensor:$result);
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

def Graph_ViewOp : Graph_ComputationOp<"view", "$input `at` $map (`else` `(` $fill^ `)`)?"> {
  let summary = "Reads its input at an affine map of the result's coordinates: a slice, pad or tile";
  let description = "A read out of range gives the fill value, or an arbitrary element without one.";
  let arguments = (ins Graph_Tensor:$input, AffineMapAttr:$map,
    OptionalAttr<TypedAttrInterface>:$fill);
}

def Graph_IndexOp : Graph_ComputationOp<"index", "$map"> {
  let summary = "An iota, whose map gives each element from its coordinates, or a vector of extents";
  let arguments = (ins AffineMapAttr:$map);
}

def Graph_ConcatOp : Graph_ComputationOp<"concat", "$inputs `along` $axis"> {
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, I64Attr:$axis);
}

def Graph_GatherOp : Graph_ComputationOp<"gather",
    "$input `at` $map `with` `[` $indices `]` `along` $axes"> {
  let summary = "A view that takes its coordinates along `axes` from tensors of indices";
  let description = [{
    The indices broadcast to the result. A negative one counts from the end, and one that is out of
    range reads an arbitrary element.
  }];
  let arguments = (ins Graph_Tensor:$input, AffineMapAttr:$map, Variadic<Graph_Tensor>:$indices,
    DenseI64ArrayAttr:$axes);
}

def Graph_ReduceOp : Graph_ComputationOp<"reduce", "$combiner $input `along` $axes"> {
  let summary = "Reduces along `axes`, which ascend. The result keeps those axes with an extent of 1";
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
  let summary = "Convolves [batch, channel, space...] with [output, channel of the group, window...]";
  let description = [{
    With `bytes`, each element is an i32 of four packed bytes, and the function dot replaces the
    multiplication. With `signed_input` too, the function is signed_dot.
  }];
  let arguments = (ins Graph_Tensor:$input, Graph_Tensor:$filter, DenseI64ArrayAttr:$strides,
    DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$before, UnitAttr:$bytes,
    UnitAttr:$signed_input);
}

def Graph_MatMulOp : Graph_ComputationOp<"matmul", "$lhs `,` $rhs"> {
  let summary = "Multiplies [..., M, K] by [..., K, N], broadcasting the batch axes";
  let description = "`bytes` and `signed_input` are as for a convolution.";
  let arguments = (ins Graph_Tensor:$lhs, Graph_Tensor:$rhs, UnitAttr:$bytes, UnitAttr:$signed_input);
}

class Graph_CodingOp<string mnemonic> : Graph_ComputationOp<mnemonic,
    "$input `,` $scales `,` $zeros `bits` $bits `along` $axis `groups` $groups"> {
  let description = [{
    A quantized value, or code, stands for (code - zero) * scale. It is an unsigned field of `bits`
    bits. One word packs neighbours along `axis`, with the first in its lowest bits. `groups` is the
    shape of a block of values that share a scale and a zero point. A scalar scale or zero point
    applies to all blocks.

    With `levels`, a code of 4 bits stands for (levels[code] - zero) * scale. With `offsets`, it
    stands for code * scale + zero. Codes of 5 or 6 bits have their low four bits in words as above,
    and the other bits in further words at the end of the row.

    With `nested`, each run of that many values has a byte that multiplies its block's scale, and
    with `offsets` another that multiplies its offset. Those bytes end the row. Quantization.h gives
    the position of each part.

    The Definition describes only the accesses. Each evaluator implements the arithmetic.
  }];
  let arguments = (ins Graph_Tensor:$input, Graph_Tensor:$scales, Graph_Tensor:$zeros,
    SI64Attr:$bits, SI64Attr:$axis, DenseI64ArrayAttr:$groups,
    OptionalAttr<DenseI64ArrayAttr>:$levels, OptionalAttr<I64Attr>:$nested, UnitAttr:$offsets);
  let extraClassDeclaration = [{ int64_t getCodesPerWord(); }];
}

def Graph_QuantizeOp : Graph_CodingOp<"quantize"> {
  let summary = "Rounds values to the nearest codes, and packs those into words of i32";
}

def Graph_DequantizeOp : Graph_CodingOp<"dequantize"> {
  let summary = "Unpacks codes from words of i32 or ui8, and scales them";
}

//===------------------------------------------------------------------------------------------===//
// Structure
//===------------------------------------------------------------------------------------------===//

def Graph_OnnxOp : Graph_Op<"onnx">,
    Graph_Syntax<"$kind `(` $inputs `)` (`with` $settings^)?", "$graphs"> {
  let summary = "An ONNX node before import. Its results, and inputs left out, have the type none";
  let description = "A setting that is a graph holds the number of its region.";
  let regions = (region VariadicRegion<SizedRegion<1>>:$graphs);
  let arguments = (ins StrAttr:$kind, Variadic<AnyType>:$inputs,
    OptionalAttr<DictionaryAttr>:$settings);
  let results = (outs Variadic<NoneType>:$outputs);
}

def Graph_GroupOp : Graph_Op<"group", [IsolatedFromAbove, SingleBlock]>, Graph_Syntax<
    "`` custom<Kind>($kind) `(` $inputs `)` (`schedule` `(` $schedule^ `)`)?", "$expression"> {
  let summary = "Computations that run as one kernel";
  let description = [{
    Fusion records the group's `kind`, and gives the ops of the body their roles. Later passes read
    those, and match no patterns of their own.

    The kernel iterates over the anchor's result, over the input of the reductions, or else over the
    first result. `store_map` leads from there to the results' coordinates, and is the identity if it
    is absent. A gate, for example, makes one result of two columns: (m, n) -> (m, n floordiv 2).
    All results have the same extents.

    Layouts are on the types of the operands and the results, not in the body.

    `wide` says of each result whether f16 would spoil it. `inlined` marks a group that only the CPU
    runs as a dispatch of its own: on a GPU, it is the prologue of its readers.
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs,
    DefaultValuedOptionalAttr<Graph_GroupKind, "GroupKind::Elementwise">:$kind,
    OptionalAttr<AffineMapAttr>:$store_map, OptionalAttr<AnyAttr>:$schedule,
    OptionalAttr<DenseBoolArrayAttr>:$wide, UnitAttr:$inlined, OptionalAttr<StrAttr>:$tuning_key);
  let results = (outs Graph_Tensor:$result, Variadic<Graph_Tensor>:$others);
  let regions = (region SizedRegion<1>:$expression);
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// Returns the values that the body yields.
    ::mlir::OperandRange getRoots();
    /// These three stand for the first result.
    ::mlir::Value getRoot();
    ::mlir::RankedTensorType getType() { return getResult().getType(); }
    operator ::mlir::Value() { return getResult(); }
  }];
}

def Graph_YieldOp : Graph_Op<"yield", [Terminator, ParentOneOf<["GroupOp", "WeightOp",
    "OnnxOp"]>]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Graph_DispatchOp : Graph_Op<"dispatch", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]>,
    Graph_Syntax<"$kernel `(` $inputs `)`"> {
  let summary = "Runs a kernel, whose arguments are the inputs and then the results";
  let description = [{
    `sizes` lists the extents that the kernel reads with kernel.size. `cost` has its arithmetic
    operations, and the least bytes that it must move. `checks` has a message for each of the
    kernel's flags.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Graph_Tensor>:$inputs,
    OptionalAttr<AffineMapAttr>:$sizes, OptionalAttr<AffineMapAttr>:$cost,
    OptionalAttr<StrArrayAttr>:$checks);
  let results = (outs Variadic<Graph_Tensor>:$outputs);
}

def Graph_AssembleOp : Graph_Op<"assemble">, Graph_Syntax<"$parts (`at` $maps^)?"> {
  let summary = "A tensor whose parts are stored in place by the kernels that compute them";
  let description = [{
    Each part is a result of a group, and is tied to this op's result. Its map leads from its
    coordinates to the result's. Once the kernels are generated, the maps are dropped and the parts
    have the result's type.
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$parts, OptionalAttr<AffineMapArrayAttr>:$maps);
  let results = (outs Graph_Tensor:$result);
  let hasVerifier = 1;
}

def Graph_AssertOp : Op<Graph_Dialect, "assert"> {
  let summary = "Fails a run in which an element is false";
  let description = [{
    The kernel that computes the tensor sets a flag, which the host reads with the outputs. Until
    then the run goes on, so later ops must be safe whatever the elements are.
  }];
  let arguments = (ins StaticShapeTensorOf<[I1]>:$holds, StrAttr:$message);
  let assemblyFormat = "$holds `else` $message attr-dict `:` type($holds)";
}

//===------------------------------------------------------------------------------------------===//
// Ops that the host runs between kernels, in program order. Each affine map holds one extent, and a
// `variable` is the number of a symbol.
//===------------------------------------------------------------------------------------------===//

def Graph_ReadSizeOp : Op<Graph_Dialect, "read_size"> {
  let summary = "Gives a variable the value of a tensor's only element, clamped to its range";
  let arguments = (ins StaticShapeTensorOf<[I64, I32, I1]>:$scalar, I64Attr:$variable);
  let assemblyFormat = "$scalar `into` $variable attr-dict `:` type($scalar)";
}

def Graph_AssignOp : Op<Graph_Dialect, "assign"> {
  let arguments = (ins AffineMapAttr:$value, I64Attr:$variable);
  let assemblyFormat = "$value `to` $variable attr-dict";
}

def Graph_CheckOp : Op<Graph_Dialect, "check"> {
  let summary = "Fails a run in which the condition is 0";
  let arguments = (ins AffineMapAttr:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `else` $message attr-dict";
}

def Graph_BranchOp : Op<Graph_Dialect, "branch">,
    Graph_Syntax<"$condition $when_true `else` $when_false `(` $inputs `)`"> {
  let summary = "Calls the first function if the condition is 1, and the second if it is 0";
  let arguments = (ins AffineMapAttr:$condition, FlatSymbolRefAttr:$when_true,
    FlatSymbolRefAttr:$when_false, Variadic<Graph_Tensor>:$inputs);
  let results = (outs Variadic<Graph_Tensor>:$outputs);
}

def Graph_LoopOp : Op<Graph_Dialect, "loop">, Graph_Syntax<
    "$callee `(` $inputs `)` `carrying` $carried `counting` $variable `while` $condition"> {
  let summary = "Calls a function while the condition is not 0, and counts the calls in a variable";
  let description = [{
    The function's first `carried` results are its first arguments in the next call, and in the end
    the loop's results. The loop's other results are stacks of the function's, a row for each call.
  }];
  let arguments = (ins AffineMapAttr:$condition, I64Attr:$variable, FlatSymbolRefAttr:$callee,
    I64Attr:$carried, Variadic<Graph_Tensor>:$inputs);
  let results = (outs Variadic<Graph_Tensor>:$outputs);
}

//===------------------------------------------------------------------------------------------===//
// Tensors that stay on the device between runs. State.h tells how they come about.
//===------------------------------------------------------------------------------------------===//

def Graph_StateOp : Graph_Op<"state"> {
  let summary = "The tensor that stays on the device in place of the named input";
  let arguments = (ins StrAttr:$input);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Graph_AppendOp : Op<Graph_Dialect, "append">, Graph_Syntax<"$rows `to` $state (`at` $map^)?"> {
  let summary = "Writes rows into a state, in place";
  let description = [{
    The map leads from the rows' coordinates to the state's. The result of the group that computes
    the rows is tied to the state: its kernel stores through the map, straight into the state's
    memory. Once that kernel is generated, the map is dropped and the rows have the state's type.
  }];
  let arguments = (ins Graph_Tensor:$rows, Graph_Tensor:$state, OptionalAttr<AffineMapAttr>:$map);
  let results = (outs Graph_Tensor:$result);
  let hasVerifier = 1;
}

def Graph_CarryOp : Op<Graph_Dialect, "carry"> {
  let summary = "Gives a state its value for the next run, once this one has succeeded";
  let arguments = (ins Graph_Tensor:$next, Graph_Tensor:$state);
  let assemblyFormat = "$next `to` $state attr-dict `:` type($next) `,` type($state)";
  let hasVerifier = 1;
}
