include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "pumice/Graph/IR/Function.td"

def SortScan_Dialect : Dialect {
  let name = "sort_scan";
  let summary = "Tensor ops that depend on the order of elements, which no index map can express";
  let cppNamespace = "::pumice::sort_scan";
}

class SortScan_Tensor<int rank, list<Type> elements> : Type<
    And<[TensorRankOf<elements, [rank]>.predicate, HasStaticShapePred,
         CPred<"::llvm::cast<::mlir::ShapedType>($_self).getNumElements() > 0">]>,
    TensorRankOf<elements, [rank]>.summary # " that is not empty", "::mlir::RankedTensorType">;

class SortScan_Op<string mnemonic, string format, list<Trait> traits = []>
    : Op<SortScan_Dialect, mnemonic, !listconcat(traits, [Pure])> {
  let assemblyFormat = format # " attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def SortScan_ScanOp : SortScan_Op<"scan", "$combiner $input", [AllTypesMatch<["input", "result"]>]> {
  let summary = "An inclusive scan of [rows, length, width] along the length";
  let description = "The combiner is add, mul, max or min.";
  let arguments = (ins Graph_Function:$combiner, SortScan_Tensor<3, [F32, I32, UI32, I64, UI64]>:$input);
  let results = (outs AnyRankedTensor:$result);
}

def SortScan_CombineOp : SortScan_Op<"combine", "$combiner $updates `in` $order `by` $keys",
    [AllElementTypesMatch<["updates", "result"]>]> {
  let summary = "Reduces the updates [rows, count, width] of each cell to [rows, cells, width]";
  let description = [{
    `keys` and `order` are the results of a sort: update order[i] belongs to cell keys[i] - 1, or to
    none if there is no such cell. A cell without updates gets the combiner's identity.
  }];
  let arguments = (ins Graph_Function:$combiner,
    SortScan_Tensor<3, [F32, I32, UI32, I64, UI64]>:$updates, SortScan_Tensor<2, [I32]>:$order,
    SortScan_Tensor<2, [I32]>:$keys);
  let results = (outs SortScan_Tensor<3, [F32, I32, UI32, I64, UI64]>:$result);
}

def SortScan_SortOp : SortScan_Op<"sort", "$input", [AllElementTypesMatch<["input", "keys"]>]> {
  let summary = "Gives the smallest keys of each row in order, and their original positions";
  let description = "The sort is stable. The results' rows may be shorter than the input's.";
  let arguments = (ins SortScan_Tensor<2, [I32, I64]>:$input);
  let results = (outs SortScan_Tensor<2, [I32, I64]>:$keys, SortScan_Tensor<2, [I32]>:$positions);
}

def SortScan_SearchOp : SortScan_Op<"search", "$input"> {
  let summary = "Element i of a row counts the elements of the sorted input row that are at most i";
  let arguments = (ins SortScan_Tensor<2, [I32]>:$input);
  let results = (outs SortScan_Tensor<2, [I32]>:$result);
}

def SortScan_SuppressOp : SortScan_Op<"suppress", "$boxes `beyond` $limits `keeping` $most"> {
  let summary = "Greedy non-maximum suppression along each row, giving a mask of the kept boxes";
  let description = [{
    The boxes are [rows, length, 4]: the lower corner, then the upper. A box is dropped if its limit
    is negative, if its intersection over union with one that was kept exceeds its limit, or if
    `most` were kept before it.
  }];
  let arguments = (ins SortScan_Tensor<3, [F32]>:$boxes, SortScan_Tensor<2, [F32]>:$limits,
    SortScan_Tensor<0, [I32]>:$most);
  let results = (outs SortScan_Tensor<2, [I1]>:$result);
}

def SortScan_RecurOp : SortScan_Op<"recur",
    "$inputs `,` $weights `from` $start `forward` $forward $cell", [IsolatedFromAbove]> {
  let summary = "The states of a recurrent layer after each time step";
  let description = [{
    The result is [state, time, direction, batch, unit], and its first state is the hidden one. The
    first `forward` directions run forwards in time, and the others backwards.

    `inputs` is [time * batch, direction * gate * unit], and `weights` is [direction, gate * unit,
    unit], with at most four gates. `start` is [value, direction, batch, unit]: the initial states,
    followed by any parameters of the cell.

    The cell computes one unit's next states from scalars of f32, with graph.map and graph.constant
    alone. It takes each gate's input, each gate's product of the hidden state with the weights, the
    last states, the parameters, and the time.
  }];
  let arguments = (ins SortScan_Tensor<2, [F32]>:$inputs,
    SortScan_Tensor<3, [F32, F16, BF16]>:$weights, SortScan_Tensor<4, [F32]>:$start,
    I64Attr:$forward);
  let results = (outs SortScan_Tensor<5, [F32]>:$result);
  let regions = (region SizedRegion<1>:$cell);
  let extraClassDeclaration = [{
    int64_t countGates();
    int64_t countStates();
  }];
}

def SortScan_YieldOp : Op<SortScan_Dialect, "yield", [Pure, Terminator, HasParent<"RecurOp">]> {
  let arguments = (ins Variadic<SortScan_Tensor<0, [F32]>>:$states);
  let assemblyFormat = "$states attr-dict `:` type($states)";
}
