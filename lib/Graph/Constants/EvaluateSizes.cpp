// Evaluates shape arithmetic at compile time, so that it need not run on the device. It interprets
// the ops' Definitions on symbolic extents:
//
//   concat(index [batch], index [length]) * [1, 2]  ->  index [batch, length * 2]

#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/Indices/Symbols.h"

namespace pumice::graph {
namespace {

/// A tensor with more elements than this is not treated as a list of sizes.
constexpr int64_t kMaxSizes = 64;

using Size = std::optional<Extent>;

bool holdsSizes(Value value) {
  return isa<RankedTensorType>(value.getType()) && isa<IntegerType>(elementTypeOf(value)) &&
         !elementTypeOf(value).isUnsignedInteger(64) && sizeOf(value) <= kMaxSizes &&
         extentsOf(value).areFixed();
}

/// Casts a size to `type`. Returns nothing if it may not fit.
Size convert(const Extent &value, Type type) {
  unsigned bits = type.getIntOrFloatBitWidth();
  if (bits == 1)
    return 1 - isEqual(value, 0);
  auto fits = [&](int64_t end) {
    return type.isUnsignedInteger() ? end >= 0 && llvm::isUIntN(bits, end)
                                    : llvm::isIntN(bits, end);
  };
  return fits(value.range().min) && fits(value.range().max) ? Size(value) : std::nullopt;
}

/// Divides two non-negative extents. Kernels compute in 32 bits and the host in 64. So if an
/// operand may exceed 32 bits, the quotient q is wrapped in the symbol max(q, 0), which the host
/// evaluates.
Extent divide(const Extent &a, const Extent &b, MLIRContext *context) {
  Extent quotient = floorDiv(a, b);
  if (quotient.isFixed() || std::max(a.bound(), b.bound()) <= kMaxElements)
    return quotient;
  return findExtreme(quotient.toIndex(context), getAffineConstantExpr(0, context), /*isMax=*/true,
                     quotient.range());
}

Size apply(Function function, const Extent &a, const Extent &b, MLIRContext *context) {
  switch (function) {
  case Function::Cast:
    return a;
  case Function::Neg:
    return -a;
  case Function::Abs:
    return max(a, -a);
  case Function::Add:
    return a + b;
  case Function::Sub:
    return a - b;
  case Function::Mul:
    return a * b;
  case Function::Div:
    if (b.range().min < 0)
      return std::nullopt;
    return divide(max(a, 0), b, context) - divide(max(-a, 0), b, context);
  case Function::Max:
    return max(a, b);
  case Function::Min:
    return min(a, b);
  case Function::Equal:
    return isEqual(a, b);
  case Function::Less:
    return isLess(a, b);
  case Function::LessEqual:
    return 1 - isLess(b, a);
  default:
    return std::nullopt;
  }
}

Size elementOf(Value tensor, const Extents &at, TypedAttr fill = {}) {
  if (!at.areFixed())
    return std::nullopt;
  int64_t position = 0;
  for (auto [coordinate, extent] : llvm::zip_equal(at.bounds(), shapeOf(tensor))) {
    if (coordinate < 0 || coordinate >= extent)
      return fill ? Size(cast<IntegerAttr>(fill).getValue().getSExtValue()) : std::nullopt;
    position = position * extent + coordinate;
  }
  return (*sizesOf(tensor))[position];
}

Extents evaluateAt(ArrayRef<Index> map, ArrayRef<Index> point) {
  Coordinates values = compose(map, point);
  return Extents(values.begin(), values.end());
}

Size read(const Access &access, ArrayRef<Index> point) {
  Extents at = evaluateAt(access.coordinates, point);
  for (const Access::Gather &gather : access.gathers) {
    Size index = elementOf(gather.indices, evaluateAt(gather.coordinates, point));
    if (!index)
      return std::nullopt;
    at[gather.axis] = *index + (index->bound() < 0 ? shapeOf(access.source)[gather.axis] : 0);
  }
  return elementOf(access.source, at, access.fill);
}

Size bodyAt(const Definition &definition, ArrayRef<Index> point) {
  Extents arguments;
  for (const Access &access : definition.accesses) {
    Size argument = read(access, point);
    if (!argument)
      return std::nullopt;
    arguments.push_back(*argument);
  }
  if (definition.body == Function::Select)
    return arguments[2] + arguments[0] * (arguments[1] - arguments[2]);
  MLIRContext *context = definition.accesses[0].source.getContext();
  Size result = arguments[0];
  if (arityOf(definition.body) == 1)
    return apply(definition.body, *result, 0, context);
  for (const Extent &argument : llvm::drop_begin(arguments))
    result = result ? apply(definition.body, *result, argument, context) : result;
  return result;
}

} // namespace

std::optional<Extents> sizesOf(Value value) {
  if (!holdsSizes(value))
    return std::nullopt;
  if (auto index = value.getDefiningOp<IndexOp>())
    return evaluateSizes(index);
  return isConstant(value) ? std::optional(Extents(evaluateIntegers(value))) : std::nullopt;
}

std::optional<Extents> evaluateSizes(Computation op) {
  Value result = op->getResult(0);
  if (!holdsSizes(result) || !llvm::all_of(op->getOperands(), sizesOf))
    return std::nullopt;
  Definition definition = op.define();
  Extents domain = joined(extentsOf(result), definition.reduction), sizes;
  int64_t terms = definition.reduction.count().bound();
  IndexSpace space(op.getContext());
  for (int64_t position : llvm::seq(sizeOf(result) * terms)) {
    Coordinates point = space.delinearize(space.constant(position), domain);
    ArrayRef<Index> indices = definition.indices;
    Size size = indices.empty() ? bodyAt(definition, point)
                                : evaluateAt(indices[position % indices.size()], point)[0];
    if (size && position % terms != 0)
      size = apply(definition.combiner, sizes.pop_back_val(), *size, op.getContext());
    if (size)
      size = convert(*size, elementTypeOf(result));
    if (!size)
      return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

} // namespace pumice::graph
