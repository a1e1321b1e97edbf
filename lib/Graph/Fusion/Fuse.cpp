// Decides which tensors are stored. Each of those becomes a group, with everything that computes
// it from other stored tensors:
//
//   relu(conv(transpose(x), w) + b)  ->  group(x, w, b) { relu(conv(transpose(x), w) + b) }
//
// A group has one anchor with its epilogue, or any number of reductions over the same rows with the
// element-wise ops between them, or neither. Softmax and the norms are groups of the second kind.
// Views and other cheap ops are copied into every group that reads them.

#include "pumice/Graph/Analysis/Epilogue.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/Fusion/FusionBudget.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Passes.h"
#include "pumice/Graph/Placement/Placement.h"

namespace pumice {
namespace {

using namespace graph;

/// A group of at most this many elements waits for memory and not for arithmetic. It had better
/// compute an element again wherever it needs it than wait for another dispatch.
constexpr int64_t kSmallGroup = 1 << 16;

/// Each tile across a product's columns computes the left operand again. This many make few tiles.
constexpr int64_t kNarrowProduct = 512;

/// How a group reads a value, from the cheapest to compute in place to the dearest.
enum class Reach {
  /// At the position that the thread is working on.
  Aligned,
  /// Likewise, but broadcast.
  Broadcast,
  /// Elsewhere, each element about once.
  Once,
  /// Elsewhere, once for each element that the group works on.
  Spread,
  Repeated,
};

/// The rows that a reduction collapses.
struct Rows {
  Extents domain;
  ArrayRef<int64_t> axes;
  Extents reduced;

  bool operator==(const Rows &) const = default;
};

/// The maps are inline, because one on the heap starts at a kilobyte and most groups are small.
struct Group {
  Operation *root;
  SmallVector<Operation *> members;
  llvm::SmallMapVector<Value, Reach, 8> inputs;
  /// The nearest op that changes the coordinates at which a value is read. Values with the same
  /// one are read at the same coordinates.
  llvm::SmallDenseMap<Value, Operation *, 16> viewers{};
  /// The most views that split an axis on one way from a value to the root.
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

/// Whether a value takes at most so many steps of arithmetic from positions and literals, as the
/// weights of an interpolation and a causal mask do.
bool followsFromPosition(Value value, int64_t steps) {
  if (value.getDefiningOp<IndexOp>() || literalOf(value))
    return true;
  auto map = value.getDefiningOp<MapOp>();
  if (!map || steps == 0)
    return false;
  Function function = map.getFunction();
  bool isArithmetic = function >= Function::Add && function <= Function::Div &&
                      isa<FloatType>(elementTypeOf(value));
  return (function == Function::Cast || isArithmetic || isComparison(function)) &&
         llvm::all_of(map.getInputs(),
                      [&](Value in) { return followsFromPosition(in, steps - 1); });
}

/// Whether computing an element again costs less than storing it. Bytes are read as bytes.
bool isCheap(Operation *op) {
  if (isView(op) || isa<QuantizeOp, DequantizeOp>(op) ||
      followsFromPosition(op->getResult(0), /*steps=*/3))
    return true;
  auto cast = dyn_cast<MapOp>(op);
  return cast && cast.getFunction() == Function::Cast &&
         elementTypeOf(cast.getOperand(0)).isInteger(8) && !elementTypeOf(cast).isInteger(8);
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
    // Where two anchors feed one addition, the deeper takes it, and the other can overlap with
    // earlier work. So ops are visited from the deepest to the shallowest.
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
  /// Marks the element-wise ops through which all uses of an anchor pass.
  void findEpilogue(Operation *anchor) {
    if (!isAnchor(anchor))
      return;
    epilogueEnds.insert_range(Epilogue(anchor).ends);
    if (!usesBuffers(options))
      return;
    Epilogue gated(anchor, /*gates=*/true);
    epilogueEnds.insert_range(gated.ends);
    halves.insert_range(llvm::make_filter_range(gated.ops, llvm::IsaPred<ViewOp>));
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
    bool isNeededOutside = !llvm::all_of(op->getUsers(), llvm::IsaPred<Computation>);
    if (!isNeededOutside && (users.size() == 1 || isCheap(op)) &&
        llvm::all_of(users, [&](Group *group) { return canJoin(*group, op); })) {
      for (Group *group : users)
        join(*group, op, group->inputs.lookup(op->getResult(0)));
      return;
    }
    join(groups.emplace_back(Group{op}), op, Reach::Aligned);
  }

  bool fitsBudget(const Group &group, Operation *op) const {
    Value result = op->getResult(0);
    llvm::SmallSetVector<Value, 16> inputs(llvm::from_range, llvm::make_first_range(group.inputs));
    inputs.insert_range(op->getOperands());
    inputs.remove(result);
    return group.members.size() < FusionBudget::kMaxOps &&
           FusionBudget(options).hasBindings(inputs.getArrayRef(), group.root->getResults()) &&
           (group.splits.lookup(result) < FusionBudget::kMaxSplits || !splitsAxis(op));
  }

  bool canJoin(const Group &group, Operation *op) const {
    if (!fitsBudget(group, op))
      return false;
    if (isCheap(op) || scalesOperand(op))
      return true;

    Reach reach = group.inputs.lookup(op->getResult(0));
    if (epilogueEnds.contains(op))
      return reach == Reach::Aligned && !group.hasAnchor && !group.rows;
    if (auto rows = statistics.find(op); rows != statistics.end())
      return reach <= Reach::Broadcast && group.canReduce(rows->second);
    bool paysOff = reach == Reach::Once || (reach != Reach::Repeated && group.isSmall());
    return reach == Reach::Aligned || (paysOff && !spreadsStatistic(op));
  }

  /// Whether an op only scales a stored tensor on its way into a narrow product, as the end of a
  /// squeeze-and-excite does. The loops that read images have no slots to spare for that.
  bool scalesOperand(Operation *op) const {
    auto map = dyn_cast<MapOp>(op);
    if (!map || map.getFunction() != Function::Mul || !op->hasOneUse() ||
        op->use_begin()->getOperandNumber() != 0 || epilogueEnds.contains(op) ||
        spreadsStatistic(op) || !usesBuffers(options))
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
             shapeOf(conv.getFilter())[1] == shapeOf(tensor)[1] &&
             shapeOf(conv)[1] <= kNarrowProduct;
    return isa<MatMulOp>(product) && shapeOf(product->getResult(0)).back() <= kNarrowProduct;
  }

  /// Whether an op applies statistics to their rows. Apart from it, they would need more kernels.
  bool spreadsStatistic(Operation *op) const {
    return isa<MapOp>(op) && llvm::any_of(op->getOperands(), [&](Value operand) {
             auto rows = statistics.find(operand.getDefiningOp());
             return rows != statistics.end() && rows->second.domain == extentsOf(op->getResult(0));
           });
  }

  void join(Group &group, Operation *op, Reach reach) {
    group.members.push_back(op);
    group.inputs.erase(op->getResult(0));
    group.hasAnchor |= isAnchor(op);
    if (isa<ReduceOp>(op) || (reach == Reach::Broadcast && statistics.contains(op))) {
      group.rows = statistics.lookup(op);
      reach = Reach::Aligned;
    }
    // Both halves of a gate come from the thread's own texel of the product.
    Value root = group.root->getResult(0);
    bool isHalf = halves.contains(op) && reach == Reach::Aligned &&
                  isa<FloatType>(elementTypeOf(root)) && !isAppended(root);
    int64_t splits = group.splits.lookup(op->getResult(0)) + (splitsAxis(op) ? 1 : 0);
    for (Value operand : llvm::SmallSetVector<Value, 4>(op->operand_begin(), op->operand_end())) {
      if (literalOf(operand))
        continue;
      Reach next = isHalf ? reach : reachOf(op, operand, reach);
      auto [entry, isNew] = group.inputs.try_emplace(operand, next);
      Operation *viewer =
          isHalf || isSameShapeMap(op, operand) ? group.viewers.lookup(op->getResult(0)) : op;
      bool isSameRead = group.viewers.try_emplace(operand, viewer).first->second == viewer;
      if (!isNew && (!isSameRead || entry->second != next)) {
        Reach worst = std::max(entry->second, next);
        entry->second = worst >= Reach::Once ? Reach::Repeated : worst;
      }
      int64_t &most = group.splits[operand];
      most = std::max(most, splits);
      readers[operand].insert(&group);
    }
  }

  static Reach reachOf(Operation *user, Value operand, Reach reach) {
    if (isa<ReduceOp>(user) || isSameShapeMap(user, operand))
      return reach;
    if (isa<MapOp>(user) && reach == Reach::Aligned)
      return Reach::Broadcast;
    if (isAnchor(user) || reach == Reach::Repeated)
      return Reach::Repeated;
    bool readsOnce = (isView(user) && !isa<BroadcastOp>(user)) || isa<ConcatOp>(user);
    return readsOnce && (reach == Reach::Aligned || reach == Reach::Once) ? Reach::Once
                                                                          : Reach::Spread;
  }

  const CompileOptions &options;
  SmallVector<Operation *> ops;
  DenseSet<Operation *> epilogueEnds, halves;
  DenseMap<Operation *, Rows> statistics;
  std::deque<Group> groups;
  DenseMap<Value, llvm::SmallSetVector<Group *, 2>> readers;
};

/// The constants that groups have not copied as literals are stored, which takes a weight.
void wrapConstants(func::FuncOp function) {
  for (ConstantOp constant : llvm::make_early_inc_range(function.getOps<ConstantOp>())) {
    OpBuilder builder(constant);
    if (!constant->use_empty())
      constant.replaceAllUsesWith(toWeight(builder, constant).getResult());
    constant.erase();
  }
}

} // namespace

LogicalResult fuse(ModuleOp module, const CompileOptions &options) {
  for (func::FuncOp function : graphsOf(module)) {
    Fusion(function.front(), options).run();
    wrapConstants(function);
  }
  return success();
}

} // namespace pumice
