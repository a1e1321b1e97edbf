// Decides which tensors are stored in memory. Each of those becomes a group, together with the ops
// that compute it from other stored tensors:
//
//   relu(conv(transpose(x), w) + b)  ->  group(x, w, b) { relu(conv(transpose(x), w) + b) }
//
// A group has one anchor with its epilogue, or reductions over the same rows with the element-wise
// ops between them (softmax and the norms), or neither. The pass is greedy producer fusion:
//
// 1. In program order, it marks the ops that can end an anchor's epilogue, and the statistics:
//    reductions, and element-wise ops on their results.
// 2. From the outputs back, each op joins the group that reads it, or else becomes the root of a
//    new group. That depends on the group's Reuse of it: an op joins if it will not be recomputed
//    much. Views and other cheap ops are copied into every group that reads them.
// 3. It outlines the groups, and records their kinds and roles.

#include "pumice/Graph/Analysis/Epilogue.h"
#include "pumice/Graph/Analysis/Experts.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/Fusion/FusionBudget.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Passes.h"
#include "pumice/Graph/Placement/Placement.h"
#include "pumice/Target/Preferences.h"

namespace pumice {
namespace {

using namespace graph;

/// A group of at most this many elements is bound by latency, not by arithmetic. Recomputing an
/// element wherever it is needed is then cheaper than another dispatch.
constexpr int64_t kSmallGroup = 1 << 16;

/// A contraction with at most this N has few tiles along N, each of which recomputes the fused left
/// operand.
constexpr int64_t kNarrowN = 512;

/// How a group reads a value. The later the case, the more it costs to fuse the value's producer.
enum class Reuse {
  /// Only at the point that the thread is working on, as an epilogue reads its anchor.
  Aligned,
  /// At that point, but broadcast along some axes, as a norm reads its mean.
  Broadcast,
  /// At other coordinates, each element about once, as through a transpose.
  Once,
  /// At other coordinates, once for each point of the group, as through a gather.
  Spread,
  /// Many times, as the operand of an anchor is.
  Repeated,
};

/// The input shape, the axes and the result shape of a reduction. Equal ones can share a kernel.
struct Rows {
  Extents domain;
  ArrayRef<int64_t> axes;
  Extents reduced;

  bool operator==(const Rows &) const = default;
};

/// A group under construction. Its maps are inline, because one on the heap starts at a kilobyte
/// and most groups are small.
struct Group {
  Operation *root;
  SmallVector<Operation *> members;
  llvm::SmallMapVector<Value, Reuse, 8> inputs;
  /// For each value, the nearest op on its way to the root that changes coordinates. Values with
  /// the same op are read at the same coordinates.
  llvm::SmallDenseMap<Value, Operation *, 16> viewers{};
  /// For each value, the most views that split an axis on any path from it to the root.
  llvm::SmallDenseMap<Value, int64_t, 16> splits{};
  bool hasAnchor = false;
  std::optional<Rows> rows;

  bool isSmall() const {
    return sizeOf(root->getResult(0)) <= kSmallGroup &&
           (!rows || rows->domain.count().bound() <= kSmallGroup);
  }

  bool canReduce(const Rows &wanted) const {
    Extents shape = extentsOf(root->getResult(0));
    return !hasAnchor &&
           (rows ? rows == wanted : shape == wanted.domain || shape == wanted.reduced);
  }
};

/// Whether a value is computed from iotas and literals by at most `steps` levels of arithmetic, as
/// a causal mask and the weights of an interpolation are.
bool followsFromPosition(Value value, int64_t steps) {
  if (value.getDefiningOp<IndexOp>() || literalOf(value))
    return true;
  auto map = value.getDefiningOp<MapOp>();
  if (!map || steps == 0)
    return false;
  Function function = map.getFunction();
  bool isArithmetic =
      llvm::is_contained({Function::Add, Function::Sub, Function::Mul, Function::Div}, function) &&
      isa<FloatType>(elementTypeOf(value));
  return (function == Function::Cast || isArithmetic || isComparison(function)) &&
         llvm::all_of(map.getInputs(),
                      [&](Value in) { return followsFromPosition(in, steps - 1); });
}

/// Whether the value only packs bytes into words, and perhaps flips their signs.
bool packsBytes(Value value) {
  if (MapOp flip = mapOf(value, Function::BitXor); flip && literalOf(flip.getOperand(1)))
    value = flip.getOperand(0);
  auto words = value.getDefiningOp<QuantizeOp>();
  return words && elementTypeOf(words.getInput()).isInteger(8);
}

/// Whether the value is (bytes - zero) * scale or a step towards that, for bytes that the model
/// computes and for literal parameters.
bool dequantizesBytes(Value value, int64_t steps = 4) {
  auto map = value.getDefiningOp<MapOp>();
  if (!map || steps == 0 || elementBytes(elementTypeOf(value)) == 1 ||
      !llvm::is_contained({Function::Cast, Function::Sub, Function::Mul}, map.getFunction()) ||
      !llvm::all_of(map.getInputs().drop_front(), [](Value in) { return !!literalOf(in); }))
    return false;
  Value from = map.getOperand(0);
  return elementTypeOf(from).isInteger(8) ? !isa<BlockArgument>(resolveSource(from))
                                          : dequantizesBytes(from, steps - 1);
}

/// Whether the op reads each element of its input so few times that dequantizing it each time costs
/// less than storing floats. That holds for a pooling, and for a depthwise or small convolution.
bool rereadsLittle(Operation *anchor) {
  auto conv = dyn_cast<ConvOp>(anchor);
  return conv ? shapeOf(conv.getFilter())[1] == 1 || sizeOf(conv.getFilter()) <= kSmallConstant
              : isa<PoolOp>(anchor);
}

/// Whether recomputing an element costs less than storing it. A cast from 8 bits counts, because
/// its input is a quarter of its size, and so does one that widens positions to ONNX's int64.
bool isCheap(Operation *op) {
  if (isView(op) || isa<DequantizeOp>(op) || packsBytes(op->getResult(0)) ||
      followsFromPosition(op->getResult(0), /*steps=*/3))
    return true;
  MapOp cast = mapOf(op->getResult(0), Function::Cast);
  if (!cast)
    return false;
  Type from = elementTypeOf(cast.getOperand(0)), to = elementTypeOf(cast);
  return from.isInteger(8) ? !to.isInteger(8) : from.isInteger(32) && to.isInteger(64);
}

/// Whether the op multiplies tensors that take far less memory than its result, such as the
/// overlapping frames of a signal and their window.
bool expands(Operation *op) {
  MapOp product = mapOf(op->getResult(0), Function::Mul);
  return product && llvm::all_of(product.getInputs(), [&](Value factor) {
           return 2 * sizeOf(resolveSource(factor)) <= sizeOf(product);
         });
}

/// Whether an op that joins no group, such as a return, reads the result.
bool isNeededOutside(Operation *op) {
  return !llvm::all_of(op->getUsers(), llvm::IsaPred<Computation>);
}

/// Outlines ops that are in program order, and records what the group computes.
void buildGroup(ArrayRef<Operation *> members) {
  GroupKind kind = GroupKind::Elementwise;
  Roles roles;
  // The values that have a matmul's full width, which are those that a gate can split.
  llvm::SmallDenseSet<Value, 8> ungated;
  for (Operation *op : members) {
    bool followsMatMul =
        llvm::any_of(op->getOperands(), [&](Value operand) { return ungated.contains(operand); });
    if (isa<MatMulOp>(op) || (followsMatMul && isa<MapOp>(op)))
      ungated.insert(op->getResult(0));
    if (isAnchor(op)) {
      kind = isa<PoolOp>(op) ? GroupKind::Pooling : GroupKind::Contraction;
      roles[op] = Role::Anchor;
    } else if (isa<ReduceOp>(op)) {
      kind = GroupKind::Reduction;
      roles[op] = Role::Reduction;
    } else if (followsMatMul && parityOf(op)) {
      roles[op] = Role::Gate;
    }
  }
  GroupOp group = outline(members, kind, roles);
  if (hasGate(group)) {
    Coordinates at = axisVariables(group.getContext(), rankOf(group));
    at.back() = at.back().floorDiv(2);
    group.setStoreMap(toMap(rankOf(group), at, group.getContext()));
  }
}

class Fusion {
public:
  Fusion(Block &body, const CompileOptions &options) : options(options) {
    // Where two anchors feed one addition, the one that is deeper in the network should take it, so
    // that the other can overlap with earlier work. So ops are sorted by the number of anchors
    // before them, and placed from the deepest back.
    DenseMap<Operation *, int64_t> depth;
    for (Operation &op : body) {
      int64_t deepest = 0;
      for (Value operand : op.getOperands())
        deepest = std::max(deepest, depth.lookup(operand.getDefiningOp()));
      depth[&op] = deepest + (isAnchor(&op) ? 1 : 0);
      if (isa<Computation>(op) && sizeOf(op.getResult(0)) > 0) {
        ops.push_back(&op);
        findEpilogue(&op);
        findStatistic(&op);
      }
    }
    std::ranges::stable_sort(ops, {}, [&](Operation *op) { return depth.lookup(op); });
  }

  void run() {
    for (Operation *op : llvm::reverse(ops))
      place(op);
    for (Group &group : groups) {
      llvm::sort(group.members, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
      buildGroup(group.members);
    }
    for (Operation *op : llvm::reverse(ops))
      op->erase();
  }

private:
  /// Marks the ops at which the anchor's epilogue may end, and the views of its gate.
  void findEpilogue(Operation *anchor) {
    if (!isAnchor(anchor))
      return;
    epilogueEnds.insert_range(Epilogue(anchor).ends);
    if (!usesBuffers(options))
      return;
    Epilogue gated(anchor, /*gates=*/true);
    epilogueEnds.insert_range(gated.ends);
    gateViews.insert_range(llvm::make_filter_range(gated.ops, llvm::IsaPred<ViewOp>));
  }

  /// Marks reductions, and element-wise ops on their results.
  void findStatistic(Operation *op) {
    if (auto reduce = dyn_cast<ReduceOp>(op))
      statistics[op] = {extentsOf(reduce.getInput()), reduce.getAxes(), extentsOf(reduce)};
    for (Value operand : op->getOperands())
      if (isSameShapeMap(op, operand) && statistics.contains(operand.getDefiningOp()))
        statistics.try_emplace(op, statistics.lookup(operand.getDefiningOp()));
  }

  void place(Operation *op) {
    SmallVector<Group *> users = readers.lookup(op->getResult(0)).takeVector();
    bool canCopy = isCheap(op) || readersWiden(op) || isInOneKernel(op) ||
                   llvm::all_of(users, [&](Group *group) { return readsBytes(*group, op); });
    if (!isNeededOutside(op) && (users.size() == 1 || canCopy) &&
        llvm::all_of(users, [&](Group *group) { return canJoin(*group, op); })) {
      for (Group *group : users)
        join(*group, op, group->inputs.lookup(op->getResult(0)));
      return;
    }
    roots.insert(op);
    join(groups.emplace_back(Group{op}), op, Reuse::Aligned);
  }

  /// Whether each reader should widen a tensor to f32 for itself, and so load half the bytes. With
  /// one reader, an epilogue does that as well, and saves a rounding.
  bool readersWiden(Operation *op) const {
    return widensFloats(op->getResult(0)) && !statistics.contains(op) &&
           (!op->hasOneUse() || !epilogueEnds.contains(op));
  }

  /// Whether an op will join the group that reads it in this way, if the budget allows.
  bool willJoin(Operation *op, Reuse reuse) const {
    if (roots.contains(op) || isNeededOutside(op))
      return false;
    return isView(op) || findExpertDepth(op) ||
           (reuse == Reuse::Aligned && isa<MapOp, GatherOp>(op) && op->hasOneUse() &&
            !epilogueEnds.contains(op) && !statistics.contains(op));
  }

  using Inputs = llvm::SmallSetVector<Value, 16>;

  /// Adds what a group will bind for a value that it reads. A value that would take several
  /// bindings counts as its producer's operands, if that is going to join. Otherwise the samples of
  /// a RoiAlign or the chosen experts of a mixture, which are never meant to be stored, would use
  /// up the budget that fusing them needs.
  void addInput(Inputs &inputs, Value value, Reuse reuse) const {
    Operation *op = value.getDefiningOp();
    if (!op || FusionBudget(options).countBindings(value) <= 1 || !willJoin(op, reuse)) {
      inputs.insert(value);
      return;
    }
    for (Value operand : op->getOperands())
      addInput(inputs, operand, reuseOf(op, operand, reuse));
  }

  bool fitsBudget(const Group &group, Operation *op) const {
    Value result = op->getResult(0);
    Inputs inputs;
    for (auto [input, reuse] : group.inputs)
      if (input != result)
        addInput(inputs, input, reuse);
    for (Value operand : op->getOperands())
      addInput(inputs, operand, reuseOf(op, operand, group.inputs.lookup(result)));
    inputs.remove(result);
    // The inputs that have the mark as well will join the group later.
    if (isInOneKernel(op))
      inputs.remove_if(
          [](Value in) { return in.getDefiningOp() && isInOneKernel(in.getDefiningOp()); });
    return (group.members.size() < FusionBudget::kMaxOps || isInOneKernel(op)) &&
           FusionBudget(options).hasBindings(inputs.getArrayRef(), group.root->getResults()) &&
           (group.splits.lookup(result) < FusionBudget::kMaxSplits || !splitsAxis(op));
  }

  bool canJoin(const Group &group, Operation *op) const {
    if (!fitsBudget(group, op))
      return false;
    if (isInOneKernel(op))
      return isInOneKernel(group.root);
    if (isCheap(op) || readsBytes(group, op) || scalesOperand(op) || findExpertDepth(op))
      return true;

    Reuse reuse = group.inputs.lookup(op->getResult(0));
    if (readersWiden(op) && reuse != Reuse::Repeated)
      return true;
    if (epilogueEnds.contains(op))
      return reuse == Reuse::Aligned && !group.hasAnchor && !group.rows;
    if (auto rows = statistics.find(op); rows != statistics.end())
      return reuse <= Reuse::Broadcast && group.canReduce(rows->second);
    bool paysOff = reuse == Reuse::Once || (reuse != Reuse::Repeated && group.isSmall()) ||
                   (!group.hasAnchor && !group.rows && expands(op));
    return reuse == Reuse::Aligned || (paysOff && !broadcastsStatistic(op));
  }

  /// Whether the op dequantizes bytes, and the group does better to read those than its result.
  static bool readsBytes(const Group &group, Operation *op) {
    return dequantizesBytes(op->getResult(0)) &&
           (group.inputs.lookup(op->getResult(0)) != Reuse::Repeated ||
            llvm::all_of(llvm::make_filter_range(group.members, isAnchor), rereadsLittle));
  }

  /// Whether the op only scales a stored tensor on its way into a narrow contraction, as the end of
  /// a squeeze-and-excite block does.
  bool scalesOperand(Operation *op) const {
    MapOp map = mapOf(op->getResult(0), Function::Mul);
    if (!map || !op->hasOneUse() || op->use_begin()->getOperandNumber() != 0 ||
        epilogueEnds.contains(op) || broadcastsStatistic(op) ||
        !preferencesOf(options.target).scalesOperands)
      return false;
    Value tensor = map.getOperand(0), scale = map.getOperand(1);
    if (sizeOf(tensor) < sizeOf(scale))
      std::swap(tensor, scale);
    if (!epilogueEnds.contains(tensor.getDefiningOp()) || !isSameShapeMap(op, tensor) ||
        isSameShapeMap(op, scale))
      return false;
    Operation *product = *op->user_begin();
    if (auto conv = dyn_cast<ConvOp>(product))
      return sizeOf(conv.getFilter()) == shapeOf(conv)[1] * shapeOf(tensor)[1] &&
             shapeOf(conv.getFilter())[1] == shapeOf(tensor)[1] && shapeOf(conv)[1] <= kNarrowN;
    return isa<MatMulOp>(product) && shapeOf(product->getResult(0)).back() <= kNarrowN;
  }

  /// Whether the op broadcasts a statistic back over its rows, as a norm's division does. If it
  /// left the reduction's group, the norm would take more kernels.
  bool broadcastsStatistic(Operation *op) const {
    return isa<MapOp>(op) && llvm::any_of(op->getOperands(), [&](Value operand) {
             auto rows = statistics.find(operand.getDefiningOp());
             return rows != statistics.end() && rows->second.domain == extentsOf(op->getResult(0));
           });
  }

  void join(Group &group, Operation *op, Reuse reuse) {
    group.members.push_back(op);
    group.inputs.erase(op->getResult(0));
    group.hasAnchor |= isAnchor(op);
    if (isa<ReduceOp>(op) || (reuse == Reuse::Broadcast && statistics.contains(op))) {
      group.rows = statistics.lookup(op);
      reuse = Reuse::Aligned;
    }
    // Both operands of a gate come from the thread's own vec4 of the anchor.
    Value root = group.root->getResult(0);
    bool isGate = gateViews.contains(op) && reuse == Reuse::Aligned &&
                  isa<FloatType>(elementTypeOf(root)) && !isAppended(root);
    int64_t splits = group.splits.lookup(op->getResult(0)) + (splitsAxis(op) ? 1 : 0);
    for (Value operand : llvm::SmallSetVector<Value, 4>(op->operand_begin(), op->operand_end())) {
      if (literalOf(operand))
        continue;
      Reuse next = isGate ? reuse : reuseOf(op, operand, reuse);
      auto [entry, isNew] = group.inputs.try_emplace(operand, next);
      Operation *viewer =
          isGate || isSameShapeMap(op, operand) ? group.viewers.lookup(op->getResult(0)) : op;
      bool isSameRead = group.viewers.try_emplace(operand, viewer).first->second == viewer;
      if (!isNew && (!isSameRead || entry->second != next)) {
        Reuse worst = std::max(entry->second, next);
        entry->second = worst >= Reuse::Once ? Reuse::Repeated : worst;
      }
      int64_t &most = group.splits[operand];
      most = std::max(most, splits);
      readers[operand].insert(&group);
    }
  }

  static Reuse reuseOf(Operation *user, Value operand, Reuse reuse) {
    if (isa<ReduceOp>(user) || isSameShapeMap(user, operand))
      return reuse;
    if (isa<MapOp>(user) && reuse == Reuse::Aligned)
      return Reuse::Broadcast;
    if (isAnchor(user) || reuse == Reuse::Repeated)
      return Reuse::Repeated;
    auto gather = dyn_cast<GatherOp>(user);
    bool isOwnIndex = gather && operand != gather.getInput() && sizeOf(operand) == sizeOf(gather);
    bool readsOnce = (isView(user) && !isa<BroadcastOp>(user)) || isa<ConcatOp>(user) || isOwnIndex;
    return readsOnce && (reuse == Reuse::Aligned || reuse == Reuse::Once) ? Reuse::Once
                                                                          : Reuse::Spread;
  }

  const CompileOptions &options;
  SmallVector<Operation *> ops;
  DenseSet<Operation *> epilogueEnds, gateViews, roots;
  DenseMap<Operation *, Rows> statistics;
  std::deque<Group> groups;
  DenseMap<Value, llvm::SmallSetVector<Group *, 2>> readers;
};

/// Turns the constants that groups have not copied as literals into weights, which are stored.
void wrapConstants(func::FuncOp function) {
  for (ConstantOp constant : llvm::make_early_inc_range(function.getOps<ConstantOp>())) {
    OpBuilder builder(constant);
    if (!constant->use_empty())
      constant.replaceAllUsesWith(toWeight(builder, constant).getResult());
    constant.erase();
  }
}

} // namespace

void fuse(func::FuncOp function, const CompileOptions &options) {
  Fusion(function.front(), options).run();
  wrapConstants(function);
}

} // namespace pumice
