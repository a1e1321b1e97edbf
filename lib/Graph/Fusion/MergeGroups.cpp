// Merges groups over the same iteration space into one group with several results:
//
//   s = group { a + b };  y = group { norm(s) }  ->  s, y = group { a + b, norm(a + b) }
//   c = group { cos(x) };  s = group { sin(x) }  ->  c, s = group { cos(x), sin(x) }
//   m = group { sum(x) };  v = group { sum(x * x) }  ->  m, v = group { sum(x), sum(x * x) }
//
// An element-wise group also joins a convolution whose result it interleaves or crops. The inverse
// of those views becomes the store map.
//
// In program order, each group (the guest) looks for an earlier one (the host) among those that
// produce or read its operands. It joins the host only if the host need not wait for any more
// inputs.

#include "StoreMaps.h"
#include "pumice/Graph/Analysis/Epilogue.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Fusion/FusionBudget.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/Passes.h"

namespace pumice {
namespace {

using namespace graph;

/// If a tensor has this many readers, each looks for a host only among that many groups before it.
/// Comparing all pairs would take quadratic time.
constexpr unsigned kManyReaders = 64;

bool isElementwise(GroupOp group) { return group.getKind() == GroupKind::Elementwise; }

/// Whether each thread holds whole vec4s of the result, from which it can compute another.
bool takesEpilogue(GroupOp group) { return !group.getStoreMap(); }

/// Whether a group reads the value only at the thread's own point, or along the row that it
/// reduces. A value with one element for each row may also be broadcast.
bool isReadInPlace(Value inside, bool mayBroadcast = false) {
  llvm::SetVector<Value> aligned;
  aligned.insert(inside);
  for (size_t next = 0; next < aligned.size(); ++next) {
    for (Operation *user : aligned[next].getUsers()) {
      if (isSameShapeMap(user, inside) || (mayBroadcast && isa<MapOp>(user)))
        aligned.insert(user->getResult(0));
      else if (!isa<ReduceOp, YieldOp>(user))
        return false;
    }
  }
  return true;
}

/// Whether both groups reduce the same rows, and give one element for each.
bool reduceSameRows(GroupOp host, GroupOp guest) {
  if (host.getKind() != GroupKind::Reduction || guest.getKind() != GroupKind::Reduction)
    return false;
  auto first = [](GroupOp group) { return cast<ReduceOp>(opsWithRole(group, Role::Reduction)[0]); };
  ReduceOp a = first(host), b = first(guest);
  return extentsOf(a) == extentsOf(host) && a.getAxes() == b.getAxes() &&
         extentsOf(a.getInput()) == extentsOf(b.getInput());
}

/// Returns the store map with which a convolution can run the guest as its epilogue, or null.
AffineMap findStoreMap(GroupOp host, GroupOp guest) {
  if (host.getKind() != GroupKind::Contraction || host.getStoreMap() || !host->hasOneUse() ||
      !host.getOthers().empty() || *host->user_begin() != guest || !isElementwise(guest) ||
      !isa<ConvOp>(opsWithRole(host, Role::Anchor)[0]))
    return {};
  // Ports and states have layouts of their own, which need not have vec4s of channels.
  if (!llvm::all_of(guest->getUsers(), llvm::IsaPred<GroupOp>))
    return {};
  Value source = guest.getBody()->getArgument(host->use_begin()->getOperandNumber());
  Value last = skipOnlyUsers(source, isView);
  if (last == source || extentsOf(last) != extentsOf(guest) || !isReadInPlace(last))
    return {};
  return invertViews(source, last);
}

/// A state decides the axis along which the kernel that writes it makes vec4s. Returns a key that
/// is equal for groups whose states decide alike, or null if the group writes no state.
Attribute componentsForState(GroupOp group) {
  mlir::Builder b(group.getContext());
  for (Value result : group.getResults()) {
    if (auto [state, map] = destinationOf(result); map)
      return b.getArrayAttr({map, TypeAttr::get(state.getType())});
    if (llvm::any_of(result.getUsers(), llvm::IsaPred<CarryOp>))
      return b.getUnitAttr();
  }
  return {};
}

bool agreeOnComponents(GroupOp host, GroupOp guest) {
  Attribute wanted = componentsForState(guest);
  Attribute settled = wanted ? componentsForState(host) : nullptr;
  return !settled || settled == wanted;
}

/// Returns the results of the merged group. One that only the guest reads is no longer stored.
SmallVector<Value> mergedResults(GroupOp host, GroupOp guest) {
  SmallVector<Value> results = llvm::filter_to_vector(ValueRange(host.getResults()), [&](Value v) {
    return llvm::any_of(v.getUsers(), [&](Operation *user) { return user != guest; });
  });
  results.push_back(guest);
  return results;
}

class GroupMerger {
public:
  explicit GroupMerger(const CompileOptions &options) : budget(options) {}

  void run(Block &body) {
    for (Operation &op : llvm::make_early_inc_range(body)) {
      // The op may assign a symbol, so no group may move above it.
      if (!isPure(&op) && !isa<CheckOp, AssertOp>(op))
        firstOpen = groups.size();
      auto group = dyn_cast<GroupOp>(op);
      Place place{.position = groups.size()};
      for (Value operand : op.getOperands())
        place.depth = std::max(place.depth, places.lookup(operand.getDefiningOp()).depth);
      place.depth += op.getNumOperands() > 0 || group ? 1 : 0;
      places[&op] = place;

      if (!group)
        continue;
      if (GroupOp host = findHost(group))
        merge(host, group);
      else
        groups.push_back(group);
    }
  }

private:
  struct Place {
    /// The number of groups before the op. isBeforeInBlock() would renumber the block after each
    /// merge.
    size_t position = 0;
    /// The length of the longest chain of dispatches that ends in the op.
    int64_t depth = 0;
  };

  bool comesAfter(Operation *op, GroupOp group) const {
    return places.at(op).position > places.at(group).position;
  }

  /// Whether the op is a group that the current one may join.
  bool isOpen(Operation *op) const {
    auto place = places.find(op);
    return place != places.end() && isa<GroupOp>(op) && place->second.position >= firstOpen &&
           place->second.position < groups.size();
  }

  SmallVector<Operation *> readersOf(Value tensor) const {
    if (!tensor.hasNUsesOrMore(kManyReaders))
      return llvm::to_vector(tensor.getUsers());
    return llvm::filter_to_vector(ArrayRef(groups).take_back(kManyReaders), [&](Operation *group) {
      return llvm::is_contained(group->getOperands(), tensor);
    });
  }

  /// Looks for a host among the groups that produce or read the guest's operands.
  GroupOp findHost(GroupOp guest) const {
    SmallVector<Operation *> related;
    for (Value input : guest.getInputs())
      related.push_back(input.getDefiningOp());
    for (Value input : guest.getInputs())
      if (!isConstant(input))
        llvm::append_range(related, readersOf(input));
    for (Operation *op : related)
      if (isOpen(op) && canMerge(cast<GroupOp>(op), guest))
        return cast<GroupOp>(op);
    return {};
  }

  bool canMerge(GroupOp host, GroupOp guest) const {
    bool mapsStores = !!findStoreMap(host, guest);
    return (mapsStores || extentsOf(host) == extentsOf(guest)) &&
           canRunTogether(host, guest, mapsStores) && keepsFp32(host) == keepsFp32(guest) &&
           agreeOnComponents(host, guest) && fitsBudget(host, guest);
  }

  /// Whether one kernel can do the work of both groups, and start as early as the host does.
  bool canRunTogether(GroupOp host, GroupOp guest, bool mapsStores) const {
    int64_t depth = places.at(host).depth;
    bool follows = false, sharesRows = reduceSameRows(host, guest);
    for (auto [input, inside] : llvm::zip(guest.getInputs(), guest.getBody()->getArguments())) {
      Operation *source = input.getDefiningOp();
      if (source == host) {
        follows = true;
        if (!mapsStores && !isReadInPlace(inside, sharesRows))
          return false;
      } else if (source && !isConstant(input) &&
                 (places.at(source).depth >= depth || comesAfter(source, host))) {
        return false;
      }
    }
    if (!follows)
      return places.at(guest).depth == depth &&
             (sharesRows || (isElementwise(host) && isElementwise(guest)));
    if (sharesRows)
      return true;
    return isElementwise(guest) ? takesEpilogue(host) : isElementwise(host) && !hasAnchor(guest);
  }

  bool fitsBudget(GroupOp host, GroupOp guest) const {
    llvm::SmallSetVector<Value, 16> inputs;
    size_t ops = 0;
    for (GroupOp group : {host, guest}) {
      inputs.insert_range(group.getInputs());
      ops += llvm::range_size(group.getBody()->getOps<Computation>());
    }
    inputs.remove_if([&](Value input) { return input.getDefiningOp() == host; });
    return ops <= FusionBudget::kMaxOps &&
           budget.hasBindings(inputs.getArrayRef(), mergedResults(host, guest));
  }

  void merge(GroupOp host, GroupOp guest) {
    Place place = places.at(host);
    AffineMap storeMap = findStoreMap(host, guest);
    Block *body = host.getBody();
    OpBuilder builder(body->getTerminator());
    IRMapping inside;
    inside.map(host.getResults(), host.getRoots());
    for (auto [input, argument] : llvm::zip(guest.getInputs(), guest.getBody()->getArguments())) {
      Operation *source = input.getDefiningOp();
      if (source && comesAfter(source, host)) {
        source->moveBefore(host); // Only a constant can be that late.
        places[source].position = place.position;
      }
      inside.map(argument, source == host ? inside.lookup(input) : argumentFor(host, input));
    }
    for (Operation &op : guest.getBody()->without_terminator())
      builder.clone(op, inside);

    SmallVector<Value> results = mergedResults(host, guest);
    inside.map(guest.getResult(), inside.lookup(guest.getRoot()));
    body->getTerminator()->setOperands(
        llvm::map_to_vector(results, [&](Value result) { return inside.lookup(result); }));

    builder.setInsertionPoint(host);
    auto both = mergeOrigins({host, guest})
                    .create<GroupOp>(builder, ValueRange(results).getTypes(), host.getInputs());
    both.setKind(isElementwise(host) ? guest.getKind() : host.getKind());
    if (storeMap)
      both.setStoreMap(storeMap);
    both.getExpression().takeBody(host.getExpression());
    for (auto [old, result] : llvm::zip_equal(results, both.getResults()))
      old.replaceAllUsesWith(result);
    places[both] = place;
    groups[place.position] = both;
    guest.erase();
    host.erase();
  }

  FusionBudget budget;
  /// The ops and the groups that have been visited.
  DenseMap<Operation *, Place> places;
  SmallVector<Operation *> groups;
  /// A later group may join those from this position on.
  size_t firstOpen = 0;
};

} // namespace

void mergeGroups(func::FuncOp function, const CompileOptions &options) {
  GroupMerger(options).run(function.front());
}

} // namespace pumice
