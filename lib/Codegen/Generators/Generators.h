// A generator builds a group's kernel from a schedule. It chooses nothing.

#ifndef PUMICE_LIB_CODEGEN_GENERATORS_GENERATORS_H
#define PUMICE_LIB_CODEGEN_GENERATORS_GENERATORS_H

#include "../Parts/Evaluator.h"
#include "pumice/Schedule/Analysis/Workload.h"

namespace pumice::codegen {

struct KernelContext {
  kernel::Builder &k;
  Evaluator &group;
  const Workload &work;
  /// The most workgroups along one axis of the grid.
  int64_t maxGroups;
};

/// `k.loop` for a body that changes a state in place. `state.parts()` lists its values.
template <typename State>
void loopWith(kernel::Builder &k, Index count, int64_t most, State &state,
              function_ref<void(Index step)> body) {
  auto flatten = [&] {
    Vals all;
    for (ArrayRef<Val> part : state.parts())
      llvm::append_range(all, part);
    return all;
  };
  auto assign = [&](ArrayRef<Val> all) {
    for (MutableArrayRef<Val> part : state.parts())
      for (Val &value : part)
        value = all.consume_front();
  };
  assign(k.loop(count, most, flatten(), [&](Index step, const Vals &carried) {
    assign(carried);
    body(step);
    return flatten();
  }));
}
using StateParts = SmallVector<MutableArrayRef<Val>>;

void generate(const KernelContext &context, TilesAttr schedule);
void generate(const KernelContext &context, RowsAttr schedule);
void generate(const KernelContext &context, VectorsAttr schedule);
void generate(const KernelContext &context, MatricesAttr schedule);
void generate(const KernelContext &context, AttentionTeamsAttr schedule);
void generate(const KernelContext &context, AttentionMatricesAttr schedule);

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_GENERATORS_GENERATORS_H
