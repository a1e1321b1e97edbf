// Makes one group of each attention, so that its scores are never stored:
//
//   transpose(matmul(softmax(matmul(split(q) * a, split(k) * b) + mask), split(v)))
//     ->  group(q, k, v, mask) {
//           transpose(matmul(softmax(matmul(split(q), split(k)) * a * b + mask), split(v))) }
//
// 1. matchAttention() finds the two matmuls and the ops between them.
// 2. Literal scales on the queries and keys move behind the first matmul. That happens even if the
//    target prefers separate kernels.
// 3. A large constant mask that is a triangle or a band becomes comparisons of positions, from
//    which kernels can tell the blocks to skip.
// 4. The group takes copies of its operands' views and of the ops that expand a mask, and an
//    epilogue of transposes and element-wise ops.

#include "MatchAttention.h"
#include "pumice/Graph/Analysis/Epilogue.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Constants/Bands.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/Fusion/FusionBudget.h"
#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Passes.h"
#include "pumice/Target/Preferences.h"

namespace pumice {
namespace {

using namespace graph;

/// The largest head size. A query and its accumulators must fit the registers of a few threads.
constexpr int64_t kMaxHeadSize = 256;
/// Attention with this many scores is fused on every target, so that memory does not grow with the
/// square of the length. The scores and their softmax would take 64 MiB in fp16.
constexpr int64_t kManyScores = 1 << 24;
/// A mask of fewer keys hides few whole blocks.
constexpr int64_t kLeastBandKeys = 256;
/// The most levels of a mask's ops that are recomputed for each score, and the most element-wise
/// ops in the epilogue.
constexpr int kMaxSteps = 6;

/// Returns the value without the literals that multiply or divide it, before or after any views.
/// The ops that were left out are added to `scales`.
Value withoutScales(OpBuilder &builder, Value value, SmallVector<MapOp> &scales) {
  if (isUnpaddedView(value)) {
    Operation *view = value.getDefiningOp();
    Value input = withoutScales(builder, view->getOperand(0), scales);
    if (input == view->getOperand(0))
      return value;
    return clone(builder, view, value.getType(), input)->getResult(0);
  }
  MapOp scale = mapOf(value, Function::Mul);
  if (scale && literalOf(scale.getOperand(0)))
    scale->setOperands({scale.getOperand(1), scale.getOperand(0)});
  if (!scale)
    scale = mapOf(value, Function::Div);
  if (!scale || !literalOf(scale.getOperand(1)) ||
      extentsOf(scale.getOperand(0)) != extentsOf(value))
    return value;
  scales.push_back(scale);
  return withoutScales(builder, scale.getOperand(0), scales);
}

// Rewrites matmul(q * a, k * b) to matmul(q, k) * a * b. Scaling the keys would copy their cache.
void scaleLast(MatMulOp product) {
  OpBuilder builder(product);
  SmallVector<MapOp> scales;
  for (OpOperand &operand : product->getOpOperands())
    operand.set(withoutScales(builder, operand.get(), scales));
  for (MapOp scale : scales) {
    builder.setInsertionPointAfter(product);
    Value factor = builder.create<ConstantOp>(
        scale.getLoc(), DenseElementsAttr::get(RankedTensorType::get({}, elementTypeOf(product)),
                                               literalOf(scale.getOperand(1))));
    auto scaled = originOf(scale).create<MapOp>(builder, product.getType(), scale.getFunction(),
                                                ValueRange{product, factor});
    product.getResult().replaceAllUsesExcept(scaled, scaled);
  }
}

Tensor buildBand(graph::Builder &g, const Band &band, Value like) {
  Extents extents = extentsOf(like);
  Coordinates at = g.axes(rankOf(like));
  Tensor distance = g.index(extents, at.back() - at.end()[-2], g.i32);
  Tensor isInside = lessEqual(distance, static_cast<double>(band.last));
  if (band.first)
    isInside = min(isInside, lessEqual(static_cast<double>(*band.first), distance));
  if (elementTypeOf(like) == g.i1)
    return band.inside != 0 ? isInside : logicalNot(isInside);
  return select(isInside, g.scalar(elementTypeOf(like), band.inside), band.outside);
}

/// Replaces a mask's constant bands, which may be combined with other masks, by comparisons.
/// `seen` keeps layers that share a mask from evaluating it again.
void exposeBands(Value mask, int steps, DenseSet<Value> &seen) {
  Operation *op = mask.getDefiningOp();
  if (!op || steps == 0 || rankOf(mask) < 2 || shapeOf(mask).back() < kLeastBandKeys ||
      shapeOf(mask).end()[-2] < 2 || !seen.insert(mask).second)
    return;
  bool isMask = isFloat(mask) || elementTypeOf(mask).isInteger(1);
  if (isMask && !isa<BroadcastOp>(op) && followsFromConstants(mask)) {
    if (std::optional<Band> band = findBand(mask)) {
      IRRewriter rewriter(op);
      graph::Builder g(rewriter, originOf(op));
      Value comparisons = buildBand(g, *band, mask);
      seen.insert(comparisons);
      mask.replaceAllUsesWith(comparisons);
      return;
    }
  }
  if (isView(op) || isa<MapOp>(op))
    for (Value operand : llvm::to_vector(op->getOperands()))
      exposeBands(operand, steps - 1, seen);
}

/// Returns the size of the largest tensor that a kernel must read to recompute the value.
int64_t largestRead(Value value, int steps) {
  Operation *op = value.getDefiningOp();
  if (literalOf(value) || isa_and_present<IndexOp>(op))
    return 0;
  auto map = dyn_cast_if_present<MapOp>(op);
  // The other functions take about one instruction.
  bool isRecomputed = map && !takesOnlyFloats(map.getFunction()) && steps > 0;
  if (!isView(op) && !isRecomputed)
    return sizeOf(value);
  int64_t largest = 0;
  for (Value operand : op->getOperands())
    largest = std::max(largest, largestRead(operand, map ? steps - 1 : steps));
  return std::min(largest, sizeOf(value));
}

/// Whether an op of a mask makes more elements, or wider ones, than it reads. Recomputing it then
/// saves bandwidth.
bool expandsMask(MapOp op, int steps) {
  return steps > 0 && (largestRead(op, steps) < sizeOf(op) ||
                       (op.getFunction() == Function::Select && literalOf(op.getOperand(1)) &&
                        literalOf(op.getOperand(2))));
}

/// Whether the value is cast(bytes) * (scales * literal), as the rows of an int8 cache are.
bool scalesBytes(Value value) {
  MapOp product = mapOf(value, Function::Mul);
  MapOp cast = product ? mapOf(product.getOperand(0), Function::Cast) : nullptr;
  MapOp scales = product ? mapOf(product.getOperand(1), Function::Mul) : nullptr;
  return cast && scales && elementTypeOf(cast.getOperand(0)).isInteger(8) &&
         literalOf(scales.getOperand(1));
}

/// The ops of an attention's group, and the tensors that it reads.
class AttentionGroup {
public:
  /// `steps` limits the element-wise ops that it takes from the mask and the epilogue. It may be 0.
  AttentionGroup(const AttentionMatch &match, int steps)
      : match(match), root(match.output),
        members(llvm::from_range, llvm::make_first_range(match.roles)) {
    for (Value operand : {match.queryKey->getOperand(0), match.queryKey->getOperand(1),
                          match.output->getOperand(1)})
      read(operand, /*maskSteps=*/0);
    for (auto [op, role] : match.roles)
      if (role == Role::Scores)
        for (Value operand : op->getOperands())
          read(operand, steps);
    while (root->hasOneUse() && canFollow(*root->user_begin(), steps)) {
      root = *root->user_begin();
      members.insert(root);
      steps -= isa<MapOp>(root) ? 1 : 0;
      for (Value operand : root->getOperands())
        read(operand, /*maskSteps=*/0);
    }
    inputs.remove_if([&](Value input) { return members.contains(input.getDefiningOp()); });
  }

  bool fits(const FusionBudget &budget) const {
    return budget.hasBindings(inputs.getArrayRef(), root->getResults());
  }

  void build() const {
    llvm::SetVector<Operation *> ops;
    sortFrom(root, ops);
    // The kernel iterates over the output's axes, which the epilogue's transposes permute.
    Coordinates at = axisVariables(root->getContext(), rankOf(root->getResult(0)));
    for (Operation *op = match.output; op != root;)
      if (op = *op->user_begin(); auto transpose = dyn_cast<TransposeOp>(op))
        at = applyPermutation(at, transpose.getOrder());
    GroupOp group =
        outline(ops.getArrayRef(), GroupKind::Attention, match.roles, inputs.getArrayRef());
    group.setStoreMap(toMap(std::ssize(at), at, group.getContext()));
  }

private:
  /// Sorts topologically from the root. Unlike program order, that gives the same order in layers
  /// that share a mask's ops, so they also share a kernel.
  void sortFrom(Operation *op, llvm::SetVector<Operation *> &sorted) const {
    if (!members.contains(op) || sorted.contains(op))
      return;
    for (Value operand : op->getOperands())
      sortFrom(operand.getDefiningOp(), sorted);
    sorted.insert(op);
  }

  /// Whether the op can join the epilogue. A transpose that merges the heads can, because it leaves
  /// the features as the last axis.
  bool canFollow(Operation *op, int steps) const {
    if (auto transpose = dyn_cast<TransposeOp>(op))
      return transpose.getOrder().back() == rankOf(transpose) - 1;
    return steps > 0 && isSameShapeMap(op, root->getResult(0)) && isFloat(op->getResult(0));
  }

  void read(Value value, int maskSteps) {
    Operation *op = value.getDefiningOp();
    if (literalOf(value) || members.contains(op))
      return;
    if (scalesBytes(value)) {
      members.insert(op);
      for (Value factor : op->getOperands()) {
        members.insert(factor.getDefiningOp());
        read(factor.getDefiningOp()->getOperand(0), /*maskSteps=*/0);
      }
      return;
    }
    auto map = dyn_cast_if_present<MapOp>(op);
    bool isCheap = isView(op) || isa_and_present<IndexOp>(op) || widensFloats(value) ||
                   (map && expandsMask(map, maskSteps));
    if (!isCheap || (splitsAxis(op) && ++splits > FusionBudget::kMaxSplits)) {
      inputs.insert(value);
      return;
    }
    members.insert(op);
    for (Value operand : op->getOperands())
      read(operand, map ? std::max(maskSteps - 1, 0) : maskSteps);
  }

  const AttentionMatch &match;
  Operation *root;
  llvm::SetVector<Operation *> members;
  llvm::SetVector<Value> inputs;
  int64_t splits = 0;
};

/// Builds the group with its masks and its epilogue if the bindings allow, or else without them.
void buildGroup(const AttentionMatch &match, const CompileOptions &options) {
  for (int steps : {kMaxSteps, 0})
    if (AttentionGroup group(match, steps); group.fits(FusionBudget(options)))
      return group.build();
}

bool isWorthFusing(const AttentionMatch &match, const CompileOptions &options) {
  ArrayRef<int64_t> queries = shapeOf(match.queryKey->getOperand(0));
  int64_t valueSize = shapeOf(match.output->getResult(0)).back();
  ArrayRef<int64_t> scores = shapeOf(match.queryKey->getResult(0));
  const Preferences &preferences = preferencesOf(options.target);
  bool isFaster = queries.end()[-2] <= preferences.maxFusedQueries ||
                  preferences.fillsAttentionTiles(product(scores.drop_back()), scores.back());
  return (isFaster || product(scores) >= kManyScores) &&
         std::max(queries.back(), valueSize) <= kMaxHeadSize && valueSize > 1;
}

} // namespace

void fuseAttention(func::FuncOp function, const CompileOptions &options) {
  DenseSet<Value> masks;
  for (MatMulOp output : llvm::to_vector(function.getOps<MatMulOp>())) {
    std::optional<AttentionMatch> match = matchAttention(output);
    if (!match)
      continue;
    scaleLast(match->queryKey);
    match = matchAttention(output);
    if (!match || !isWorthFusing(*match, options))
      continue;
    for (auto [op, role] : match->roles)
      if (role == Role::Scores)
        for (Value operand : llvm::to_vector(op->getOperands()))
          if (!match->roles.contains(operand.getDefiningOp()))
            exposeBands(operand, kMaxSteps, masks);
    buildGroup(*match, options);
  }
  eraseDeadOps(function);
}

} // namespace pumice
