#include "pumice/Graph/IR/Graph.h"
#include "pumice/Graph/IR/Quantization.h"

namespace pumice::graph {
namespace {

Coordinates resultAxes(Operation *op, int64_t reductionAxes = 0) {
  return axisVariables(op->getContext(), rankOf(op->getResult(0)) + reductionAxes);
}

/// Lines `source` up with the last of `axes`, and stays at 0 wherever it is broadcast.
Coordinates broadcastCoordinates(const Extents &source, ArrayRef<Index> axes,
                                 ArrayRef<Extent> extents) {
  Coordinates coordinates;
  for (auto [from, axis, to] :
       llvm::zip_equal(source, axes.take_back(source.size()), extents.take_back(source.size())))
    coordinates.push_back(from == to ? axis : axis * 0);
  return coordinates;
}

Access broadcastAccess(Operation *op, Value source) {
  return {source,
          broadcastCoordinates(extentsOf(source), resultAxes(op), extentsOf(op->getResult(0)))};
}

/// The input's spatial coordinates for a window, whose axes follow the result's.
template <typename Op>
Coordinates slidingCoordinates(Op op, ArrayRef<Index> axes) {
  Coordinates coordinates;
  for (auto [axis, stride, dilation, before] :
       llvm::enumerate(op.getStrides(), op.getDilations(), op.getBefore()))
    coordinates.push_back(axes[2 + axis] * stride + axes[rankOf(op) + axis] * dilation - before);
  return coordinates;
}

Access paddedAccess(Operation *op, Value source, const Coordinates &coordinates, TypedAttr fill,
                    ArrayRef<int64_t> reduction = {}) {
  Extents extents = extentsOf(op->getResult(0));
  llvm::append_range(extents, reduction);
  IndexSpace space(op->getContext(), extents.bounds());
  Access access{source, coordinates};
  for (auto [axis, coordinate, extent] : llvm::enumerate(coordinates, extentsOf(source))) {
    auto variable = dyn_cast<AffineDimExpr>(coordinate);
    bool spansAxis = variable && extents[variable.getPosition()] == extent;
    if (!spansAxis && !space.alwaysHolds({coordinate, extent}))
      access.paddedAxes.push_back(static_cast<int64_t>(axis));
  }
  if (!access.paddedAxes.empty())
    access.fill = fill;
  return access;
}

/// Reads the scale or the zero of the value at these coordinates.
Access groupAccess(Value parameters, ArrayRef<Index> coordinates, ArrayRef<int64_t> groups) {
  Access access{parameters};
  for (auto [count, coordinate, group] : llvm::zip(shapeOf(parameters), coordinates, groups))
    access.coordinates.push_back(count == 1 ? coordinate * 0 : coordinate.floorDiv(group));
  return access;
}

template <typename Op>
Function multiplierOf(Op op) {
  if (!op.getBytes())
    return Function::Mul;
  return op.getSignedInput() ? Function::SignedDot : Function::Dot;
}

} // namespace

Bounds Access::paddedBounds(ArrayRef<Index> at) const {
  Extents extents = extentsOf(source);
  return llvm::map_to_vector(paddedAxes,
                             [&](int64_t axis) { return Bound{at[axis], extents[axis]}; });
}

Definition MapOp::define() {
  Definition definition{.body = getFunction()};
  for (Value input : getInputs())
    definition.accesses.push_back(broadcastAccess(*this, input));
  return definition;
}

// Runs of axes with equally many elements are reshaped one by one. That spares [batch, length, 64]
// to [batch, length, 8, 8] a division by the length, which no range could simplify away.
Definition ReshapeOp::define() {
  IndexSpace space(getContext(), shapeOf(*this));
  Extents from = extentsOf(getInput()), to = extentsOf(*this);
  Coordinates axes = resultAxes(*this), coordinates;
  size_t done = 0;
  auto reshapeUpTo = [&](size_t fromEnd, size_t toEnd) {
    Index position =
        space.linearize(ArrayRef(axes).slice(done, toEnd - done), to.part(done, toEnd));
    coordinates.append(space.delinearize(position, from.part(coordinates.size(), fromEnd)));
    done = toEnd;
  };
  if (!from.areFixed())
    for (size_t i : llvm::seq<size_t>(1, from.size()))
      for (size_t j = done + 1; j < to.size() && coordinates.size() < i; ++j)
        if (from.part(coordinates.size(), i).count() == to.part(done, j).count())
          reshapeUpTo(i, j);
  reshapeUpTo(from.size(), to.size());
  return {{{getInput(), coordinates}}};
}

Definition BroadcastOp::define() { return {{broadcastAccess(*this, getInput())}}; }

Definition TransposeOp::define() {
  return {{{getInput(), applyPermutation(resultAxes(*this), invertPermutationVector(getOrder()))}}};
}

Definition ViewOp::define() {
  return {{paddedAccess(*this, getInput(), Coordinates(getMap().getResults()), getFillAttr())}};
}

Definition IndexOp::define() { return {.indices = Coordinates(getMap().getResults())}; }

// The sum of the inputs, each padded to the whole. Only -0 leaves every float as it is, -0 too.
Definition ConcatOp::define() {
  Type type = elementTypeOf(*this);
  Definition definition{.body = type.isInteger(1) ? Function::Max : Function::Add};
  Coordinates coordinates = resultAxes(*this);
  for (Value input : getInputs()) {
    definition.accesses.push_back(paddedAccess(*this, input, coordinates, scalarAttr(type, -0.0)));
    coordinates[getAxis()] = coordinates[getAxis()] - extentsOf(input)[getAxis()];
  }
  return definition;
}

Definition GatherOp::define() {
  Access access = paddedAccess(*this, getInput(), Coordinates(getMap().getResults()), {});
  for (auto [axis, indices] : llvm::zip_equal(getAxes(), getIndices()))
    access.gathers.push_back({axis, indices, broadcastAccess(*this, indices).coordinates});
  return {{access}};
}

Definition ReduceOp::define() {
  Coordinates coordinates = resultAxes(*this);
  Extents reduction;
  for (int64_t axis : getAxes()) {
    coordinates[axis] = getAffineDimExpr(rankOf(*this) + reduction.size(), getContext());
    reduction.push_back(extentsOf(getInput())[axis]);
  }
  return {{{getInput(), coordinates}}, Function::Cast, reduction, getCombiner()};
}

Definition PoolOp::define() {
  Coordinates axes = resultAxes(*this, std::ssize(getWindow()));
  auto input = joined<Coordinates>(axes[0], axes[1], slidingCoordinates(*this, axes));
  TypedAttr padding = identityOf(getCombiner(), elementTypeOf(*this));
  return {{paddedAccess(*this, getInput(), input, padding, getWindow())},
          Function::Cast,
          getWindow(),
          getCombiner()};
}

// The channel is the innermost reduction axis, as it is in memory.
Definition ConvOp::define() {
  int64_t groupInputs = shapeOf(getFilter())[1];
  int64_t groups = shapeOf(getInput())[1] / groupInputs;
  int64_t groupOutputs = shapeOf(getFilter())[0] / groups;
  auto reduction = joined<Shape>(shapeOf(getFilter()).drop_front(2), groupInputs);

  Coordinates axes = resultAxes(*this, std::ssize(reduction));
  Index output = axes[1], channel = axes.back();
  Coordinates input = {
      axes[0], groups == 1 ? channel : output.floorDiv(groupOutputs) * groupInputs + channel};
  input.append(slidingCoordinates(*this, axes));
  Coordinates filter = {output, channel};
  filter.append(axes.begin() + rankOf(*this), axes.end() - 1);
  TypedAttr zero = scalarAttr(elementTypeOf(*this), 0);
  return {{paddedAccess(*this, getInput(), input, zero, reduction), {getFilter(), filter}},
          multiplierOf(*this),
          reduction};
}

Definition MatMulOp::define() {
  Coordinates axes = resultAxes(*this, 1);
  Index k = axes.pop_back_val(), n = axes.pop_back_val(), m = axes.pop_back_val();
  auto access = [&](Value source, Index row, Index column) {
    Coordinates coordinates = broadcastCoordinates(extentsOf(source).part(0, rankOf(source) - 2),
                                                   axes, extentsOf(*this).part(0, axes.size()));
    coordinates.append({row, column});
    return Access{source, coordinates};
  };
  return {{access(getLhs(), m, k), access(getRhs(), k, n)},
          multiplierOf(*this),
          {extentsOf(getLhs()).back()}};
}

// The accesses are those of a word's first code.
Definition QuantizeOp::define() {
  Coordinates first = resultAxes(*this);
  first[getAxis()] = first[getAxis()] * getCodesPerWord();
  return {{{getInput(), first},
           groupAccess(getScales(), first, getGroups()),
           groupAccess(getZeros(), first, getGroups())}};
}

Definition DequantizeOp::define() {
  Coordinates axes = resultAxes(*this), word = axes;
  word[getAxis()] = word[getAxis()].floorDiv(getCodesPerWord());
  Definition definition{{{getInput(), word},
                         groupAccess(getScales(), axes, getGroups()),
                         groupAccess(getZeros(), axes, getGroups())}};
  for (const Packing::Part &part : Packing(*this).others) {
    word[getAxis()] = axes[getAxis()].floorDiv(part.step * part.fieldsPerWord()) + part.firstWord;
    definition.accesses.push_back({getInput(), word});
  }
  return definition;
}

namespace {

std::pair<int, OperandKind> signatureOf(Function function) {
  // NOLINTBEGIN(bugprone-branch-clone): many functions have the same signature
  switch (function) {
#define FUNCTION(name, spelling, arity, kind, ...)                                                 \
  case Function::name:                                                                             \
    return {arity, OperandKind::kind};
#include "pumice/Graph/IR/Functions.def"
  default:
    return {function == Function::Select ? 3 : 1, OperandKind::Any};
  }
  // NOLINTEND(bugprone-branch-clone)
}

} // namespace

int arityOf(Function function) { return signatureOf(function).first; }

OperandKind operandKindOf(Function function) { return signatureOf(function).second; }

TypedAttr identityOf(Function combiner, Type type) {
  if (combiner == Function::Add || combiner == Function::Mul)
    return scalarAttr(type, combiner == Function::Mul ? 1 : 0);
  bool lowest = combiner == Function::Max;
  if (isa<FloatType>(type))
    return scalarAttr(type, lowest ? -HUGE_VAL : HUGE_VAL);
  unsigned bits = type.getIntOrFloatBitWidth();
  if (type.isUnsignedInteger() || bits == 1)
    return IntegerAttr::get(type, lowest ? APInt::getMinValue(bits) : APInt::getMaxValue(bits));
  return IntegerAttr::get(type,
                          lowest ? APInt::getSignedMinValue(bits) : APInt::getSignedMaxValue(bits));
}

TypedAttr scalarAttr(Type type, double value) {
  if (isa<FloatType>(type))
    return FloatAttr::get(type, value);
  APInt whole(64, static_cast<int64_t>(value), /*isSigned=*/true);
  return IntegerAttr::get(type, whole.trunc(type.getIntOrFloatBitWidth()));
}

} // namespace pumice::graph
