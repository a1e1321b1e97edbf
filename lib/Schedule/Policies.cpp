// Which policy a target has, and which schedules a group and a target can take.

#include "Policies.h"
#include "pumice/Target/Target.h"

namespace pumice::schedule {
namespace {

using schema::Feature;

constexpr int64_t kTexelBytes = 16;

bool hasFeatures(const Target &target, std::initializer_list<Feature> features) {
  return llvm::all_of(features, [&](Feature feature) { return hasFeature(target, feature); });
}

bool fits(const Target &target, int64_t threads, int64_t sharedBytes) {
  return threads <= target.limits->workgroupSize && sharedBytes <= target.limits->sharedMemoryBytes;
}

bool applies(TilesAttr tiles, const Workload &work, const CompileOptions &options) {
  bool splits = work.anchor && tiles.getSplit() > 1;
  int64_t partials = tiles.getRows() * tiles.getTexels() * tiles.getThreads() * kTexelBytes;
  return work.reductions.empty() && (!tiles.getFlat() || work.product) &&
         (!tiles.getHalfSums() || work.multipliesHalves) && (!splits || work.reducesFloats()) &&
         fits(options.target, tiles.getThreads(), splits ? partials : 0);
}

bool applies(RowsAttr rows, const Workload &work, const CompileOptions &options) {
  const Target &target = options.target;
  bool shares = rows.getTeam() > 1;
  return !work.reductions.empty() && (!shares || work.reducesWords()) &&
         fits(target, rows.getThreads(), shares ? rows.getThreads() * kTexelBytes : 0) &&
         (rows.getSubgroupSize() == 0 ||
          (rows.getSubgroupSize() == target.subgroupSize && work.reducesLanes() &&
           work.reducesFloats() &&
           hasFeatures(target, {Feature::SubgroupArithmetic, Feature::FixedSubgroupSize})));
}

bool applies(MatricesAttr matrices, const Workload &work, const CompileOptions &options) {
  const Target &target = options.target;
  return work.product && !graph::isKeptInFp32(work.anchor.getLoc()) &&
         graph::storageType(elementTypeOf(work.anchor), options.precision).isF16() &&
         matrices.getSubgroupSize() == target.subgroupSize &&
         fits(target, matrices.getThreads(), matrices.getSharedBytes()) &&
         hasFeatures(target, {Feature::CooperativeMatrix, Feature::Float16, Feature::MemoryModel,
                              Feature::FixedSubgroupSize});
}

/// The largest with f16 operands and f32 sums.
std::optional<Shape> matrixShape(const Target &target) {
  std::optional<Shape> best;
  for (const auto &offered : target.matrixShapes) {
    Shape shape = {offered->m, offered->n, offered->k};
    if (offered->operand == schema::DataType::F16 &&
        offered->accumulator == schema::DataType::F32 &&
        llvm::all_of(shape, [](int64_t extent) { return extent % 8 == 0; }) &&
        (!best || product(shape) > product(*best)))
      best = shape;
  }
  return best;
}

Attribute chooseForHost(const Workload &work, const CompileOptions &) {
  return fallbackSchedule(work);
}

const Policy kHostPolicy = {.choose = chooseForHost};

} // namespace

const Policy &policyFor(const Target &target) {
  if (target.backend == schema::Backend::LLVM)
    return kHostPolicy;
  switch (target.family) {
  case schema::Family::Desktop:
    return kDesktopPolicy;
  case schema::Family::Software:
    return kSoftwarePolicy;
  case schema::Family::Mali:
    return kMaliPolicy;
  default:
    return kAdrenoPolicy;
  }
}

TilesAttr Tiles::toAttr(MLIRContext *context) const {
  return TilesAttr::get(context, threads, columns, rows, texels, unroll, split, flat, peel,
                        halfSums, bufferWeights);
}

Attribute fallbackSchedule(const Workload &work) {
  // The largest workgroup that every Vulkan device has.
  constexpr int64_t kThreads = 128;
  if (!work.reductions.empty())
    return RowsAttr::get(work.context, kThreads, 1, 0);
  return Tiles{kThreads, kThreads}.toAttr(work.context);
}

bool applies(Attribute schedule, const Workload &work, const CompileOptions &options) {
  return TypeSwitch<Attribute, bool>(schedule)
      .Case<TilesAttr, RowsAttr, MatricesAttr>(
          [&](auto typed) { return applies(typed, work, options); })
      .Default(false);
}

MatricesAttr matricesFor(const Workload &work, const CompileOptions &options,
                         ArrayRef<int64_t> subgroups, ArrayRef<int64_t> fragments) {
  std::optional<Shape> shape = matrixShape(options.target);
  if (!shape || options.target.subgroupSize == 0)
    return {};
  mlir::Builder b(work.context);
  auto schedule = MatricesAttr::get(work.context, b.getDenseI64ArrayAttr(*shape),
                                    b.getDenseI64ArrayAttr(subgroups),
                                    b.getDenseI64ArrayAttr(fragments), options.target.subgroupSize);
  return applies(schedule, work, options) ? schedule : MatricesAttr();
}

} // namespace pumice::schedule
