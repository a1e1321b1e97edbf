#include "KernelKeys.h"

#include "Parts/Checks.h"
#include "pumice/Graph/IR/AttributeNames.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/IR/StructuralHash.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Schedule/Schedule.h"

namespace pumice::codegen {
namespace {

using namespace graph;

/// A kernel that reads its offsets at run time is a little slower than one that has them as
/// literals, so it must replace at least this many kernels.
constexpr size_t kMinVariants = 8;

void changeCoordinates(GroupOp group, function_ref<Index(Index)> change) {
  for (ViewOp view : group.getBody()->getOps<ViewOp>())
    view.setMap(toMap(rankOf(view), llvm::map_to_vector(view.getMap().getResults(), change),
                      group.getContext()));
}

/// Subtracts the constant term from each coordinate of the group's views, and returns those terms.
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

/// Groups that are equal once their offsets are removed, and the offsets that each one had.
struct Variants {
  SmallVector<GroupOp> groups;
  SmallVector<Shape> offsets;
};

/// Returns `least + step * s` for the offset at `position`, and notes each group's value of the new
/// symbol `s`. The step is as large as possible, so the kernel can still prove its loads aligned.
Index abstractOffset(const Variants &variants, size_t position, Offsets &numbers) {
  MLIRContext *context = variants.groups.front()->getContext();
  Shape all =
      llvm::map_to_vector(variants.offsets, [&](const Shape &own) { return own[position]; });
  auto [least, most] = std::ranges::minmax(all);
  int64_t step = 0;
  for (int64_t offset : all)
    step = std::gcd(step, offset - least);
  if (step == 0)
    return getAffineConstantExpr(least, context);
  Index symbol = addVariable(context, {0, (most - least) / step}).toIndex(context);
  for (auto [group, offset] : llvm::zip_equal(variants.groups, all))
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
  StructuralHash hash;
  hash.add(group.getScheduleAttr());
  for (Value tensor : tensorsOf(group))
    hash.add(tensor.getType());
  hash.add(*group.getBody());
  for (Operation &op : *group.getBody())
    hash.add(op.hasAttr(kIfInfinite) ? 1 : 0);
  hash.add(group.getStoreMapAttr());
  for (Value result : group.getResults()) {
    hash.add(destinationOf(result).map);
    hash.add(result.getType());
    hash.add(assertionOn(result) ? 1 : 0);
  }
  key = hash.toAttr(group.getContext());
  symbols = Coordinates(hash.getSymbols());
}

Offsets abstractOffsets(ArrayRef<GroupOp> groups) {
  llvm::MapVector<Attribute, Variants> byKey;
  for (GroupOp group : groups) {
    // The other generators, and gated products, match views by their exact index maps.
    if (!isa<TilesAttr, RowsAttr>(group.getScheduleAttr()) ||
        group.getBody()->getOps<ViewOp>().empty() || hasGate(group))
      continue;
    Shape offsets = removeOffsets(group);
    Variants &variants = byKey[KernelKey(group).key];
    variants.groups.push_back(group);
    variants.offsets.push_back(offsets);
  }

  Offsets numbers;
  for (const Variants &variants : llvm::make_second_range(byKey)) {
    Coordinates shared;
    if (std::set(variants.offsets.begin(), variants.offsets.end()).size() >= kMinVariants)
      for (size_t position : llvm::seq(variants.offsets.front().size()))
        shared.push_back(abstractOffset(variants, position, numbers));
    for (auto [group, own] : llvm::zip_equal(variants.groups, variants.offsets)) {
      size_t next = 0;
      changeCoordinates(group, [&](Index coordinate) {
        return shared.empty() ? coordinate + own[next++] : coordinate + shared[next++];
      });
    }
  }
  return numbers;
}

} // namespace pumice::codegen
