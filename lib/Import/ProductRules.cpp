// Matrix products.

#include "Node.h"

namespace pumice::onnx {
namespace {

/// A vector is a matrix of one row on the left, and of one column on the right.
Tensor matMul(const Node &n) {
  Tensor lhs = n.input(0, 1), rhs = n.input(1, 1);
  bool isRow = rankOf(lhs) == 1, isColumn = rankOf(rhs) == 1;
  Tensor result = n.g.matmul(isRow ? n.g.reshape(lhs, {1, lhs.extent(0)}) : lhs,
                             isColumn ? n.g.reshape(rhs, {rhs.extent(0), 1}) : rhs);
  int64_t rank = rankOf(result);
  return n.g.reshape(
      result, withoutAxes(result.extents(), {isRow ? rank - 2 : -1, isColumn ? rank - 1 : -1}));
}

Tensor gemm(const Node &n) {
  auto matrix = [&](size_t position, StringRef transposed) {
    if (rankOf(n[position]) != 2)
      refuse("input " + Twine(position) + " must be a matrix");
    return n.integer(transposed, 0) != 0 ? n.g.transpose(n[position], {1, 0}) : n[position];
  };
  auto scaled = [&](Tensor x, StringRef factor) {
    return n.real(factor, 1) == 1 ? x : x * n.real(factor, 1);
  };
  Tensor result = scaled(n.g.matmul(matrix(0, "transA"), matrix(1, "transB")), "alpha");
  return n.hasInput(2) && n.real("beta", 1) != 0 ? result + scaled(n[2], "beta") : result;
}

const RuleTable table([]() -> Rules {
  return {
      {"Gemm", gemm},
      {"MatMul", matMul},
  };
});

} // namespace
} // namespace pumice::onnx
