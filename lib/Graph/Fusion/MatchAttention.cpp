// The match works backwards from the last matmul:
//
// 1. Its left operand must be a softmax over the keys, in one of the forms that exporters write.
// 2. The softmax's input must follow from another matmul through element-wise ops and reshapes.
// 3. No other op may read anything in between, because the kernel will store none of it.

#include "MatchAttention.h"

#include "pumice/Graph/Analysis/Matching.h"

namespace pumice::graph {
namespace {

/// No model takes more ops than this to scale, cap and mask its scores.
constexpr int kMaxScoringDepth = 24;
constexpr double kInfinityBits = 0x7f800000, kMagnitudeBits = 0x7fffffff;

/// Whether `bits` is `x` as an integer without its sign, which is how IsNaN and IsInf are imported.
bool isMagnitudeOf(Value bits, Value x) {
  MapOp masked = mapOf(bits, Function::BitAnd);
  MapOp word = masked ? mapOf(masked.getOperand(0), Function::Bitcast) : nullptr;
  return word && isLiteral(masked.getOperand(1), kMagnitudeBits) &&
         elementTypeOf(word.getOperand(0)).isF32() &&
         skipFloatCasts(word.getOperand(0)) == skipFloatCasts(x);
}

/// Matches select(isNaN(x), 0, x) if the comparison is Less, or select(isInfinite(x), 0, x) if it
/// is Equal. Returns x, or null.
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

/// Whether the op leaves each element of this operand at its place in row-major order, and in its
/// matrix.
bool keepsPlace(Operation *op, Value operand) {
  Extents from = extentsOf(operand), to = extentsOf(op->getResult(0));
  if (isa<MapOp>(op))
    return from == to;
  return isa<ReshapeOp>(op) && from.size() >= 2 &&
         from.part(from.size() - 2) == to.part(to.size() - 2);
}

class AttentionMatcher {
public:
  explicit AttentionMatcher(MatMulOp output) : match{.output = output} {}

  std::optional<AttentionMatch> run() {
    Value probabilities = skipFloatCasts(match.output.getLhs());
    Operation *nanGuard = nullptr;
    if (Value x = isFloat(match.output) ? beforeGuard(probabilities, Function::Less) : Value()) {
      nanGuard = probabilities.getDefiningOp();
      probabilities = skipFloatCasts(x);
    }
    if (!matchSoftmax(probabilities) || !followsQueryKey(scores, kMaxScoringDepth))
      return std::nullopt;
    markSoftmax(match.output.getLhs());
    if (nanGuard)
      match.roles[nanGuard] = Role::NanGuard;
    if (sumFloor)
      match.roles[sumFloor] = Role::SumFloor;
    if (!isSelfContained() || !hasSupportedShape())
      return std::nullopt;
    match.roles[match.output] = Role::Anchor;
    return match;
  }

private:
  /// Matches exp(x - max) / sum, or the safe form that gives zeros for a row of minus infinity.
  bool matchSoftmax(Value probabilities) {
    MapOp quotient = mapOf(probabilities, Function::Div);
    MapOp powers = quotient ? mapOf(quotient.getOperand(0), Function::Exp) : nullptr;
    MapOp shifted = powers ? mapOf(powers.getOperand(0), Function::Sub) : nullptr;
    if (!shifted)
      return false;
    scores = shifted.getOperand(0);
    Value maximum = shifted.getOperand(1), sum = quotient.getOperand(1);
    if (MapOp floor = mapOf(sum, Function::Max); floor && isLiteral(floor.getOperand(1), 1)) {
      sumFloor = floor;
      sum = floor.getOperand(0);
      maximum = beforeGuard(maximum, Function::Equal);
    }
    return maximum && reducesKeys(maximum, Function::Max, scores) &&
           reducesKeys(sum, Function::Add, powers) && extentsOf(probabilities) == extentsOf(scores);
  }

  /// Whether the value follows from the matmul of queries and keys, which is the first matmul that
  /// the search meets. The ops on the way get their role.
  bool followsQueryKey(Value value, int depth) {
    Operation *op = value.getDefiningOp();
    if (!op || depth == 0)
      return false;
    if (!seen.insert(op).second)
      return match.roles.contains(op);
    if (auto matmul = dyn_cast<MatMulOp>(op); matmul && isFloat(matmul) && !match.queryKey) {
      match.queryKey = matmul;
      match.roles[op] = Role::QueryKey;
      return true;
    }
    bool follows = false;
    for (Value operand : op->getOperands())
      follows |= isa<MapOp, ReshapeOp>(op) && keepsPlace(op, operand) &&
                 followsQueryKey(operand, depth - 1);
    if (follows)
      match.roles[op] = Role::Scores;
    return follows;
  }

  void markSoftmax(Value value) {
    Operation *op = value.getDefiningOp();
    if (!isConstant(value) && match.roles.try_emplace(op, Role::Softmax).second)
      for (Value operand : op->getOperands())
        markSoftmax(operand);
  }

  bool isSelfContained() {
    auto isInside = [&](OpOperand &use) {
      const auto *user = match.roles.find(use.getOwner());
      if (user == match.roles.end())
        return use.getOwner() == match.output && use.getOperandNumber() == 0;
      return user->second != Role::Scores || keepsPlace(use.getOwner(), use.get());
    };
    return llvm::all_of(llvm::make_first_range(match.roles),
                        [&](Operation *op) { return llvm::all_of(op->getUses(), isInside); });
  }

  /// Nothing may be broadcast between the matmuls, and the heads must have fixed sizes.
  bool hasSupportedShape() {
    Extents all = extentsOf(scores), result = extentsOf(match.output);
    return extentsOf(match.queryKey) == all &&
           result.part(0, result.size() - 2) == all.part(0, all.size() - 2) &&
           result.back().isFixed() && extentsOf(match.queryKey.getLhs()).back().isFixed();
  }

  AttentionMatch match;
  /// The softmax's input.
  Value scores;
  Operation *sumFloor = nullptr;
  DenseSet<Operation *> seen;
};

} // namespace

std::optional<AttentionMatch> matchAttention(MatMulOp output) {
  return AttentionMatcher(output).run();
}

} // namespace pumice::graph
