#include "pumice/Schedule/Policies/Applies.h"

#include "pumice/Graph/Fusion/FusionBudget.h"
#include "pumice/Schedule/Analysis/SharedMemory.h"
#include "pumice/Target/Workarounds.h"
#include "schema/Sizes.h"

namespace pumice::schedule {
namespace {

using schema::DataType;
using schema::Feature;

/// A limit on the elements of partial results. Larger problems fill a GPU without `splits`.
constexpr int64_t kMaxPartials = 1 << 23;

/// A limit on the loads in an iteration of a matrix-vector product, times the rows that use them.
/// With more, registers spill on any GPU.
constexpr int64_t kMaxStepWork = 32;

bool hasFeatures(const Target &target, std::initializer_list<Feature> features) {
  return llvm::all_of(features, [&](Feature feature) { return hasFeature(target, feature); });
}

bool fits(const Target &target, int64_t threads, int64_t bytes) {
  return threads <= target.limits->workgroupSize && bytes <= target.limits->sharedMemoryBytes;
}

bool offersMatrices(const Target &target, int64_t subgroupSize) {
  return subgroupSize == target.subgroupSize && hasTrustedMatrices(target) &&
         hasFeatures(target, {Feature::Float16, Feature::MemoryModel, Feature::FixedSubgroupSize});
}

/// Returns the shapes that the target offers with these types, if they fill whole vectors.
SmallVector<Shape> offeredShapes(const Target &target, DataType operand, DataType accumulator) {
  SmallVector<Shape> shapes;
  for (const auto &offered : target.matrixShapes)
    if (Shape shape = {offered->m, offered->n, offered->k};
        offered->operand == operand && offered->accumulator == accumulator &&
        llvm::all_of(shape, [](int64_t extent) { return extent % kHalvesPerVector == 0; }))
      shapes.push_back(shape);
  return shapes;
}

std::optional<Shape> largestOf(ArrayRef<Shape> shapes) {
  if (shapes.empty())
    return std::nullopt;
  return *std::ranges::max_element(shapes, {}, [](const Shape &shape) { return product(shape); });
}

/// Whether the partial results of `splits` fit one more binding.
bool canSplit(int64_t splits, const Workload &work, const CompileOptions &options) {
  Shape shape = partialShape(work, splits);
  if (shape.size() > schema::kMaxRank || product(shape) > kMaxPartials)
    return false;
  // The first result stands in for the partial results, which no target needs to bind in parts.
  graph::GroupOp group = work.group;
  SmallVector<Value> inputs(group.getInputs());
  inputs.push_back(group.getResult());
  return graph::FusionBudget(options).hasBindings(inputs, group.getResults());
}

bool suits(TilesAttr tiles, const Workload &work, const CompileOptions &options) {
  bool splits = work.anchor && tiles.getSplit() > 1;
  bool canSplit =
      work.reducesFloats() || (work.contraction && elementTypeOf(work.anchor).isInteger(32));
  return !work.attention && work.reductions.empty() && (!tiles.getFlat() || work.contraction) &&
         (!tiles.getHalfSums() || work.allowsHalfSums) && (!splits || canSplit) &&
         fits(options.target, tiles.getThreads(), sharedBytes(tiles, work));
}

bool suits(RowsAttr rows, const Workload &work, const CompileOptions &options) {
  bool hasSubgroups = rows.getSubgroupSize() == usableSubgroupSize(options.target) &&
                      work.reducesComponents() && work.reducesFloats();
  return !work.reductions.empty() && (rows.getTeam() == 1 || work.reducesWords()) &&
         (rows.getSubgroupSize() == 0 || hasSubgroups) &&
         fits(options.target, rows.getThreads(), sharedBytes(rows));
}

bool suits(VectorsAttr vectors, const Workload &work, const CompileOptions &options) {
  int64_t subgroupSize = vectors.getSubgroupSize();
  return hasFixedK(work) &&
         vectors.getRows() * vectors.getColumns() * vectors.getUnroll() <= kMaxStepWork &&
         (subgroupSize == 0 || subgroupSize == usableSubgroupSize(options.target)) &&
         fits(options.target, vectors.getThreads(), sharedBytes(vectors, work, options.precision));
}

bool suits(MatricesAttr matrices, const Workload &work, const CompileOptions &options) {
  if (!work.contraction)
    return false;
  // No device multiplies matrices of unsigned bytes by signed ones.
  bool hasBytes = work.definition.body == graph::Function::SignedDot;
  Shape shape(matrices.getShape().asArrayRef());
  return (hasBytes ? matrixShape(options.target, work) == shape
                   : operandTypeOf(work.anchor.getDefiningOp(), options.precision).isF16()) &&
         offersMatrices(options.target, matrices.getSubgroupSize()) &&
         fits(options.target, matrices.getThreads(), sharedBytes(matrices, *work.contraction));
}

bool suits(AttentionTeamsAttr teams, const Workload &work, const CompileOptions &options) {
  return work.attention && fits(options.target, teams.getThreads(),
                                AttentionPartials(teams, *work.attention).size() * kVectorBytes);
}

bool suits(AttentionTilesAttr tiles, const Workload &work, const CompileOptions &options) {
  return work.attention &&
         fits(options.target, tiles.getThreads(), AttentionWeights(tiles).size() * kVectorBytes);
}

bool attendsInHalves(const Workload &work, const CompileOptions &options) {
  return work.attention && operandTypeOf(work.attention->queryKey, options.precision).isF16() &&
         operandTypeOf(work.attention->output, options.precision).isF16();
}

/// Schedules that need the feature FragmentLayout also apply without it, by emulation.
bool fitsWithFragments(const Target &target, int64_t threads, int64_t bytes) {
  if (!hasFeature(target, Feature::FragmentLayout))
    bytes += threads * kEmulationBytesPerThread;
  return target.backend == schema::Backend::Vulkan && hasFeature(target, Feature::Float16) &&
         fits(target, threads, bytes);
}

bool suits(DirectMatricesAttr schedule, const Workload &work, const CompileOptions &options) {
  return work.contraction && work.prologue.empty() &&
         (work.definition.body == graph::Function::SignedDot ||
          operandTypeOf(work.anchor.getDefiningOp(), options.precision).isF16()) &&
         fitsWithFragments(options.target, schedule.getThreads(),
                           DirectTiles(schedule).size() * kVectorBytes);
}

bool suits(AttentionSubgroupsAttr schedule, const Workload &work, const CompileOptions &options) {
  return attendsInHalves(work, options) &&
         fitsWithFragments(options.target, schedule.getThreads(),
                           sharedBytes(schedule, *work.attention));
}

bool suits(AttentionMatricesAttr matrices, const Workload &work, const CompileOptions &options) {
  const Target &target = options.target;
  ArrayRef<int64_t> shape = matrices.getShape();
  if (!attendsInHalves(work, options) || !offersMatrices(target, matrices.getSubgroupSize()) ||
      matrixShape(target) != Shape(shape))
    return false;
  int64_t threads = matrices.getThreads();
  int64_t queries = matrices.getTile(AttentionMatricesAttr::Queries);
  int64_t keys = matrices.getTile(AttentionMatricesAttr::Keys);
  // Each thread must get whole vectors of one query's softmax weights.
  return threads % queries == 0 && keys % (threads / queries * kHalvesPerVector) == 0 &&
         keys % shape[MatricesAttr::K] == 0 &&
         fits(target, threads, sharedBytes(matrices, *work.attention));
}

} // namespace

bool applies(Attribute schedule, const Workload &work, const CompileOptions &options) {
  return visitSchedule(schedule, [&](auto typed) { return suits(typed, work, options); }) &&
         (splitsOf(schedule) == 1 || canSplit(splitsOf(schedule), work, options));
}

bool knowsFragmentLayout(const Target &target) {
  return hasFeature(target, Feature::FragmentLayout) && offersMatrices(target, kFragmentThreads);
}

std::optional<Shape> matrixShape(const Target &target) {
  return largestOf(offeredShapes(target, DataType::F16, DataType::F32));
}

std::optional<Shape> matrixShape(const Target &target, const Workload &work) {
  bool hasBytes = work.contraction && work.contraction->packing > 1;
  return hasBytes ? largestOf(offeredShapes(target, DataType::I8, DataType::I32))
                  : matrixShape(target);
}

int64_t usableSubgroupSize(const Target &target) {
  bool isUsable = hasFeatures(target, {Feature::SubgroupArithmetic, Feature::FixedSubgroupSize});
  return isUsable ? target.subgroupSize : 0;
}

} // namespace pumice::schedule
