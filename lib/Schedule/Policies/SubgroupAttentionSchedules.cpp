// Chooses among the schedules of the kind `attention_subgroups`, by a cost model.

#include "pumice/Schedule/Analysis/SharedMemory.h"
#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {
namespace {

using enum AttentionSubgroupsAttr::Axis;

/// A thread has 255 registers, and needs some for addresses and masks.
constexpr int64_t kMaxRegisters = 232, kHiddenRegisters = 24;
constexpr int64_t kFewQueries = 8;

/// The typical sizes of an attention, with the heads that share their keys interleaved.
struct Problem {
  Problem(const Workload &work, const Target &target)
      : attention(*work.attention), units(countUnits(target)),
        heads(countInterleavedHeads(attention)) {
    Shape scores = typicalSizes(extentsOf(attention.scores), work.context);
    keys = scores.pop_back_val();
    queries = scores.pop_back_val();
    batch = product(scores) / heads;
  }

  int64_t countRegisters(AttentionSubgroupsAttr schedule) const {
    ArrayRef<int64_t> fragments = schedule.getFragments();
    return 24 + schedule.getTile(Keys) * features * 8 / schedule.getThreads() +
           fragments[Queries] * (8 * fragments[Keys] + 4 * keyFragments + 8 * valueFragments);
  }

  int64_t countGroups(AttentionSubgroupsAttr schedule) const {
    return batch * ceilDiv(queries * heads, schedule.getTile(Queries)) * schedule.getSplits();
  }

  CostTerms termsOf(AttentionSubgroupsAttr schedule) const {
    ArrayRef<int64_t> subgroups = schedule.getSubgroups(), fragments = schedule.getFragments();
    int64_t groups = countGroups(schedule), length = schedule.getTile(Keys);
    int64_t together =
        countResident(schedule.getThreads(), countRegisters(schedule) + kHiddenRegisters,
                      sharedBytes(schedule, attention));
    // With a causal mask, the first workgroups take all the keys and later ones ever fewer.
    double longest = ceilDiv(keys, length * schedule.getSplits());
    int64_t hidden =
        isCausal ? std::max<int64_t>(std::min(queries, keys) - schedule.getTile(Queries) / heads, 0)
                 : 0;
    double mean = longest * (1 - hidden / 2.0 / keys);
    auto inTurn = [&](int64_t atOnce) {
      return std::max(longest, mean * ceilDiv(groups, units * atOnce));
    };
    double turns = ceilDiv(groups, units), waits = ceilDiv(groups, units * together);
    double blocks = inTurn(1), isSplit = schedule.getSplits() > 1;
    double scores = blocks * product(subgroups) * product(fragments),
           outputs = fragments[Queries] * valueFragments;
    double loads = ceilDiv(length * features, schedule.getThreads());
    return {{"product", 1.42e-3, scores * features},
            {"score", 0.0133, scores},
            {"load", 1.35e-4, blocks * length * features},
            {"cache", 2.92e-4, mean * length * features * groups / units},
            {"output", 0.0249, turns * product(subgroups) * outputs},
            {"loop_size", 0.04, product(fragments) * (features + (isCausal ? 8 : 4)) + 2 * loads},
            {"combine", 1.77, isSplit},
            {"split", 0.0962, isSplit * schedule.getSplits()},
            {"partial", 2.72e-5, isSplit * groups * schedule.getTile(Queries) * valueFragments},
            {"latency", 0.108, inTurn(together)},
            {"own_load", 0.0356, inTurn(together) * loads},
            {"own_output", 0.183, waits * outputs}};
  }

  const graph::Attention &attention;
  int64_t units, heads, batch, queries, keys;
  int64_t keyFragments = ceilDiv(attention.keySize(), kFragmentSide);
  int64_t valueFragments = ceilDiv(attention.valueSize(), kFragmentSide);
  int64_t features = keyFragments + valueFragments;
  bool isCausal = graph::CausalBound::of(attention).has_value();
};

} // namespace

CostTerms costTermsOf(AttentionSubgroupsAttr schedule, const Workload &work, const Target &target) {
  return Problem(work, target).termsOf(schedule);
}

SmallVector<AttentionSubgroupsAttr> listAttentionSubgroups(const Workload &work,
                                                           const CompileOptions &options) {
  if (!knowsFragmentLayout(options.target))
    return {};
  Problem problem(work, options.target);
  int64_t rows = ceilDiv(problem.queries * problem.heads, kFragmentSide);
  bool isLong = problem.attention.keys().bound() > kShortCache;
  // Teams do better with a few queries, unless they would read a long cache several times.
  if (problem.queries <= kFewQueries &&
      (!isLong || problem.queries * problem.heads < kFewQueries / 2))
    return {};
  SmallVector<std::pair<double, AttentionSubgroupsAttr>> all;
  mlir::Builder b(work.context);
  auto add = [&](const Shape &subgroups, const Shape &fragments, int64_t splits) {
    // A double buffer is never slower, if it fits.
    for (bool doubleBuffer : {true, false}) {
      auto schedule =
          AttentionSubgroupsAttr::get(work.context, b.getDenseI64ArrayAttr(subgroups),
                                      b.getDenseI64ArrayAttr(fragments), doubleBuffer, splits);
      if (problem.countRegisters(schedule) >
              std::min(kMaxRegisters, kUnitRegisters / schedule.getThreads() - 16) ||
          (splits > 1 && (problem.countGroups(schedule) > 3 * problem.units ||
                          splits / 2 * schedule.getTile(Keys) >= problem.keys)))
        return false;
      if (applies(schedule, work, options)) {
        all.emplace_back(totalOf(problem.termsOf(schedule)), schedule);
        return true;
      }
    }
    return false;
  };
  for (const Shape &subgroups : {Shape{1, 2},
                                 {1, 4},
                                 {1, 8},
                                 {2, 2},
                                 {2, 4},
                                 {4, 1},
                                 {4, 2},
                                 {4, 3},
                                 {4, 4},
                                 {6, 2},
                                 {8, 1},
                                 {8, 2},
                                 {12, 1},
                                 {16, 1}})
    for (const Shape &fragments : {Shape{1, 1}, {1, 2}, {1, 4}, {2, 2}, {2, 4}})
      if (subgroups[Queries] * fragments[Queries] < 2 * rows)
        for (int64_t splits = 1; splits <= (isLong ? kMaxSplits : 1); splits *= 2)
          if (!add(subgroups, fragments, splits))
            break;
  llvm::stable_sort(all, llvm::less_first());
  return llvm::to_vector(llvm::make_second_range(all));
}

} // namespace pumice::schedule
