// Has the kernels that compute the pieces of a concatenation store them in place:
//
//   group(%a, %b) { concat }  ->  graph.assemble %a, %b at [(c) -> (c), (c) -> (c + 64)]
//
// For each group that ends in a concatenation:
//
// 1. A piece can be tied if a group computes it, in the vec4s that the whole is stored in. If it
//    has other readers, that group stores it twice.
// 2. The group stays for the pieces from the first to the last that cannot be tied, and is then
//    tied itself.
// 3. Kernels that write one tensor have barriers between them. If they could otherwise overlap, the
//    traffic that is saved must make up for that.

#include "pumice/Graph/Fusion/FusionBudget.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Passes.h"
#include "pumice/Graph/Placement/Placement.h"
#include "pumice/Target/Preferences.h"

namespace pumice {
namespace {

using namespace graph;

/// Running two small kernels in turn, and not side by side, costs about two dispatches.
constexpr int64_t kOverlapDispatches = 2;

/// The length of the longest chain of dispatches that ends in each op.
using Depths = DenseMap<Operation *, int64_t>;

int64_t depthOf(Value tensor, const Depths &depths) {
  return depths.lookup(tensor.getDefiningOp());
}

/// Gives a group one more result, which is a copy of `result`.
Value storeAgain(OpResult result, Depths &depths) {
  auto old = cast<GroupOp>(result.getOwner());
  SmallVector<Type> types(old.getResultTypes());
  types.push_back(result.getType());
  auto group = OpBuilder(old).create<GroupOp>(old.getLoc(), types, old.getInputs());
  group->setAttrs(old->getAttrDictionary());
  if (old.getWideAttr())
    group.setWide(joined<SmallVector<bool>>(old.getWideAttr().asArrayRef(), isWide(result)));
  Value root = old.getRoots()[result.getResultNumber()];
  group.getExpression().takeBody(old.getExpression());
  group.getBody()->getTerminator()->insertOperands(old.getNumResults(), root);
  old->replaceAllUsesWith(group.getResults().drop_back());
  int64_t depth = depths.lookup(old);
  depths[group] = depth;
  old.erase();
  return group.getResults().back();
}

/// Returns the results of groups that make up a tensor.
SmallVector<Value> partsOf(Value tensor) {
  if (auto assembled = tensor.getDefiningOp<AssembleOp>())
    return assembled.getParts();
  return {tensor};
}

class Concatenation {
public:
  Concatenation(GroupOp group, Depths &depths, const CompileOptions &options)
      : group(group), depths(depths), options(options), layout(Layout::of(group)),
        axis(static_cast<int64_t>(group.getRoot().getDefiningOp<ConcatOp>().getAxis())),
        vectorAxis(componentAxis(group)) {
    addPieces(group.getRoot());
  }

  void run() {
    if (!extentsOf(group)[axis].isFixed())
      return;
    for (size_t number : llvm::seq(pieces.size())) {
      if (canTie(number))
        continue;
      firstLeft = std::min(firstLeft, number);
      endLeft = number + 1;
    }
    if (paysOff())
      tie();
  }

private:
  void addPieces(Value value) {
    auto concat = value.getDefiningOp<ConcatOp>();
    if (concat && std::cmp_equal(concat.getAxis(), axis)) {
      for (Value input : concat.getInputs())
        addPieces(input);
      return;
    }
    pieces.push_back(value);
    offsets.push_back(offsets.back() + shapeOf(value)[axis]);
  }

  bool isLeft(size_t number) const { return firstLeft <= number && number < endLeft; }

  bool canTie(size_t number) {
    Value tensor = outerValue(pieces[number]);
    // One thread must own each vec4.
    bool endsInsideVec4 = number + 1 < pieces.size() && offsets[number + 1] % kComponents != 0;
    if (!tensor || !pieces[number].hasOneUse() ||
        (axis == vectorAxis && (offsets[number] % kComponents != 0 || endsInsideVec4)))
      return false;
    if (!tensor.hasOneUse() && !canStoreAgain(tensor))
      return false;
    // A kernel binds the whole only once.
    return llvm::all_of(partsOf(tensor), [&](Value part) {
      auto producer = part.getDefiningOp<GroupOp>();
      return producer && !hasGate(producer) && componentAxis(producer) == vectorAxis &&
             producers.insert(producer).second;
    });
  }

  bool canStoreAgain(Value tensor) const {
    auto producer = tensor.getDefiningOp<GroupOp>();
    if (!producer || producer.getKind() == GroupKind::Attention)
      return false;
    SmallVector<Value> results(producer.getResults());
    results.push_back(tensor);
    return FusionBudget(options).hasBindings(producer.getInputs(), results);
  }

  /// Returns the depth of the group once it computes only the pieces that are left.
  int64_t depthOfRest() const {
    int64_t depth = 0;
    for (auto [input, inside] : llvm::zip(group->getOperands(), group->getRegion(0).getArguments()))
      if (auto piece = llvm::find(pieces, inside);
          piece == pieces.end() || isLeft(piece - pieces.begin()))
        depth = std::max(depth, depthOf(input, depths));
    return depth + 1;
  }

  bool paysOff() const {
    int64_t saved = 0;
    std::multiset<int64_t> writers;
    for (auto [number, piece] : llvm::enumerate(pieces)) {
      if (isLeft(number))
        continue;
      Value tensor = outerValue(piece);
      saved += sizeOf(tensor) * (tensor.hasOneUse() ? 2 : 1);
      for (Value part : partsOf(tensor))
        writers.insert(depthOf(part, depths));
    }
    if (saved == 0)
      return false;
    if (firstLeft < endLeft)
      writers.insert(depthOfRest());
    int64_t overlaps = std::ssize(writers) - std::ssize(std::set(writers.begin(), writers.end()));
    int64_t dispatches = kOverlapDispatches * overlaps - (depths.lookup(group) - *writers.rbegin());
    const Preferences &preferences = preferencesOf(options.target);
    return saved >= dispatches * preferences.prologueReads * preferences.busyRows;
  }

  void addPart(Value part, AffineMap within, int64_t offset) {
    // A part has no memory of its own. Its layout tells its kernel how the whole is stored.
    place(Layout::packedAlong(shapeOf(part), layout.getStorage(), vectorAxis), options)
        .applyTo(part);
    Coordinates at(within.getResults());
    at[axis] = at[axis] + offset;
    parts.push_back(part);
    maps.push_back(toMap(rankOf(part), at, part.getContext()));
  }

  void tie() {
    OpBuilder builder(group->getBlock(), std::next(group->getIterator()));
    AffineMap same = builder.getMultiDimIdentityMap(rankOf(group));
    auto whole =
        builder.create<AssembleOp>(group.getLoc(), group.getType(), ValueRange(), ArrayAttr());
    group.getResult().replaceAllUsesWith(whole.getResult());
    SmallVector<Operation *> unused;
    for (auto [number, piece] : llvm::enumerate(pieces)) {
      if (isLeft(number))
        continue;
      auto tensor = cast<OpResult>(outerValue(piece));
      if (auto inner = dyn_cast<AssembleOp>(tensor.getOwner())) {
        for (auto [part, map] : llvm::zip_equal(inner.getParts(), inner.getMapsAttr()))
          addPart(part, cast<AffineMapAttr>(map).getValue(), offsets[number]);
        unused.push_back(inner);
      } else {
        addPart(tensor.hasOneUse() ? tensor : storeAgain(tensor, depths), same, offsets[number]);
      }
    }
    if (firstLeft < endLeft) {
      depths[group] = depthOfRest();
      keepRest();
      addPart(group, same, offsets[firstLeft]);
    } else {
      group.erase();
    }
    for (Operation *op : unused)
      op->erase();
    whole.getPartsMutable().assign(parts);
    whole.setMapsAttr(builder.getAffineMapArrayAttr(maps));
    int64_t depth = 0;
    for (Value part : parts)
      depth = std::max(depth, depthOf(part, depths));
    depths[whole] = depth;
  }

  /// Cuts the group down to the pieces that are not tied.
  void keepRest() {
    Block *body = group.getBody();
    OpBuilder builder(body->getTerminator());
    ArrayRef<Value> rest = ArrayRef(pieces).slice(firstLeft, endLeft - firstLeft);
    Extents extents = extentsOf(group).with(axis, offsets[endLeft] - offsets[firstLeft]);
    Type type = tensorType(extents, elementTypeOf(group));
    Origin origin = originOfTensor(group.getRoot());
    Value root = rest.size() == 1
                     ? origin.create<MapOp>(builder, type, Function::Cast, rest).getResult()
                     : origin.create<ConcatOp>(builder, type, rest, axis).getResult();
    body->getTerminator()->setOperands(root);
    group.getResult().setType(cast<RankedTensorType>(type));
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*body)))
      if (op.use_empty() && !isa<YieldOp>(op))
        op.erase();
    for (unsigned number : llvm::reverse(llvm::seq(body->getNumArguments())))
      if (body->getArgument(number).use_empty()) {
        body->eraseArgument(number);
        group->eraseOperand(number);
      }
  }

  GroupOp group;
  Depths &depths;
  const CompileOptions &options;
  Layout layout;
  int64_t axis, vectorAxis;
  /// The concatenated values in the group's body, and where each starts and the last ends.
  SmallVector<Value> pieces;
  Shape offsets = {0};
  /// The pieces that the group goes on computing.
  size_t firstLeft = SIZE_MAX, endLeft = 0;
  DenseSet<Operation *> producers;
  SmallVector<Value> parts;
  SmallVector<AffineMap> maps;
};

bool isCandidate(GroupOp group, const CompileOptions &options) {
  // States, branches and loops decide for themselves where their tensors are.
  auto takesAnyTensor = [](Operation *user) {
    return isa<GroupOp, DispatchOp>(user) ||
           (isa<func::ReturnOp>(user) && cast<func::FuncOp>(user->getParentOp()).isPublic());
  };
  return group.getKind() == GroupKind::Elementwise && group.getOthers().empty() &&
         !group.getInlined() && group.getRoot().getDefiningOp<ConcatOp>() &&
         llvm::all_of(group->getUsers(), takesAnyTensor) &&
         std::cmp_less_equal(Layout::of(group).getByteSize(),
                             options.target.limits->storageBufferBytes);
}

} // namespace

void tieConcatenations(func::FuncOp function, const CompileOptions &options) {
  // `verify` reads each dispatch's result from a tensor of its own.
  if (options.expose)
    return;
  Depths depths;
  for (Operation &op : llvm::make_early_inc_range(function.front())) {
    int64_t depth = 0;
    for (Value operand : op.getOperands())
      depth = std::max(depth, depthOf(operand, depths));
    depths[&op] = depth + (isa<GroupOp, DispatchOp>(op) ? 1 : 0);
    if (auto group = dyn_cast<GroupOp>(op); group && isCandidate(group, options))
      Concatenation(group, depths, options).run();
  }
}

} // namespace pumice
