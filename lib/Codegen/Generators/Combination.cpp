// The second kernel of a schedule with `splits`. Each thread combines the partial results of one
// vec4, in a fixed order, and runs the epilogue.

#include "../Parts/AttentionKernel.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

constexpr int64_t kThreads = 64;

void addSplits(const KernelContext &context, const Coordinates &at) {
  auto &k = context.k;
  Val sum;
  for (int64_t split : llvm::seq(context.splits())) {
    Val part = k.load(context.partials, KernelContext::inSplit(k.space.constant(split), at));
    sum = sum ? sum + part : part;
  }
  context.group.bind(context.work.anchor, sum);
  context.group.storeResult(at, context.group.resultAt(at));
}

void mergeSplits(AttentionKernel attention, ArrayRef<Index> row, Index feature) {
  auto &k = attention.k;
  auto read = [&](int64_t split, Index position) {
    return k.load(attention.partials, attention.partialAt(k.space.constant(split), row, position));
  };
  Vals statistics = llvm::map_to_vector(llvm::seq(attention.splits()),
                                        [&](int64_t split) { return read(split, Index()); });
  OnlineSoftmax softmax{k};
  Val output = softmax.merge(statistics, [&](int64_t split) { return read(split, feature); });
  attention.storeOutput(row, feature, output, softmax.sum, /*condition=*/{});
}

} // namespace

void generateCombination(const KernelContext &context) {
  auto &k = context.k;
  const Workload &work = context.work;
  Extents grid = extentsOf(work.attention ? work.attention->output->getResult(0) : work.anchor);
  int64_t axis = work.attention ? std::ssize(grid) - 1 : work.componentAxis;
  // Neighbouring threads take neighbouring vec4s.
  grid.push_back(ceilDiv(grid[axis], kComponents));
  grid.erase(grid.begin() + axis);
  k.launch(kThreads, ceilDiv(grid.count(), kThreads), 0, context.maxGroups, [&](Index id) {
    Bound vec4 = {id * kThreads + k.thread(), grid.count()};
    k.when(k.mask(vec4), [&] {
      Coordinates at = k.delinearize(vec4.index, grid);
      Index first = at.pop_back_val() * kComponents;
      if (work.attention)
        return mergeSplits({context}, at, first);
      at.insert(at.begin() + axis, first + k.component());
      addSplits(context, at);
    });
  });
}

} // namespace pumice::codegen
