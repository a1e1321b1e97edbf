// Proves from a mask which keys a query cannot see, so that kernels need not visit them.
//
// The search follows the scores back through additions to a select of minus infinity, and through
// the select's ands and ors to a comparison. Both sides of that must be sums of iotas and sizes, in
// which the query and the key occur only as key - query. For example, select(q + past < k, -inf, x)
// masks every key from q + past + 1 on. The start of a sliding window is the same, with the query
// and the key exchanged.

#include "pumice/Graph/Analysis/Attention.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"

namespace pumice::graph {
namespace {

/// Reads masks as inequalities between the positions of a query and a key.
class CausalMaskMatcher {
public:
  CausalMaskMatcher(Value scores, bool isMirrored)
      : isMirrored(isMirrored), space(scores.getContext(), shapeOf(scores)),
        axes(axisVariables(scores.getContext(), rankOf(scores))) {}

  std::optional<CausalBound> run(Value scores) const { return matchMasked({scores, axes}); }

private:
  struct Element {
    Value tensor;
    Coordinates at;

    Element operand(size_t number) const {
      Access access = tensor.getDefiningOp<Computation>().define().accesses[number];
      return {access.source, compose(access.coordinates, at)};
    }
    /// Looks through views without padding, and through casts between floats.
    Element source() const {
      ResolvedAccess resolved = resolveAccess(tensor, at);
      if (!resolved.paddings.empty())
        return *this;
      Element element{resolved.source, resolved.coordinates};
      MapOp cast = mapOf(element.tensor, Function::Cast);
      return cast && isFloat(cast) && isFloat(cast.getOperand(0)) ? element.operand(0).source()
                                                                  : element;
    }
  };

  /// Returns the bound from which a float is minus infinity.
  std::optional<CausalBound> matchMasked(const Element &element, int steps = kMaxSteps) const {
    Element score = element.source();
    std::optional<CausalBound> found;
    if (steps == 0)
      return found;
    if (mapOf(score.tensor, Function::Add)) {
      found = matchMasked(score.operand(1), steps - 1);
      return found ? found : matchMasked(score.operand(0), steps - 1);
    }
    if (!mapOf(score.tensor, Function::Select))
      return found;
    for (bool outcome : {true, false}) {
      if (!isLiteral(score.operand(outcome ? 1 : 2).source().tensor, -HUGE_VAL))
        continue;
      found = matchMasked(score.operand(outcome ? 2 : 1), steps - 1);
      return found ? found : matchCondition(score.operand(0), outcome, steps - 1);
    }
    return found;
  }

  /// Returns the bound from which a boolean has the given outcome.
  std::optional<CausalBound> matchCondition(const Element &element, bool outcome, int steps) const {
    Element test = element.source();
    if (steps > 0 && mapOf(test.tensor, outcome ? Function::Max : Function::Min)) {
      std::optional<CausalBound> found = matchCondition(test.operand(0), outcome, steps - 1);
      return found ? found : matchCondition(test.operand(1), outcome, steps - 1);
    }
    // Trilu gives select(c, x, false), and a negation is select(c, false, true) or c == false.
    for (size_t arm : {1, 2})
      if (steps > 0 && mapOf(test.tensor, Function::Select) &&
          isLiteral(test.operand(arm).source().tensor, outcome ? 1 : 0))
        return matchCondition(test.operand(0), arm == 1, steps - 1);
    if (steps > 0 && mapOf(test.tensor, Function::Equal) &&
        elementTypeOf(test.operand(0).tensor).isInteger(1) && isLiteral(test.operand(1).tensor, 0))
      return matchCondition(test.operand(0), !outcome, steps - 1);
    bool isStrict = !!mapOf(test.tensor, Function::Less);
    if (!isStrict && !mapOf(test.tensor, Function::LessEqual))
      return std::nullopt;
    // The comparison has the outcome once `rising` has reached `limit`, or has passed it.
    Index rising = indexOf(test.operand(outcome ? 1 : 0), steps);
    Element limit = test.operand(outcome ? 0 : 1);
    if (!rising)
      return std::nullopt;
    CausalBound bound;
    Index known = indexOf(limit, steps), query = axes.end()[-2], key = axes.back();
    if (isMirrored)
      std::swap(query, key);
    if (!known) {
      bound = {.batchOffset = limit.tensor, .batchCoordinates = space.simplify(limit.at)};
      if (isMirrored || !elementTypeOf(limit.tensor).isSignlessInteger(32) ||
          dependsOn(bound.batchCoordinates, query) || dependsOn(bound.batchCoordinates, key))
        return std::nullopt;
      known = space.constant(0);
    }
    Index offset = space.simplify(known - rising + key - query + (isStrict == outcome ? 1 : 0));
    if (!offset.isSymbolicOrConstant())
      return std::nullopt;
    bound.offset = Extent(offset);
    bound.comparison = test.tensor;
    bound.comparisonCoordinates = space.simplify(test.at);
    bound.outcome = outcome;
    return bound;
  }

  /// Returns an integer element as an index expression, or null unless it is a sum of iotas and
  /// sizes.
  Index indexOf(const Element &element, int steps) const {
    Element number = element.source();
    Type type = elementTypeOf(number.tensor);
    if (steps == 0 || !(type.isSignlessInteger(32) || type.isSignlessInteger(64)))
      return {};
    if (auto literal = dyn_cast_if_present<IntegerAttr>(literalOf(number.tensor)))
      return llvm::isInt<30>(literal.getInt()) ? space.constant(literal.getInt()) : Index();
    if (auto index = number.tensor.getDefiningOp<IndexOp>()) {
      ArrayRef<Index> all = index.getMap().getResults();
      return all.size() == 1 ? compose(all, number.at)[0] : Index();
    }
    if (mapOf(number.tensor, Function::Cast))
      return indexOf(number.operand(0), steps - 1);
    bool adds = !!mapOf(number.tensor, Function::Add);
    if (!adds && !mapOf(number.tensor, Function::Sub))
      return {};
    Index a = indexOf(number.operand(0), steps - 1), b = indexOf(number.operand(1), steps - 1);
    return a && b ? a + b * (adds ? 1 : -1) : Index();
  }

  /// Each step may double the search.
  static constexpr int kMaxSteps = 8;

  bool isMirrored;
  IndexSpace space;
  Coordinates axes;
};

} // namespace

std::optional<CausalBound> CausalBound::of(const Attention &attention) {
  return CausalMaskMatcher(attention.scores, /*isMirrored=*/false).run(attention.scores);
}

std::optional<Extent> findWindowStart(const Attention &attention) {
  // Key k is seen only by the queries q < k + offset.
  std::optional<CausalBound> bound =
      CausalMaskMatcher(attention.scores, /*isMirrored=*/true).run(attention.scores);
  return bound ? std::optional(1 - bound->offset) : std::nullopt;
}

} // namespace pumice::graph
