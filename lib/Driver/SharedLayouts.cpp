#include "SharedLayouts.h"

#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Placement/Placement.h"

namespace pumice {
namespace {

using namespace graph;

bool feedsAnchor(Value weight) {
  return llvm::any_of(weight.getUsers(), [](Operation *user) {
    auto group = dyn_cast<GroupOp>(user);
    return group && llvm::any_of(llvm::make_pointer_range(*group.getBody()), isAnchor);
  });
}

/// A weight that is waiting for its layout.
struct Member {
  Value weight;
  EqualWeights::Match match;
  /// Equal for the weights that can have one layout.
  std::tuple<int64_t, Type, Storage> key;
};

SmallVector<Member> findMembers(const EntryModule &entry, EqualWeights &classes) {
  loadSymbols(*entry.module);
  SmallVector<Member> members;
  for (func::FuncOp function : graphsOf(*entry.module)) {
    for (WeightOp weight : function.getOps<WeightOp>()) {
      if (Layout::isAssigned(weight))
        continue;
      EqualWeights::Match match = classes.find(weight);
      Type storage = storageType(weight.getResult(), entry.options.precision);
      members.push_back({weight, match, {match.number, storage, entry.options.storage}});
    }
  }
  return members;
}

/// The layout of each class, in the axes of its first weight.
class ClassLayouts {
public:
  /// Makes the weight's layout that of its class, unless the class has one.
  void offer(const Member &member) {
    if (LayoutAttr layout = member.match.convert(Layout::of(member.weight).toAttr()))
      layouts.try_emplace(member.key, layout);
  }

  /// Gives the weight the layout of its class, if that has one.
  void adopt(const Member &member) const {
    auto known = layouts.find(member.key);
    if (LayoutAttr layout = known == layouts.end() ? nullptr : member.match.convert(known->second))
      Layout::of(
          RankedTensorType::get(shapeOf(member.weight), elementTypeOf(member.weight), layout))
          .applyTo(member.weight);
  }

private:
  DenseMap<decltype(Member::key), LayoutAttr> layouts;
};

} // namespace

void scheduleWithSharedLayouts(ArrayRef<EntryModule> entries, EqualWeights &classes,
                               function_ref<void(const EntryModule &)> chooseSchedules) {
  SmallVector<const EntryModule *> order(llvm::make_pointer_range(entries));
  std::ranges::stable_partition(
      order, [](const EntryModule *entry) { return !specializationsOf(*entry->module).empty(); });

  ClassLayouts layouts;
  SmallVector<Member> flexible;
  for (const EntryModule *entry : order) {
    SmallVector<Member> members = findMembers(*entry, classes);
    for (const Member &member : members)
      layouts.adopt(member);
    chooseSchedules(*entry);
    for (const Member &member : members) {
      if (feedsAnchor(member.weight))
        layouts.offer(member);
      else
        flexible.push_back(member);
    }
  }
  for (const Member &member : flexible) {
    layouts.offer(member);
    layouts.adopt(member);
  }
}

} // namespace pumice
