include "mlir/IR/EnumAttr.td"

// What a group computes. It decides which schedules can apply.
def Graph_GroupKind : I32EnumAttr<"GroupKind", "the kind of a group", [
  // No op reduces.
  I32EnumAttrCase<"Elementwise", 0, "elementwise">,
  // Any number of reductions over the same rows, as in softmax and the norms.
  I32EnumAttrCase<"Reduction", 1, "reduction">,
  // A convolution or a matmul, with its prologue and its epilogue.
  I32EnumAttrCase<"Contraction", 2, "contraction">,
  I32EnumAttrCase<"Pooling", 3, "pooling">,
  // Two matmuls with a softmax between them.
  I32EnumAttrCase<"Attention", 4, "attention">
]> {
  let cppNamespace = "::pumice::graph";
}

// The part that an op plays in its group. An op without a role is evaluated wherever it is read.
def Graph_Role : I32Enum<"Role", "the role of an op in a group", [
  // The contraction or pooling that the kernel tiles. In attention, it multiplies by the values.
  I32EnumCase<"Anchor", 0, "anchor">,
  // A reduction over the rows of a reduction group.
  I32EnumCase<"Reduction", 1, "reduction">,
  // A small reduction or contraction that each workgroup computes before its anchor.
  I32EnumCase<"Prologue", 2, "prologue">,
  // A view of the even or the odd columns of the anchor, which a gated activation combines.
  I32EnumCase<"Gate", 3, "gate">,
  // In attention, the matmul of queries and keys, and the ops that scale, cap and mask its result.
  I32EnumCase<"QueryKey", 4, "query_key">,
  I32EnumCase<"Scores", 5, "scores">,
  // The ops of attention's softmax, which the kernel replaces by an online softmax. Two of them
  // change the result for a query that sees no key: max(sum, 1), and select(isNaN(p), 0, p).
  I32EnumCase<"Softmax", 6, "softmax">,
  I32EnumCase<"SumFloor", 7, "sum_floor">,
  I32EnumCase<"NanGuard", 8, "nan_guard">
]> {
  let cppNamespace = "::pumice::graph";
}
