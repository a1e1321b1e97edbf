#include "pumice/Graph/Analysis/Attention.h"

#include "pumice/Graph/Analysis/Matching.h"

namespace pumice::graph {
namespace {

/// No model takes more ops than this to scale, cap and mask its scores.
constexpr int kMaxScoringSteps = 24;
constexpr double kInfinityBits = 0x7f800000, kMagnitudeBits = 0x7fffffff;

Value beforeCasts(Value value) {
  MapOp cast = mapOf(value, Function::Cast);
  return cast && isFloat(cast.getOperand(0)) ? beforeCasts(cast.getOperand(0)) : value;
}

/// Whether these are the bits of `x` without the sign, by which NaN and infinity are told.
bool isMagnitudeOf(Value bits, Value x) {
  MapOp masked = mapOf(bits, Function::BitAnd);
  MapOp word = masked ? mapOf(masked.getOperand(0), Function::Bitcast) : nullptr;
  return word && isLiteral(masked.getOperand(1), kMagnitudeBits) &&
         elementTypeOf(word.getOperand(0)).isF32() &&
         beforeCasts(word.getOperand(0)) == beforeCasts(x);
}

/// The x of select(isNaN(x), 0, x) for Less, and of select(isInfinite(x), 0, x) for Equal.
Value beforeGuard(Value value, Function comparison) {
  MapOp guard = mapOf(value, Function::Select);
  MapOp test = guard ? mapOf(guard.getOperand(0), comparison) : nullptr;
  if (!test || !isLiteral(guard.getOperand(1), 0) ||
      extentsOf(guard.getOperand(2)) != extentsOf(value))
    return {};
  unsigned bits = comparison == Function::Less ? 1 : 0;
  bool guards = isLiteral(test.getOperand(1 - bits), kInfinityBits) &&
                isMagnitudeOf(test.getOperand(bits), guard.getOperand(2));
  return guards ? guard.getOperand(2) : Value();
}

bool reducesKeys(Value value, Function combiner, Value input) {
  auto reduce = value.getDefiningOp<ReduceOp>();
  return reduce && reduce.getCombiner() == combiner && reduce.getInput() == input &&
         reduce.getAxes().equals(rankOf(input) - 1);
}

/// exp(x - peak) / sum, or the form that gives zeros for a row of minus infinity.
bool matchSoftmax(Value weights, Attention &found) {
  MapOp quotient = mapOf(weights, Function::Div);
  MapOp powers = quotient ? mapOf(quotient.getOperand(0), Function::Exp) : nullptr;
  MapOp shifted = powers ? mapOf(powers.getOperand(0), Function::Sub) : nullptr;
  if (!shifted)
    return false;
  found.scores = shifted.getOperand(0);
  Value peak = shifted.getOperand(1), sum = quotient.getOperand(1);
  if (MapOp floor = mapOf(sum, Function::Max); floor && isLiteral(floor.getOperand(1), 1)) {
    found.floorsSum = true;
    sum = floor.getOperand(0);
    peak = beforeGuard(peak, Function::Equal);
  }
  return peak && reducesKeys(peak, Function::Max, found.scores) &&
         reducesKeys(sum, Function::Add, powers) && extentsOf(weights) == extentsOf(found.scores);
}

void collectSoftmax(Value value, Attention &found) {
  if (value != found.scores && !isConstant(value) && found.softmax.insert(value.getDefiningOp()))
    for (Value operand : value.getDefiningOp()->getOperands())
      collectSoftmax(operand, found);
}

/// Whether the op leaves each element of this operand at its place in row-major order, and in its
/// matrix.
bool keepsPlace(Operation *op, Value operand) {
  Extents from = extentsOf(operand), to = extentsOf(op->getResult(0));
  if (isa<MapOp>(op))
    return from == to;
  return isa<ReshapeOp>(op) && from.size() >= 2 &&
         from.part(from.size() - 2) == to.part(to.size() - 2);
}

class ScoringSearch {
public:
  explicit ScoringSearch(Attention &found) : found(found) {}

  /// Whether the value follows from the product, which is the first one that turns up.
  bool follows(Value value, int steps = kMaxScoringSteps) {
    Operation *op = value.getDefiningOp();
    if (!op || steps == 0)
      return false;
    if (!seen.insert(op).second)
      return found.isScoring(value);
    if (auto product = dyn_cast<MatMulOp>(op); product && isFloat(product) && !found.product) {
      found.product = product;
      return true;
    }
    bool reaches = false;
    for (Value operand : op->getOperands())
      reaches |=
          isa<MapOp, ReshapeOp>(op) && keepsPlace(op, operand) && follows(operand, steps - 1);
    if (reaches)
      found.scoring.insert(op);
    return reaches;
  }

private:
  Attention &found;
  DenseSet<Operation *> seen;
};

bool isSelfContained(Attention &found) {
  auto isReadInside = [&](Operation *op) {
    return llvm::all_of(op->getUses(), [&](OpOperand &use) {
      Operation *user = use.getOwner();
      if (found.scoring.contains(user))
        return keepsPlace(user, use.get());
      return found.softmax.contains(user) || (user == found.mixture && use.getOperandNumber() == 0);
    });
  };
  return isReadInside(found.product) && llvm::all_of(found.scoring, isReadInside) &&
         llvm::all_of(found.softmax, isReadInside);
}

} // namespace

bool isSoftmaxMaximum(ReduceOp peak) {
  auto onlyReader = [](Operation *op, Function function) {
    bool isMapped = op && op->hasOneUse() && isa<MapOp>(*op->user_begin());
    return isMapped ? mapOf(op->user_begin()->getResult(0), function) : nullptr;
  };
  MapOp shifted = onlyReader(peak, Function::Sub), powers = onlyReader(shifted, Function::Exp);
  if (!powers || peak.getCombiner() != Function::Max || shifted.getOperand(0) != peak.getInput())
    return false;
  auto isSum = [&](Operation *op) {
    auto sum = dyn_cast_if_present<ReduceOp>(op);
    return sum && sum.getCombiner() == Function::Add && sum.getInput() == powers &&
           sum.getAxes() == peak.getAxes();
  };
  return llvm::all_of(powers->getUsers(), [&](Operation *user) {
    auto quotient = dyn_cast<MapOp>(user);
    return isSum(user) || (quotient && quotient.getFunction() == Function::Div &&
                           isSum(quotient.getOperand(1).getDefiningOp()));
  });
}

std::optional<Attention> Attention::endingIn(MatMulOp mixture) {
  Attention found{.mixture = mixture};
  Value weights = beforeCasts(mixture.getLhs());
  if (Value guarded = isFloat(mixture) ? beforeGuard(weights, Function::Less) : Value()) {
    found.dropsNaN = true;
    weights = beforeCasts(guarded);
  }
  if (!matchSoftmax(weights, found) || !ScoringSearch(found).follows(found.scores))
    return std::nullopt;
  collectSoftmax(mixture.getLhs(), found);

  Extents result = extentsOf(mixture);
  if (!isSelfContained(found) || extentsOf(found.product) != extentsOf(found.scores) ||
      result.part(0, result.size() - 2) != found.batch() || !result.back().isFixed() ||
      !extentsOf(found.product.getLhs()).back().isFixed())
    return std::nullopt;
  // Kernels keep scores in f32, where rounding them would only take time.
  found.scores = beforeCasts(found.scores);
  return found;
}

std::optional<Attention> Attention::of(GroupOp group) {
  auto products = llvm::to_vector(group.getBody()->getOps<MatMulOp>());
  return products.size() == 2 ? endingIn(products.back()) : std::nullopt;
}

} // namespace pumice::graph
