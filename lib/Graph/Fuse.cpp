// Decides which tensors are stored. Each of those becomes a group, with everything that computes
// it from other stored tensors:
//
//   relu(conv(transpose(x), w) + b)  ->  group(x, w, b) { relu(conv(transpose(x), w) + b) }
//
// A group has one anchor with its epilogue, or any number of reductions over the same rows with the
// element-wise ops between them, or neither. Softmax and the norms are groups of the second kind.
// Views and other cheap ops are copied into every group that reads them.

#include "pumice/Graph/Constants.h"
#include "pumice/Graph/Placement.h"
#include "pumice/Passes.h"

namespace pumice {
namespace {

using namespace graph;

/// Bounds the size of a kernel, and so the time that a driver takes over it.
constexpr size_t kMaxGroupOps = 64;

/// How a group reads a value, from the cheapest to compute in place to the dearest.
enum class Reach {
  /// At the position that the thread is working on.
  Aligned,
  /// Likewise, but broadcast.
  Broadcast,
  /// Elsewhere, each element about once.
  Once,
  Repeated,
};

/// The rows that a reduction collapses.
struct Rows {
  Extents domain;
  ArrayRef<int64_t> axes;
  Extents reduced;

  bool operator==(const Rows &) const = default;
};

struct Group {
  Operation *root;
  SmallVector<Operation *> members;
  llvm::MapVector<Value, Reach> inputs;
  /// The nearest op that changes the coordinates at which a value is read. Values with the same
  /// one are read at the same coordinates.
  llvm::MapVector<Value, Operation *> viewers;
  bool hasAnchor = false;
  std::optional<Rows> rows;

  bool canReduce(const Rows &wanted) const {
    Extents shape = extentsOf(root->getResult(0));
    return !hasAnchor &&
           (rows ? rows == wanted : shape == wanted.domain || shape == wanted.reduced);
  }
};

bool isSameShapeMap(Operation *user, Value operand) {
  return isa<MapOp>(user) && extentsOf(user->getResult(0)) == extentsOf(operand);
}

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
  if (isView(op) || followsFromPosition(op->getResult(0), /*steps=*/3))
    return true;
  auto cast = dyn_cast<MapOp>(op);
  return cast && cast.getFunction() == Function::Cast &&
         elementTypeOf(cast.getOperand(0)).isInteger(8) && !elementTypeOf(cast).isInteger(8);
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
    for (Group &group : groups)
      outline(group);
    for (Operation *op : llvm::reverse(ops))
      op->erase();
  }

private:
  /// Marks the element-wise ops through which all uses of an anchor pass.
  void findEpilogue(Operation *anchor) {
    if (!isAnchor(anchor))
      return;
    auto earlier = [](Operation *a, Operation *b) { return a != b && a->isBeforeInBlock(b); };
    std::set<Operation *, decltype(earlier)> pending({anchor}, earlier);
    for (size_t length = 0; !pending.empty() && length < kMaxGroupOps; ++length) {
      Operation *op = pending.extract(pending.begin()).value();
      if (op != anchor && !isSameShapeMap(op, anchor->getResult(0)))
        return;
      if (pending.empty())
        epilogueEnds.insert(op);
      pending.insert(op->user_begin(), op->user_end());
    }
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

  /// A tensor that is larger than one binding takes several.
  int64_t countBindings(Value tensor) const {
    Type storage = storageType(elementTypeOf(tensor), options.precision);
    return std::max<int64_t>(llvm::divideCeil(Layout::dense(shapeOf(tensor), storage).getByteSize(),
                                              options.target.limits->storageBufferBytes),
                             1);
  }

  /// Scopes are not chosen yet, so the inputs have to fit as buffers, beside the result, and as
  /// images.
  bool hasBindingsFor(const Group &group, Operation *op) const {
    llvm::SmallDenseSet<Value, 16> inputs(llvm::from_range, llvm::make_first_range(group.inputs));
    inputs.insert_range(op->getOperands());
    int64_t count = 0;
    for (Value input : inputs)
      count += input == op->getResult(0) || literalOf(input) ? 0 : countBindings(input);
    const schema::LimitsT &limits = *options.target.limits;
    return count <= limits.sampledImages &&
           count + countBindings(group.root->getResult(0)) <= limits.storageBuffers;
  }

  bool canJoin(const Group &group, Operation *op) const {
    if (group.members.size() >= kMaxGroupOps || !hasBindingsFor(group, op))
      return false;
    if (isCheap(op))
      return true;

    Reach reach = group.inputs.lookup(op->getResult(0));
    if (epilogueEnds.contains(op))
      return reach == Reach::Aligned && !group.hasAnchor && !group.rows;
    if (auto rows = statistics.find(op); rows != statistics.end())
      return reach <= Reach::Broadcast && group.canReduce(rows->second);
    return reach == Reach::Aligned || (reach == Reach::Once && !spreadsStatistic(op));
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
    for (Value operand : llvm::SetVector<Value>(op->operand_begin(), op->operand_end())) {
      if (literalOf(operand))
        continue;
      Reach next = reachOf(op, operand, reach);
      auto [entry, isNew] = group.inputs.try_emplace(operand, next);
      Operation *viewer = isSameShapeMap(op, operand) ? group.viewers.lookup(op->getResult(0)) : op;
      bool isSameRead = group.viewers.try_emplace(operand, viewer).first->second == viewer;
      if (!isNew && (!isSameRead || entry->second != next)) {
        Reach worst = std::max(entry->second, next);
        entry->second = worst >= Reach::Once ? Reach::Repeated : worst;
      }
      readers[operand].insert(&group);
    }
  }

  static Reach reachOf(Operation *user, Value operand, Reach reach) {
    if (isa<ReduceOp>(user) || isSameShapeMap(user, operand))
      return reach;
    if (isa<MapOp>(user))
      return reach == Reach::Aligned ? Reach::Broadcast : Reach::Repeated;
    bool readsOnce = (isView(user) && !isa<BroadcastOp>(user)) || isa<ConcatOp>(user);
    return readsOnce && (reach == Reach::Aligned || reach == Reach::Once) ? Reach::Once
                                                                          : Reach::Repeated;
  }

  void outline(Group &group) {
    llvm::sort(group.members, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    OpBuilder builder(group.root);
    Value root = group.root->getResult(0);
    Location location = builder.getFusedLoc(
        llvm::map_to_vector(group.members, [](Operation *op) { return op->getLoc(); }));
    auto outlined = builder.create<GroupOp>(location, root.getType(), ValueRange(), Attribute());

    Block *body = builder.createBlock(&outlined.getExpression());
    IRMapping inside;
    for (Operation *op : group.members) {
      for (Value operand : op->getOperands()) {
        if (inside.contains(operand))
          continue;
        if (literalOf(operand)) {
          builder.clone(*operand.getDefiningOp(), inside);
        } else {
          outlined.getInputsMutable().append(operand);
          inside.map(operand, body->addArgument(operand.getType(), operand.getLoc()));
        }
      }
      builder.clone(*op, inside);
    }
    builder.create<YieldOp>(group.root->getLoc(), inside.lookup(root));
    root.replaceAllUsesWith(outlined);
  }

  const CompileOptions &options;
  SmallVector<Operation *> ops;
  DenseSet<Operation *> epilogueEnds;
  DenseMap<Operation *, Rows> statistics;
  std::deque<Group> groups;
  DenseMap<Value, llvm::SetVector<Group *, SmallVector<Group *>>> readers;
};

} // namespace

LogicalResult fuse(ModuleOp module, const CompileOptions &options) {
  for (func::FuncOp function : graphsOf(module)) {
    Fusion(function.front(), options).run();
    for (ConstantOp constant : llvm::make_early_inc_range(function.getOps<ConstantOp>())) {
      OpBuilder builder(constant);
      if (!constant->use_empty())
        constant.replaceAllUsesWith(toWeight(builder, constant).getResult());
      constant.erase();
    }
  }
  return success();
}

} // namespace pumice
