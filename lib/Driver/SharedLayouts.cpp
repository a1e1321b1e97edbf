#include "SharedLayouts.h"

#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Placement/Placement.h"

namespace pumice {

using namespace graph;

namespace {

bool feedsAnchor(Value weight) {
  return llvm::any_of(weight.getUsers(), [](Operation *user) {
    auto group = dyn_cast<GroupOp>(user);
    return group && llvm::any_of(llvm::make_pointer_range(*group.getBody()), isAnchor);
  });
}

} // namespace

SmallVector<SharedLayouts::Member> SharedLayouts::findMembers(const EntryModule &entry,
                                                              EqualWeights &classes) {
  loadSymbols(*entry.module);
  SmallVector<Member> members;
  for (func::FuncOp function : graphsOf(*entry.module)) {
    for (WeightOp weight : function.getOps<WeightOp>()) {
      if (Layout::isAssigned(weight))
        continue;
      EqualWeights::Match match = classes.find(weight);
      Type storage = storageType(weight.getResult(), entry.options.precision);
      members.push_back({weight, match, {match.number, storage, usesBuffers(entry.options)}});
    }
  }
  return members;
}

void SharedLayouts::offer(const Member &member) {
  if (LayoutAttr layout = member.match.convert(Layout::of(member.weight).toAttr()))
    layouts.try_emplace(member.key, layout);
}

void SharedLayouts::adopt(const Member &member) const {
  auto known = layouts.find(member.key);
  if (LayoutAttr layout = known == layouts.end() ? nullptr : member.match.convert(known->second))
    Layout::of(RankedTensorType::get(shapeOf(member.weight), elementTypeOf(member.weight), layout))
        .applyTo(member.weight);
}

void SharedLayouts::schedule(ArrayRef<EntryModule> entries, EqualWeights &classes,
                             function_ref<void(const EntryModule &)> chooseSchedules) {
  SmallVector<const EntryModule *> order(llvm::make_pointer_range(entries));
  std::ranges::stable_partition(
      order, [](const EntryModule *entry) { return !specializationsOf(*entry->module).empty(); });

  SmallVector<Member> flexible;
  for (const EntryModule *entry : order) {
    SmallVector<Member> members = findMembers(*entry, classes);
    for (const Member &member : members)
      adopt(member);
    chooseSchedules(*entry);
    for (const Member &member : members) {
      if (feedsAnchor(member.weight))
        offer(member);
      else
        flexible.push_back(member);
    }
  }
  for (const Member &member : flexible) {
    offer(member);
    adopt(member);
  }
}

} // namespace pumice
