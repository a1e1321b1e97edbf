#include "KernelKeys.h"

#include "Parts/Checks.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Schedule/Schedule.h"

namespace pumice::codegen {
namespace {

using namespace graph;

/// A kernel that reads its offsets is a little slower than one that has them as literals.
constexpr size_t kMinVariants = 8;

ArrayAttr structureOf(GroupOp group) {
  SmallVector<Attribute> key = {group.getScheduleAttr()};
  for (Value tensor : tensorsOf(group))
    key.push_back(TypeAttr::get(tensor.getType()));
  mlir::Builder b(group.getContext());
  for (Value result : group.getResults())
    key.push_back(b.getBoolAttr(assertionOn(result) != nullptr));
  DenseMap<Value, int64_t> numbers;
  for (Value argument : group.getBody()->getArguments())
    numbers.try_emplace(argument, numbers.size());
  for (Operation &op : *group.getBody()) {
    Shape operands = llvm::map_to_vector(op.getOperands(), [&](Value v) { return numbers.at(v); });
    key.append(
        {op.getName().getIdentifier(), op.getAttrDictionary(), b.getDenseI64ArrayAttr(operands)});
    for (Value result : op.getResults()) {
      key.push_back(TypeAttr::get(result.getType()));
      numbers.try_emplace(result, numbers.size());
    }
  }
  for (Value result : group.getResults())
    if (AffineMapAttr tie = destinationOf(result).map)
      key.append({tie, TypeAttr::get(result.getType())});
  return b.getArrayAttr(key);
}

void changeCoordinates(GroupOp group, function_ref<Index(Index)> change) {
  for (ViewOp view : group.getBody()->getOps<ViewOp>())
    view.setMap(toMap(rankOf(view), llvm::map_to_vector(view.getMap().getResults(), change),
                      group.getContext()));
}

/// Takes the constant term out of each coordinate of the group's views.
Shape removeOffsets(GroupOp group) {
  Shape offsets;
  changeCoordinates(group, [&](Index coordinate) {
    Index last = coordinate.getKind() == AffineExprKind::Add
                     ? cast<AffineBinaryOpExpr>(coordinate).getRHS()
                     : coordinate;
    return coordinate - offsets.emplace_back(constantOf(last).value_or(0));
  });
  return offsets;
}

/// Groups that are equal without their offsets.
struct Family {
  SmallVector<GroupOp> groups;
  SmallVector<Shape> offsets;
};

/// An expression for one of the offsets, which keeps what alignment they have in common.
Index abstract(const Family &family, size_t position, Offsets &numbers) {
  MLIRContext *context = family.groups.front()->getContext();
  Shape all = llvm::map_to_vector(family.offsets, [&](const Shape &own) { return own[position]; });
  auto [least, most] = std::ranges::minmax(all);
  int64_t step = 0;
  for (int64_t offset : all)
    step = std::gcd(step, offset - least);
  if (step == 0)
    return getAffineConstantExpr(least, context);
  Index symbol = addVariable(context, {0, (most - least) / step}).toIndex(context);
  for (auto [group, offset] : llvm::zip_equal(family.groups, all))
    numbers[group][symbol] = getAffineConstantExpr((offset - least) / step, context);
  return symbol * step + least;
}

} // namespace

SmallVector<Value> tensorsOf(GroupOp group) {
  SmallVector<Value> tensors(group.getInputs());
  for (Value result : group.getResults())
    tensors.push_back(destinationOf(result).tensor);
  return tensors;
}

KernelKey::KernelKey(GroupOp group) {
  ArrayAttr structure = structureOf(group);
  llvm::SetVector<Index> used;
  collectSymbols(structure, used);
  symbols.assign(used.begin(), used.end());

  AttrTypeReplacer replacer;
  replacer.addReplacement([&](AffineMapAttr map) { return renumberSymbols(map, symbols); });
  Shape ranges;
  for (Index symbol : symbols)
    ranges.append({lookUpSymbol(symbol).getMin(), lookUpSymbol(symbol).getMax()});
  mlir::Builder b(group.getContext());
  key = b.getArrayAttr({replacer.replace(structure), b.getDenseI64ArrayAttr(ranges)});
}

Offsets abstractOffsets(ArrayRef<GroupOp> groups) {
  llvm::MapVector<Attribute, Family> families;
  for (GroupOp group : groups) {
    // The other generators, and gates, depend on the form of a view.
    if (!isa<TilesAttr, RowsAttr>(group.getScheduleAttr()) ||
        group.getBody()->getOps<ViewOp>().empty() || hasGate(group))
      continue;
    Shape offsets = removeOffsets(group);
    Family &family = families[KernelKey(group).key];
    family.groups.push_back(group);
    family.offsets.push_back(offsets);
  }

  Offsets numbers;
  for (const Family &family : llvm::make_second_range(families)) {
    Coordinates shared;
    if (std::set(family.offsets.begin(), family.offsets.end()).size() >= kMinVariants)
      for (size_t position : llvm::seq(family.offsets.front().size()))
        shared.push_back(abstract(family, position, numbers));
    for (auto [group, own] : llvm::zip_equal(family.groups, family.offsets)) {
      size_t next = 0;
      changeCoordinates(group, [&](Index coordinate) {
        return shared.empty() ? coordinate + own[next++] : coordinate + shared[next++];
      });
    }
  }
  return numbers;
}

} // namespace pumice::codegen
