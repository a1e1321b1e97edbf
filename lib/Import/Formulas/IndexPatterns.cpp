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
  Shape elements = graph::evaluateIntegers(constant);
  MLIRContext *context = constant.getContext();
  bool isLinear = llvm::all_of(elements, llvm::isInt<32>);
  IndexPattern pattern{SmallVector<bool>(shape.size(), false),
                       getAffineConstantExpr(elements[0], context)};
  int64_t stride = std::ssize(elements);
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    stride /= extent;
    int64_t step = isLinear && extent > 1 ? elements[stride] - elements[0] : 0;
    for (int64_t i = 0; i < std::ssize(elements) && (isLinear || !pattern.varies[axis]); ++i) {
      int64_t coordinate = i / stride % extent, first = elements[i - coordinate * stride];
      isLinear = isLinear && elements[i] == first + coordinate * step;
      pattern.varies[axis] |= elements[i] != first;
    }
    pattern.formula = pattern.formula + getAffineDimExpr(axis, context) * step;
  }
  if (!isLinear)
    pattern.formula = {};
  return pattern;
}

/// Returns the formula of an element-wise op from those of its operands, or null.
Index combine(Function function, ArrayRef<Index> operands) {
  if (llvm::is_contained(operands, Index()))
    return {};
  Index a = operands.front(), b = operands.back();
  return function == Function::Cast                                      ? a
         : function == Function::Add                                     ? a + b
         : function == Function::Sub                                     ? a - b
         : function == Function::Mul && (constantOf(a) || constantOf(b)) ? a * b
                                                                         : Index();
}

class PatternFinder {
public:
  explicit PatternFinder(Tensor indices)
      : space(indices.getContext(), indices.extents().bounds()),
        axes(indices.getBuilder().axes(indices.rank())) {
    pattern.varies.assign(axes.size(), false);
    pattern.formula = visit(indices, axes, kMaxDepth);
  }

  IndexPattern pattern;

private:
  void note(ArrayRef<Index> coordinates) {
    for (auto [varies, axis] : llvm::zip_equal(pattern.varies, axes))
      varies |= dependsOn(coordinates, axis);
  }

  /// Notes the axes on which an element depends. Returns its formula, if that cannot wrap around.
  Index visit(Value tensor, ArrayRef<Index> coordinates, int depth) {
    Index formula = visitSource(tensor, coordinates, depth);
    Type type = elementTypeOf(tensor);
    if (!formula || (!type.isSignlessInteger(32) && !type.isSignlessInteger(64)))
      return {};
    auto [least, most] = space.range(formula);
    return llvm::isInt<32>(least) && llvm::isInt<32>(most) ? space.simplify(formula) : Index();
  }

  Index visitSource(Value tensor, ArrayRef<Index> coordinates, int depth) {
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
      Coordinates operands;
      for (const graph::Access &operand : map.define().accesses)
        operands.push_back(visit(operand.source, compose(operand.coordinates, at), depth - 1));
      return combine(map.getFunction(), operands);
    }
    note(at);
    return {};
  }

  Index visitConstant(Value constant, ArrayRef<Index> at) {
    IndexPattern own = inspect(constant);
    for (auto [varies, coordinate] : llvm::zip_equal(own.varies, at))
      if (varies)
        note(coordinate);
    return own.formula ? compose(own.formula, at)[0] : Index();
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
