#include "WeightLayouts.h"

#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Schedule/Analysis/Separable.h"
#include "pumice/Schedule/Policies/Policies.h"

namespace pumice::schedule {
namespace {

using graph::DequantizeOp;

bool needsLayout(Value tensor) {
  return tensor.getDefiningOp<graph::WeightOp>() && !Layout::isAssigned(tensor);
}

Attribute identityOf(Value weight) {
  return graph::identityOf(weight.getDefiningOp<graph::WeightOp>());
}

/// Resolves one of the anchor's accesses, over the axes of its whole iteration space.
graph::ResolvedAccess resolve(const graph::Access &access, const Workload &work) {
  int64_t axes = std::ssize(work.domain) + std::ssize(work.definition.reduction);
  return graph::resolveAccess(access, axisVariables(work.context, axes));
}

/// Whether each step along K would read less than a cache line of a column of the weights, but
/// whole lines of their rows. Reading rows then makes a matmul of 4096 cubed 6% faster on an H200.
bool takesShortSteps(Attribute schedule, ArrayRef<int64_t> shape, int64_t depthAxis) {
  auto matrices = dyn_cast<MatricesAttr>(schedule);
  return matrices && matrices.getTile(MatricesAttr::K) < kHalvesPerCacheLine &&
         matrices.getTile(MatricesAttr::N) >= kHalvesPerCacheLine && shape.size() == 2 &&
         shape[1 - depthAxis] % kHalvesPerCacheLine == 0;
}

/// Whether quads read whole steps of 64 bytes of each column. With those of neighbouring columns
/// side by side, a subgroup's load fills whole cache lines, which is 10 to 15% faster on an H200.
bool readsBlocks(Attribute schedule, const Workload &work) {
  if (!isa<DirectMatricesAttr>(schedule))
    return false;
  int64_t step = kQuadSize * work.contraction->perVector();
  return work.reduction.back() % step == 0 || product(work.reduction) == work.reduction.back();
}

/// Returns the buffer layout for a weight that the anchor or a contraction in the prologue reads,
/// and nothing for any other weight.
std::optional<Layout> filterLayout(BlockArgument weight, Type storage, const Workload &work,
                                   Attribute schedule) {
  ArrayRef<int64_t> shape = shapeOf(weight);
  for (const graph::Access &access : work.definition.accesses) {
    if (access.source != weight)
      continue;
    int64_t innermost = std::ssize(work.domain) + std::ssize(work.definition.reduction) - 1;
    graph::ResolvedAccess resolved = resolve(access, work);
    auto depth = resolved.axisAlong(innermost);
    auto components = resolved.axisAlong(work.componentAxis);
    // Register tiles read vec4s along N, one K after another. The other schedules read along K.
    bool readsAcross = isa<TilesAttr>(schedule) || (depth && isa<FloatType>(storage) &&
                                                    takesShortSteps(schedule, shape, *depth));
    if (depth && components && readsBlocks(schedule, work)) {
      int64_t bytes = kComponents * graph::elementBytes(storage);
      return Layout::packedAlong(shape, storage, *depth)
          .inBlocks(kQuadSize * kVectorBytes / bytes, *components);
    }
    if (depth && (!readsAcross || !components))
      return Layout::packedAlong(shape, storage, *depth);
    if (components) {
      bool isDeep = depth && shape[*depth] > 1;
      return Layout::packedAlong(shape, storage, *components, isDeep ? depth : components);
    }
  }
  if (graph::ConvOp depthwise = depthwiseOf(work); depthwise && depthwise.getFilter() == weight)
    return Layout::packedAlong(shape, storage, 0, 0);
  for (graph::Computation stage : work.prologue)
    if (graph::isAnchor(stage) && stage->getOperands().back() == weight)
      return Layout::packedAlong(shape, storage,
                                 isa<graph::ConvOp>(stage) ? 1 : rankOf(weight) - 2);
  return std::nullopt;
}

/// Returns the buffer layout for any other weight, such as a bias. It is packed along the result's
/// component axis, if it has that axis.
Layout operandLayout(BlockArgument weight, Type storage, const Workload &work) {
  ArrayRef<int64_t> shape = shapeOf(weight);
  // A vector is too small for f16 to save anything, and may hold a tiny scale.
  int64_t axis = graph::innermostAxis(shape);
  if (axis < 0 || shape[axis] == sizeOf(weight))
    storage = elementTypeOf(weight);
  int64_t aligned = work.componentAxis - (std::ssize(work.domain) - rankOf(weight));
  if (work.componentAxis >= 0 && aligned >= 0 && aligned < rankOf(weight) && shape[aligned] > 1 &&
      shape[aligned] == work.extents[work.componentAxis].bound())
    axis = aligned;
  return Layout::packedAlong(shape, storage, axis);
}

Layout weightLayout(BlockArgument weight, const Workload &work, Attribute schedule,
                    const CompileOptions &options) {
  Type storage = graph::storageType(graph::outerValue(weight), options.precision);
  std::optional<Layout> filter = filterLayout(weight, storage, work, schedule);
  Layout buffer = filter ? *filter : operandLayout(weight, storage, work);
  if (auto tiles = dyn_cast<TilesAttr>(schedule);
      buffer.getBlock() > 1 || (tiles && tiles.getBufferWeights()))
    return buffer;
  return graph::place(buffer, options, /*isFilter=*/filter.has_value());
}

/// Returns the storage type for the words, the scales or the zero points of a dequantization.
Type codeStorageOf(Value weight, const CompileOptions &options) {
  Type type = elementTypeOf(weight);
  if (!isa<FloatType>(type) || type.isBF16())
    return type;
  // A scale that is flushed to zero would zero its whole block.
  bool wantsHalves = type.isF16() || graph::storageType(weight, options.precision).isF16();
  if (wantsHalves && !graph::overflowsHalf(weight) && !graph::underflowsHalf(weight))
    return Float16Type::get(type.getContext());
  return Float32Type::get(type.getContext());
}

} // namespace

void WeightLayouts::recall(graph::GroupOp group) const {
  for (Value input : llvm::make_filter_range(group.getInputs(), needsLayout))
    if (auto known = layouts.find(identityOf(input)); known != layouts.end())
      known->second.applyTo(input);
}

void WeightLayouts::layOut(graph::GroupOp group, const Workload &work) {
  Attribute schedule = group.getScheduleAttr();
  for (const graph::Access &access : work.definition.accesses) {
    auto op = graph::resolveSource(access.source).getDefiningOp<DequantizeOp>();
    if (!op)
      continue;
    // As with float weights, only register tiles read vec4s along N.
    auto components = resolve(access, work).axisAlong(work.componentAxis);
    layOutCodes(op, components && isa<TilesAttr>(schedule) ? *components : op.getAxis());
  }
  for (auto [input, argument] : llvm::zip_equal(group.getInputs(), group.getBody()->getArguments()))
    if (needsLayout(input) && llvm::none_of(argument.getUsers(), llvm::IsaPred<DequantizeOp>))
      assign(input, weightLayout(argument, work, schedule, options));
}

void WeightLayouts::layOutTables(graph::GroupOp group) {
  for (DequantizeOp op : group.getBody()->getOps<DequantizeOp>())
    layOutCodes(op, op.getAxis());
}

/// Packs the operands of a dequantization along the axis `components`. If that is not the axis
/// along which the words hold their codes, the latter becomes the outermost. All are buffers,
/// because images hold only floats.
void WeightLayouts::layOutCodes(DequantizeOp op, int64_t components) {
  for (Value operand : op->getOperands()) {
    Value weight = graph::outerValue(operand);
    if (!weight || !needsLayout(weight))
      continue;
    ArrayRef<int64_t> shape = shapeOf(weight);
    Type storage = codeStorageOf(weight, options);
    // Padding a short axis of scales to whole vec4s would waste too much.
    bool isShort = shape.empty() || (shape[components] < kComponents * kComponents &&
                                     shape[components] % kComponents != 0);
    assign(weight, isShort ? Layout::dense(shape, storage)
                           : Layout::packedAlong(shape, storage, components, op.getAxis()));
  }
}

void WeightLayouts::assign(Value weight, const Layout &wanted) {
  const Layout &first = layouts.try_emplace(identityOf(weight), wanted).first->second;
  first.applyTo(weight);
}

} // namespace pumice::schedule
