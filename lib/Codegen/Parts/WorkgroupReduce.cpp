#include "WorkgroupReduce.h"

namespace pumice::codegen {

using namespace kernel;

Val WorkgroupReduce::readPartial(Index inner, Index outer, Index part) const {
  return k.read(array, layout.at(inner, outer, part))
      .convert<arith::BitcastOp>(arithmeticType(combiner.type));
}

void WorkgroupReduce::writePartial(Index inner, Index outer, Index part, Val value) const {
  Type stored = getElementTypeOrSelf(elementTypeOf(array));
  k.write(array, layout.at(inner, outer, part), value.convert<arith::BitcastOp>(stored));
}

Val WorkgroupReduce::combine(Index inner, Index outer, int64_t step, Index first) const {
  Val total = readPartial(inner, outer, first);
  for (int64_t part = step; part < layout.parts; part += step)
    total = combiner(total, readPartial(inner, outer, first + part));
  return total;
}

void WorkgroupReduce::write(ArrayRef<Val> values) const {
  for (int64_t i : llvm::seq(std::ssize(values)))
    writePartial(teams.teamOf(thread), k.space.constant(i), teams.memberOf(thread), values[i]);
}

void WorkgroupReduce::writeComponents(Index inner, ArrayRef<Val> components) const {
  int64_t width = teams.subgroupWidth();
  Vals values = llvm::map_to_vector(
      components, [&](Val value) { return width > 1 ? combiner.acrossSubgroup(value) : value; });
  values.resize(kComponents, k.constant(k.f32, 0));
  Index member = teams.memberOf(thread);
  k.when(k.mask({{inner, layout.inner}, {member % width, 1}}),
         [&] { writePartial(inner, {}, member.floorDiv(width), k.vector(values)); });
}

void WorkgroupReduce::reduce(int64_t maxPartials) {
  k.barrier();
  while (layout.parts > maxPartials) {
    // A thread overwrites only the first of the partial results that it alone reads.
    int64_t remaining = ceilDiv(layout.parts, kRadix), items = layout.inner * remaining;
    k.repeat(ceilDiv(items, teams.threads), [&](Index iteration) {
      Index item = iteration * teams.threads + thread;
      Index inner = item % layout.inner, part = item.floorDiv(layout.inner);
      k.when(k.mask({{item, items}}),
             [&] { writePartial(inner, {}, part, combine(inner, {}, remaining, part)); });
    });
    layout.parts = remaining;
    k.barrier();
  }
}

void WorkgroupReduce::allReduce(MutableArrayRef<Val> values) {
  write(values);
  reduce();
  for (int64_t i : llvm::seq(std::ssize(values)))
    values[i] = read(teams.teamOf(thread), k.space.constant(i));
}

Val WorkgroupReduce::butterflyReduce(kernel::Builder &k, const Teams &teams, Index thread,
                                     Combiner combiner, Val value, Value &array) {
  if (teams.subgroupWidth() > 1)
    value = combiner.acrossSubgroup(value);
  // In each round, the members whose numbers differ in one digit combine their values.
  for (int64_t done = teams.subgroupWidth(); done < teams.size; done *= kRadix) {
    int64_t radix = std::min(kRadix, teams.size / done);
    int64_t inner = teams.areInterleaved ? done * teams.count() : done;
    // The array holds words, because the reductions that reuse it may differ in their types.
    if (array)
      k.barrier();
    else
      array = k.shared(value.typeWith(k.i32), teams.threads);
    WorkgroupReduce round(k, teams, thread, {teams.threads / (radix * inner), radix, inner},
                          combiner, array);
    k.write(array, thread, value.convert<arith::BitcastOp>(k.i32));
    round.reduce();
    value = round.read(thread % inner, thread.floorDiv(radix * inner));
  }
  return value;
}

void WorkgroupReduce::reduceRecords(int64_t width, Merge merge) {
  while (layout.parts > 1) {
    k.barrier();
    WorkgroupReduce from = *this;
    layout = layout.nextRound();
    int64_t rows = layout.outer / teams.count();
    Extents items = {rows, layout.parts, width};
    k.repeat(ceilDiv(items.count(), teams.size), [&](Index iteration) {
      Index item = iteration * teams.size + teams.memberOf(thread);
      k.when(k.mask(Bound{item, items.count()}), [&] {
        Coordinates at = k.delinearize(item, items);
        Index outer = teams.teamOf(thread) * rows + at[0];
        merge(at[0], at[1], at[2], from.parts() / parts(), [&](int64_t i, Index inner) {
          return from.readPartial(inner, outer, at[1] + i * parts());
        });
      });
    });
  }
}

} // namespace pumice::codegen
