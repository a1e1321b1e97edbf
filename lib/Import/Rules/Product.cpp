// Matmul operators and determinants.

#include "../Formulas/Activation.h"
#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Positions.h"
#include "../Formulas/Reductions.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

Tensor scaled(const Node &n, Tensor x, StringRef factor) {
  double value = n.real(factor, 1);
  if (value == 1)
    return x;
  if (x.isFloat())
    return inF32(x, [&](Tensor wide) { return wide * value; });
  if (value != std::floor(value))
    unsupported("of integers with a fraction as '" + factor + "'");
  return x * value;
}

Tensor gemm(const Node &n) {
  auto matrix = [&](size_t position, StringRef transposed) {
    Tensor x = position == 0 && n.opset >= 29 ? n.input(0, 1) : n.inputOfRank(position, 2);
    return n.flag(transposed) && x.rank() > 1 ? swapWithLast(x, x.rank() - 2) : x;
  };
  Tensor result = scaled(n, multiplyMatrices(matrix(0, "transA"), matrix(1, "transB")), "alpha");
  return n.hasInput(2) && n.real("beta", 1) != 0 ? result + scaled(n, n[2], "beta") : result;
}

Tensor fusedGemm(const Node &n) {
  StringRef name = n.string("activation", "");
  return name.empty() ? gemm(n) : Activation::read(n, name, "activation_")(gemm(n));
}

Tensor fusedMatMul(const Node &n) {
  auto matrix = [&](size_t position, const std::string &letter) {
    Tensor x = n.input(position, 1);
    if (x.rank() == 1)
      return x;
    Shape order = axesFrom(0, x.rank());
    // With transBatch, the input's row axis comes before its batch axes.
    if (n.flag("transBatch" + letter))
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (n.flag("trans" + letter))
      std::swap(order.end()[-2], order.back());
    return n.g.transpose(x, order);
  };
  return scaled(n, multiplyMatrices(matrix(0, "A"), matrix(1, "B")), "alpha");
}

/// Performs one step of Gaussian elimination with partial pivoting on [batch, n, n]. The rows and
/// columns before `step` are finished, and their values no longer matter.
graph::Iteration eliminate(Tensor matrices, Tensor determinants, const Extent &step) {
  graph::Builder &g = matrices.getBuilder();
  Tensor column = sliceAt(matrices, 2, step), rows = positionsAlong(column, 1);
  Tensor diagonal = sizeAs(g, step, g.i32);
  Tensor best =
      positionOfExtreme(Function::Max, select(less(rows, diagonal), -1.0, abs(column)), 1);

  Tensor sources = select(equal(rows, diagonal), best, select(equal(rows, best), diagonal, rows));
  Tensor swapped = gatherAlong(matrices, matrices.extents(), 1, sources);
  Tensor pivotRow = sliceAt(swapped, 1, step), pivot = sliceAt(pivotRow, 2, step);
  Tensor factors = sliceAt(swapped, 2, step) / select(equal(pivot, 0.0), 1.0, pivot);
  return {
      {swapped - factors * pivotRow, determinants * select(equal(best, diagonal), pivot, -pivot)}};
}

Tensor determinant(const Node &n) {
  Tensor x = floats(n.input(0, 2));
  Extents batch = x.extents().part(0, x.rank() - 2), square = batch;
  Extent size = x.extent(-1);
  square.append(2, size);
  n.g.keepFp32();
  Tensor matrices = n.g.reshape(toF32(shaped(x, square, "the input")), {batch.count(), size, size});
  Tensor ones = filled(n.g, {batch.count(), 1, 1}, n.g.f32, 1);
  Values results =
      n.g.loop(size, {}, {matrices, ones}, [&](const Extent &step, ArrayRef<Value> last) {
        return eliminate(n.g.wrap(last[0]), n.g.wrap(last[1]), step);
      });
  return n.g.cast(n.g.reshape(results[1], batch), x.element());
}

Rules rules() {
  return {
      {"Det", determinant},
      {"Gemm", gemm},
      {"MatMul", [](const Node &n) { return multiplyMatrices(n.input(0, 1), n.input(1, 1)); }},
      {"com.microsoft.FusedGemm", fusedGemm},
      {"com.microsoft.FusedMatMul", fusedMatMul},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
