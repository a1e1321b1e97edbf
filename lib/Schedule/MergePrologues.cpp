// Recomputing a small vector in every workgroup that needs it costs less than a dispatch. So the
// groups that compute the left operand of a matrix-vector product become its prologue:
//
//   %n = group(%x) { norm(%x) };  group(%n, %w) { matmul(%n, %w) }
//     ->  group(%x, %w) { matmul(norm(%x), %w) }
//
// That covers norms, gated activations, and the pooling and first matmul of a squeeze-and-excite
// block.
//
// 1. From the last group back, each matrix-vector product becomes a host. A group joins the hosts
//    that read it if nothing else reads it, and if each of them can afford to recompute it.
// 2. Each host copies in the ops of its prologue, and the prologue's groups are erased.
//
// On an Adreno, a depthwise convolution also becomes the prologue of the 1 x 1 convolution after
// it. Nothing is recomputed there, and a large tensor is neither stored nor loaded.

#include "pumice/Graph/Fusion/FusionBudget.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/Placement/Placement.h"
#include "pumice/Schedule/Analysis/Separable.h"
#include "pumice/Schedule/Passes.h"
#include "pumice/Target/Preferences.h"

namespace pumice {
namespace {

using namespace graph;
using schedule::Workload;

/// Bounds the size of a kernel, and so the time that a driver takes over it.
constexpr int64_t kMaxPrologueOps = 48;
/// The most reductions in a prologue. Each needs shared memory and barriers of its own.
constexpr int64_t kMaxReductions = 4;
/// A prologue is light if it reads the vector no more often than a layer norm does.
constexpr int64_t kLightPasses = 5;
/// A prologue that is not light may be repeated by this many workgroups, if it uses its whole
/// budget of reads. More workgroups would queue for the cache that they share.
constexpr int64_t kRepeats = 8;
/// The approximate number of weights that one workgroup multiplies.
constexpr int64_t kGroupWeights = 32768;
/// A workgroup of a separable convolution takes all the channels of a few pixels. With fewer pixels
/// than this, too few workgroups would run.
constexpr int64_t kLeastPixels = 192;
/// The most threads that share those pixels, each of which has one or two vec4s of the outputs.
constexpr int64_t kMaxSharers = 16;

/// Whether the group is a matrix-vector product of fixed size, with no schedule or prologue yet.
bool isPlainVectorProduct(GroupOp group) {
  if (group.getScheduleAttr() || group.getKind() != GroupKind::Contraction ||
      !opsWithRole(group, Role::Prologue).empty())
    return false;
  Workload work(group, Workload::Sizes::Bounds);
  return isVectorProduct(work) && work.contraction->batch == 1 &&
         extentsOf(work.definition.accesses[0].source).areFixed();
}

/// Whether the group computes floats of fixed sizes, in whatever layout and schedule it is given.
/// A reduction may also compare them on the way, as LogSoftmax does.
bool isMovable(GroupOp group) {
  auto isPlain = [&](Operation &op) {
    Value result = op.getResult(0);
    bool compares = group.getKind() == GroupKind::Reduction && isa<MapOp>(op) &&
                    elementTypeOf(result).isInteger(1) && result != group.getRoot();
    return (compares || isa<FloatType>(elementTypeOf(result))) && extentsOf(result).areFixed();
  };
  return group->getNumResults() == 1 && !group->use_empty() && !group.getScheduleAttr() &&
         !Layout::isAssigned(group) && llvm::all_of(group.getBody()->without_terminator(), isPlain);
}

bool canBePrologue(GroupOp group) {
  return isMovable(group) && (!hasAnchor(group) || isPlainVectorProduct(group));
}

ConvOp convolutionOf(GroupOp group) {
  bool isPlain = group && group.getKind() == GroupKind::Contraction && !group.getScheduleAttr() &&
                 opsWithRole(group, Role::Prologue).empty();
  return isPlain ? dyn_cast<ConvOp>(opsWithRole(group, Role::Anchor)[0]) : nullptr;
}

/// If the group is a 1 x 1 convolution that gains by computing its input, and alone reads that,
/// returns the input's depthwise convolution.
GroupOp findDepthwise(GroupOp group) {
  ConvOp conv = convolutionOf(group);
  Value input = conv ? outerValue(conv.getInput()) : Value();
  GroupOp producer = input ? input.getDefiningOp<GroupOp>() : nullptr;
  ConvOp depthwise = convolutionOf(producer);
  if (!depthwise || !schedule::isDepthwise(depthwise) || !isMovable(producer) ||
      producer.getStoreMap() || keepsFp32(producer) || !input.hasOneUse() ||
      !conv.getInput().hasOneUse())
    return {};

  Workload work(group, Workload::Sizes::Bounds);
  auto isOne = [](int64_t step) { return step == 1; };
  if (!hasFixedK(work) || isQuantized(work) || !llvm::all_of(conv.getStrides(), isOne) ||
      !conv.define().accesses[0].paddedAxes.empty() || work.componentAxis != 1 ||
      work.contraction->m < kLeastPixels)
    return {};
  return llvm::any_of(std::array{1, 2},
                      [&](int64_t texels) {
                        int64_t sharers = ceilDiv(work.vec4sAcross(), texels);
                        return sharers <= kMaxSharers &&
                               work.reduction.back() % (kComponents * sharers) == 0;
                      })
             ? producer
             : nullptr;
}

/// Whether a value inside a product's group serves nothing but its left operand.
bool feedsOnlyLeft(Value inside) {
  llvm::SetVector<Value> reached;
  reached.insert(inside);
  for (size_t next = 0; next < reached.size(); ++next) {
    for (OpOperand &use : reached[next].getUses()) {
      Operation *user = use.getOwner();
      if (isa<YieldOp>(user) || (isAnchor(user) && use.getOperandNumber() != 0))
        return false;
      if (!isAnchor(user))
        reached.insert(user->getResult(0));
    }
  }
  return true;
}

/// What each workgroup spends on a prologue.
struct Cost {
  int64_t reads = 0, ops = 0, splits = 0;
  /// The number of reductions, and the total size of their results.
  int64_t reductions = 0, reducedElements = 0;
};

/// Returns the cost of the groups as one prologue, or nothing if they cannot be one.
std::optional<Cost> costOf(ArrayRef<GroupOp> prologue) {
  Cost cost;
  for (GroupOp group : prologue) {
    cost.reads += sizeOf(group) * std::ssize(group.getInputs());
    cost.splits += countSplits(group);
    for (auto op : group.getBody()->getOps<Computation>()) {
      ++cost.ops;
      Definition definition = op.define();
      if (definition.reduction.empty())
        continue;
      if (!definition.reduction.areFixed())
        return std::nullopt;
      ++cost.reductions;
      cost.reducedElements += sizeOf(op->getResult(0));
      cost.reads += sizeOf(op->getResult(0)) * definition.reduction.count().bound();
    }
  }
  return cost;
}

/// A product, and the groups that become its prologue.
struct Host {
  GroupOp product;
  /// The groups in reverse program order.
  SmallVector<GroupOp> prologue;

  bool fits(const FusionBudget &budget) {
    llvm::SetVector<Value> inputs(llvm::from_range, product.getInputs());
    for (GroupOp group : prologue) {
      inputs.remove(group);
      inputs.insert_range(group.getInputs());
    }
    return budget.hasBindings(inputs.getArrayRef(), product.getResults());
  }

  /// Whether each workgroup can afford to recompute the whole prologue.
  bool isAffordable(const CompileOptions &options) const {
    std::optional<Cost> cost = costOf(prologue);
    if (!cost)
      return false;
    auto [reads, ops, splits, reductions, reducedElements] = *cost;
    Workload work(product, Workload::Sizes::Bounds);
    const Preferences &preferences = preferencesOf(options.target);
    // A load of quantized weights meets up to 32 elements of each of the prologue's inputs. With
    // those of a norm, an Adreno 660 would keep 2 waves.
    if (preferences.leansOnSampler && isQuantized(work))
      return false;
    int64_t depth = work.reduction.back(), budget = preferences.prologueReads;
    int64_t workgroups = ceilDiv(depth * work.contraction->n, kGroupWeights);
    return ops <= kMaxPrologueOps && reductions <= kMaxReductions &&
           splits + countSplits(product) <= FusionBudget::kMaxSplits &&
           reducedElements * schedule::kVectorBytes <=
               options.target.limits->sharedMemoryBytes / 2 &&
           (reads <= kLightPasses * work.contraction->m * depth ||
            (reads <= budget && reads * workgroups <= budget * kRepeats));
  }

  void merge() {
    Block *body = product.getBody();
    OpBuilder builder(product.getContext());
    for (GroupOp group : prologue) {
      IRMapping inside;
      for (auto [input, argument] : llvm::zip(group.getInputs(), group.getBody()->getArguments()))
        inside.map(argument, argumentFor(product, input));
      builder.setInsertionPointToStart(body);
      // A gate in a prologue reads its matmul's result from shared memory, as any view would.
      for (Operation &op : group.getBody()->without_terminator())
        setRole(builder.clone(op, inside),
                isAnchor(&op) || isa<ReduceOp>(op) ? std::optional(Role::Prologue) : std::nullopt);
      unsigned position = argumentFor(product, group).getArgNumber();
      body->getArgument(position).replaceAllUsesWith(inside.lookup(group.getRoot()));
      body->eraseArgument(position);
      product.getInputsMutable().erase(position);
      mergeOrigins({group, product}).applyTo(product);
    }
  }
};

class PrologueFinder {
public:
  PrologueFinder(func::FuncOp function, const CompileOptions &options) : options(options) {
    SmallVector<GroupOp> groups(function.getOps<GroupOp>());
    for (GroupOp group : llvm::reverse(groups)) {
      takeDepthwise(group);
      if (joinReaders(group))
        merged.push_back(group);
      else if (isPlainVectorProduct(group))
        hostsOf[group].insert(&hosts.emplace_back(Host{group}));
    }
  }

  std::deque<Host> hosts;
  /// The groups that have become prologues, in reverse program order.
  SmallVector<GroupOp> merged;

private:
  void takeDepthwise(GroupOp group) {
    // The portable target has an Adreno's preferences, but desktops run its groups too.
    if (!preferencesOf(options.target).mergesDepthwise ||
        options.target.family == schema::Family::Portable)
      return;
    GroupOp depthwise = findDepthwise(group);
    if (Host host{group, {depthwise}}; depthwise && host.fits(FusionBudget(options))) {
      hosts.push_back(host);
      merged.push_back(depthwise);
    }
  }

  /// A group joins all the products that read it, or none.
  bool joinReaders(GroupOp group) {
    if (!canBePrologue(group))
      return false;
    Hosts readers;
    for (OpOperand &use : group->getUses()) {
      Hosts theirs = hostsOf.lookup(use.getOwner());
      if (theirs.empty())
        return false;
      GroupOp product = theirs.front()->product;
      if (product == use.getOwner() &&
          !feedsOnlyLeft(product.getBody()->getArgument(use.getOperandNumber())))
        return false;
      readers.insert_range(theirs);
    }
    auto canTake = [&](const Host *host) {
      Host larger = *host;
      larger.prologue.push_back(group);
      // The product's weights would be kept in fp32 with it.
      return (!keepsFp32(group) || keepsFp32(larger.product)) &&
             larger.fits(FusionBudget(options)) && larger.isAffordable(options);
    };
    if (!llvm::all_of(readers, canTake))
      return false;
    for (Host *host : readers)
      host->prologue.push_back(group);
    hostsOf[group] = readers;
    return true;
  }

  using Hosts = llvm::SetVector<Host *, SmallVector<Host *>>;

  const CompileOptions &options;
  /// The hosts that each group belongs to. A matrix-vector product that is a host belongs to
  /// itself.
  DenseMap<Operation *, Hosts> hostsOf;
};

} // namespace

void mergePrologues(func::FuncOp function, const CompileOptions &options) {
  if (preferencesOf(options.target).prologueReads == 0)
    return;
  PrologueFinder found(function, options);
  // The CPU has no workgroups. It only marks what the family that it stands in for would merge, so
  // that their dispatches can be compared.
  if (options.target.backend == schema::Backend::LLVM) {
    for (GroupOp group : found.merged)
      group.setInlined(true);
    return;
  }
  for (Host &host : found.hosts)
    host.merge();
  for (GroupOp group : found.merged)
    group.erase();
}

} // namespace pumice
