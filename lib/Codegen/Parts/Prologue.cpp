#include "Prologue.h"

#include "WorkgroupReduce.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

/// The texels that a thread has in flight. They take half of its registers in a full workgroup.
constexpr int64_t kMaxStepLoads = 16;

/// The element of a tensor in that layout, or the four for coordinates that depend on the
/// component.
Val readElements(kernel::Builder &k, const Layout &layout, ArrayRef<Index> at,
                 function_ref<Val(Index)> readTexel) {
  auto [texel, component] = layout.addressOf(k.space, at);
  if (dependsOn(texel, k.component()) ||
      (component != k.component() && dependsOn(component, k.component())))
    return k.vector(kComponents, [&](int64_t each) {
      return readElements(k, layout, k.atComponent(at, each), readTexel);
    });
  Val value = readTexel(k.clamp(texel[0], layout.getTexelCount()));
  return component == k.component()
             ? value
             : k.make<vector::ExtractOp>(value, OpFoldResult(k.emit(component)));
}

/// This member's share of each component of the texel.
Vals reduceTexel(kernel::Builder &k, Evaluator &group, const PrologueReduction &stage, Index texel,
                 Index member) {
  const auto &[result, definition, componentTerm, terms, layout, teams] = stage;
  Coordinates at(rankOf(result));
  Coordinates stored = k.space.delinearize(texel, layout.getStoredShape());
  for (auto [axis, coordinate] : llvm::zip_equal(layout.getOrder(), stored))
    at[axis] = coordinate;
  int64_t axis = layout.getContiguousAxis(), extent = shapeOf(result)[axis];
  Index first = at[axis] * kComponents;

  // The elements that this thread reduces side by side, as texels of terms or as one of results.
  SmallVector<Coordinates> places;
  for (int64_t component : llvm::seq(componentTerm ? std::min(kComponents, extent) : 1)) {
    at[axis] = componentTerm ? k.clamp(first + component, extent) : first + k.component();
    places.push_back(at);
  }
  Type type = elementTypeOf(result);
  auto combine = [&](Val a, Val b) { return applyFunction(definition.combiner, type, {a, b}); };
  Val identity = k.texel(k.constant(graph::identityOf(definition.combiner, type)));

  int64_t length = product(terms), share = ceilDiv(length, teams.size);
  int64_t loads = teams.threads > kPhoneThreads ? kMaxStepLoads : kMaxStepLoads / 2;
  int64_t steps = ceilDiv(share * std::ssize(places), loads), unroll = ceilDiv(share, steps);
  Vals sums = k.loop(steps, Vals(places.size(), identity), [&](Index step, Vals partial) {
    for (int64_t position : llvm::seq(unroll)) {
      Index number = (step * unroll + position) * teams.size + member;
      Coordinates term = k.delinearize(number, terms);
      Bounds exists = {{number, length}};
      if (componentTerm) {
        term[*componentTerm] = term[*componentTerm] * kComponents + k.component();
        exists.push_back({term[*componentTerm], definition.reduction[*componentTerm]});
      }
      Val mask = k.mask(exists);
      for (auto [place, sum] : llvm::zip_equal(places, partial)) {
        Coordinates point = place;
        point.append(term);
        sum = combine(sum, select(mask, group.bodyAt(definition, type, point), identity));
      }
    }
    return partial;
  });

  if (!componentTerm)
    return {sums[0][0], sums[0][1], sums[0][2], sums[0][3]};
  return llvm::map_to_vector(
      sums, [&](Val sum) { return combine(combine(sum[0], sum[1]), combine(sum[2], sum[3])); });
}

} // namespace

void buildPrologueReduction(kernel::Builder &k, Evaluator &group, const PrologueReduction &stage,
                            Index thread) {
  const Teams &teams = stage.teams;
  int64_t count = stage.layout.getTexelCount();
  WorkgroupReduce board(k, teams, thread, count, stage.definition.combiner);
  k.repeat(ceilDiv(count, teams.count()), [&](Index round) {
    Index texel = round * teams.count() + teams.teamOf(thread);
    Index member = teams.memberOf(thread);
    // Teams without a texel would only take bandwidth from the others.
    k.when(count > 1 ? k.mask({{texel, count}}) : Val(), [&] {
      board.write(texel, reduceTexel(k, group, stage, k.clamp(texel, count), member));
    });
  });
  // A lone texel, such as the statistics of a norm, is read once and stays in registers.
  board.reduce(count == 1 ? kRadix : 1);
  Val only = count == 1 ? board.read(k.space.constant(0)) : Val();
  group.provide(stage.result, [&k, board, only, layout = stage.layout](ArrayRef<Index> at) {
    return readElements(k, layout, at,
                        [&](Index texel) { return only ? only : board.read(texel); });
  });
}

} // namespace pumice::codegen
