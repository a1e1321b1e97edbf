#ifndef PUMICE_LIB_CODEGEN_PARTS_WORKGROUPREDUCE_H
#define PUMICE_LIB_CODEGEN_PARTS_WORKGROUPREDUCE_H

#include "Accumulator.h"
#include "pumice/Schedule/Analysis/SharedMemory.h"

namespace pumice::codegen {

/// Reduces the partial results of each team's members through shared memory. Threads write() their
/// partial results, all call reduce(), and then any thread can read() any output. The order is
/// fixed, so all threads that read an output get the same bits.
///
/// Methods that have "reduce" in their names contain barriers, so every thread must call them.
class WorkgroupReduce {
public:
  /// Uses an existing shared array, whose elements may be of another 32-bit type.
  WorkgroupReduce(kernel::Builder &k, const Teams &teams, Index thread, PartialResults layout,
                  Combiner combiner, Value array)
      : k(k), teams(teams), thread(thread), layout(layout), combiner(combiner), array(array) {}
  /// Declares a shared array of vec4s.
  WorkgroupReduce(kernel::Builder &k, const Teams &teams, Index thread, PartialResults layout,
                  Combiner combiner)
      : WorkgroupReduce(k, teams, thread, layout, combiner,
                        k.shared(VectorType::get(kComponents, k.f32), layout.size())) {}

  /// Writes this thread's partial results. values[i] has `outer` i, and its team as `inner`.
  void write(ArrayRef<Val> values) const;
  /// Writes this thread's partial result for the first components of any output, or nothing if that
  /// is out of range. A subgroup within one team combines its values first, and writes once.
  void writeComponents(Index inner, ArrayRef<Val> components) const;
  /// Waits for the writes. Then runs a tree reduction in place, until each output has at most
  /// `maxPartials` partial results. The tree needs a layout whose `outer` is 1.
  void reduce(int64_t maxPartials = INT64_MAX);
  /// Combines the remaining partial results of one output.
  Val read(Index inner, Index outer = {}) const { return combine(inner, outer, 1, zero()); }

  /// Replaces each of this thread's values by its team's total.
  void allReduce(MutableArrayRef<Val> values);
  /// Returns the team's total in each member, for teams of any size. It uses subgroup operations if
  /// it can, and then a butterfly of radix kRadix. `array` is declared on first use, and reused.
  static Val butterflyReduce(kernel::Builder &k, const Teams &teams, Index thread,
                             Combiner combiner, Val value, Value &array);

  /// Merges one vec4 of `count` records of one of the team's rows, and writes it to the partial
  /// result `part`. read(i, inner) returns any vec4 of record i.
  using Merge = function_ref<void(Index row, Index part, Index vec4, int64_t count,
                                  function_ref<Val(int64_t i, Index inner)> read)>;
  /// Runs a tree reduction over records, in which an element's merge needs other elements. Each
  /// round therefore writes to new memory. A team's members share the `width` vec4s of its rows.
  /// In the last round parts() is 1, and `merge` must store the result elsewhere.
  void reduceRecords(int64_t width, Merge merge);

  int64_t parts() const { return layout.parts; }
  void writePartial(Index inner, Index outer, Index part, Val value) const;

private:
  Index zero() const { return k.space.constant(0); }
  Val readPartial(Index inner, Index outer, Index part) const;
  /// Combines the partial results `first`, `first + step` and so on.
  Val combine(Index inner, Index outer, int64_t step, Index first) const;

  kernel::Builder &k;
  Teams teams;
  Index thread;
  PartialResults layout;
  Combiner combiner;
  Value array;
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_WORKGROUPREDUCE_H
