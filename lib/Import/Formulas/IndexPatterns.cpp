#include "IndexPatterns.h"

#include "Axes.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/Constants/Constants.h"

namespace pumice::onnx {
namespace {

/// Reading a larger constant would take longer than a compilation should.
constexpr int64_t kMaxInspected = 1 << 23;
/// Bounds the search through element-wise ops, whose paths can multiply.
constexpr int kMaxDepth = 6;

IndexPattern inspect(Value constant) {
  Shape shape = extentsOf(constant).bounds();
  std::vector<int64_t> elements;
  for (const APInt &element : graph::evaluateConstant(constant).getValues<APInt>())
    elements.push_back(element.getSExtValue());
  IndexPattern pattern{SmallVector<bool>(shape.size(), false), {}};
  int64_t stride = std::ssize(elements);
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    stride /= extent;
    bool isIota = extent > 1;
    for (int64_t i = 0; i < std::ssize(elements) && (isIota || !pattern.varies[axis]); ++i) {
      int64_t coordinate = i / stride % extent;
      isIota &= elements[i] == coordinate;
      pattern.varies[axis] |= elements[i] != elements[i - coordinate * stride];
    }
    if (isIota)
      pattern.iotaAxis = static_cast<int64_t>(axis);
  }
  return pattern;
}

class PatternFinder {
public:
  explicit PatternFinder(Tensor indices)
      : space(indices.getContext(), indices.extents().bounds()),
        axes(indices.getBuilder().axes(indices.rank())) {
    pattern.varies.assign(axes.size(), false);
    if (auto axis = dyn_cast_if_present<AffineDimExpr>(visit(indices, axes, kMaxDepth)))
      pattern.iotaAxis = axis.getPosition();
  }

  IndexPattern pattern;

private:
  void note(ArrayRef<Index> coordinates) {
    for (auto [varies, axis] : llvm::zip_equal(pattern.varies, axes))
      varies |= dependsOn(coordinates, axis);
  }

  /// Notes the axes on which an element depends. Returns its value, if that is an index.
  Index visit(Value tensor, ArrayRef<Index> coordinates, int depth) {
    graph::ResolvedAccess access = graph::resolveAccess(tensor, coordinates, &space);
    Coordinates at = space.simplify(access.coordinates);
    Value source = access.source;
    Extents extents = extentsOf(source);
    if (!access.paddings.empty() || depth == 0) {
      note(coordinates);
      return {};
    }
    if (auto index = source.getDefiningOp<graph::IndexOp>();
        index && index.getMap().getNumResults() == 1) {
      Index value = space.simplify(compose(index.getMap().getResults(), at)[0]);
      note(value);
      return value;
    }
    if (graph::isConstant(source) && isa<IntegerType>(elementTypeOf(source)) &&
        extents.count().bound() > 0 && extents.count().bound() <= kMaxInspected)
      return visitConstant(source, at);
    if (auto map = source.getDefiningOp<graph::MapOp>()) {
      Index value;
      for (const graph::Access &operand : map.define().accesses)
        value = visit(operand.source, compose(operand.coordinates, at), depth - 1);
      Type type = elementTypeOf(source);
      bool keepsValue = map.getFunction() == Function::Cast &&
                        (type.isSignlessInteger(32) || type.isSignlessInteger(64));
      return keepsValue ? value : Index();
    }
    note(at);
    return {};
  }

  Index visitConstant(Value constant, ArrayRef<Index> at) {
    IndexPattern own = inspect(constant);
    for (auto [varies, coordinate] : llvm::zip_equal(own.varies, at))
      if (varies)
        note(coordinate);
    return own.iotaAxis ? at[*own.iotaAxis] : Index();
  }

  IndexSpace space;
  Coordinates axes;
};

} // namespace

IndexPattern patternOf(Tensor indices) {
  if (indices.extents().count().bound() == 0)
    return {SmallVector<bool>(indices.rank(), true), {}};
  return PatternFinder(indices).pattern;
}

Tensor coordinateOf(Tensor indices, int64_t position) {
  int64_t last = indices.rank() - 1;
  auto concat = indices.getDefiningOp<graph::ConcatOp>();
  if (concat && std::cmp_equal(concat.getAxis(), last) && indices.extent(last).isFixed()) {
    for (Value piece : concat.getInputs()) {
      int64_t length = extentsOf(piece).back().bound();
      if (position < length)
        return coordinateOf(indices.getBuilder().wrap(piece), position);
      position -= length;
    }
  }
  return rowOf(indices, last, position);
}

} // namespace pumice::onnx
