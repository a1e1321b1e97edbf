#include "pumice/Graph/Analysis/ScoreInputs.h"

namespace pumice::graph {
namespace {

class InputFinder {
public:
  InputFinder(const Attention &attention, const std::optional<CausalBound> &bound)
      : attention(attention), bound(bound),
        space(attention.scores.getContext(), shapeOf(attention.scores)),
        axes(axisVariables(space.getContext(), rankOf(attention.scores))) {}

  SmallVector<ScoreInput, 2> run() {
    visit(attention.scores, axes);
    return inputs;
  }

private:
  void visit(Value tensor, const Coordinates &at) {
    if (literalOf(tensor) || tensor.getDefiningOp() == attention.queryKey ||
        llvm::is_contained(visited, std::pair(tensor, at)))
      return;
    visited.emplace_back(tensor, at);
    if (!Attention::isScoring(tensor)) {
      inputs.push_back(
          {tensor, at, varies(tensor, at, axes.end()[-2]), varies(tensor, at, axes.back())});
      return;
    }
    for (const Access &access : tensor.getDefiningOp<Computation>().define().accesses)
      visit(access.source, space.simplify(compose(access.coordinates, at)));
  }

  /// Whether an element may differ along an axis of the scores. It looks through broadcasts.
  bool varies(Value tensor, const Coordinates &at, Index axis) const {
    if (!dependsOn(at, axis) || literalOf(tensor) ||
        (bound && tensor == bound->comparison && at == bound->comparisonCoordinates))
      return false;
    auto op = tensor.getDefiningOp<Computation>();
    if (!op || !(isView(op) || isa<MapOp>(op)))
      return true;
    return llvm::any_of(op.define().accesses, [&](const Access &access) {
      return access.fill || !access.gathers.empty() ||
             varies(access.source, space.simplify(compose(access.coordinates, at)), axis);
    });
  }

  const Attention &attention;
  const std::optional<CausalBound> &bound;
  IndexSpace space;
  Coordinates axes;
  SmallVector<std::pair<Value, Coordinates>, 4> visited;
  SmallVector<ScoreInput, 2> inputs;
};

} // namespace

SmallVector<ScoreInput, 2> scoreInputsOf(const Attention &attention,
                                         const std::optional<CausalBound> &bound) {
  return InputFinder(attention, bound).run();
}

} // namespace pumice::graph
