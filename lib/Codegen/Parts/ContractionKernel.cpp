#include "ContractionKernel.h"

namespace pumice::codegen {

using enum MatricesAttr::Axis;

void ContractionKernel::launch(int64_t threads, int64_t subgroupSize, int64_t height, int64_t width,
                               bool sharesColumns, function_ref<void()> body) {
  Extents batches = along(problem.batchAxes, work.extents);
  Extent columns = floorDiv(work.extents[work.componentAxis], problem.groups);
  Extents grid = {batches.count(), ceilDiv(rowExtents.count(), height), problem.groups,
                  ceilDiv(columns, width), splits()};
  if (sharesColumns)
    std::swap(grid[1], grid[3]);
  k.launch(threads, grid.count(), subgroupSize, maxGroups, [&](Index id) {
    Coordinates position = k.delinearize(id, grid);
    if (sharesColumns)
      std::swap(position[1], position[3]);
    batch = k.delinearize(position[0], batches);
    corner = {position[1] * height, position[3] * width};
    firstChannel = position[2] * problem.n;
    split = position[4];
    body();
  });
}

Extents ContractionKernel::paddedReduction() const {
  Extents extents = work.definition.reduction;
  if (extents.back().isFixed())
    extents.back() = roundUp(extents.back(), kComponents);
  return extents;
}

Coordinates ContractionKernel::resultAt(Index row, Index column) const {
  return problem.resultAt(batch, k.space.delinearize(row, rowExtents), firstChannel + column);
}

OperandLoader::Source ContractionKernel::sourceOf(Axis operand, Index outer, Index number) const {
  Coordinates element = k.space.delinearize(number, reduction);
  // An operand depends on only one of the row and the column.
  Index zero = k.space.constant(0);
  OperandLoader::Source source{operand == M ? resultAt(outer, zero) : resultAt(zero, outer),
                               {{number, reduction.count()}}};
  source.point.append(element);
  if (work.definition.reduction.back() != reduction.back())
    source.bounds.push_back({element.back(), work.definition.reduction.back()});
  return source;
}

ContractionKernel::Output ContractionKernel::outputAt(Index row, Index column, Bound isOwn,
                                                      Index address, int64_t vec4s) const {
  Bounds bounds = {isOwn, {row, rowExtents.count()}};
  if (problem.groups > 1 || vec4s > 1)
    bounds.push_back({column, problem.n});
  Output output{k.mask(bounds), {}, address};
  // Stores that are provably in range need no branches of their own, and merge into one.
  row = k.clamp(row, problem.m);
  if (int64_t width = vec4s * kComponents; vec4s > 1)
    column = k.clamp(column.floorDiv(width), problem.n / width) * width;
  for (int64_t vec4 : llvm::seq(vec4s))
    output.vec4s.push_back(resultAt(row, column + vec4 * kComponents + k.component()));
  return output;
}

void ContractionKernel::prepareEpilogue(ArrayRef<Output> outputs) const {
  if (partials)
    return;
  for (const Output &output : outputs)
    for (const Coordinates &at : output.vec4s)
      group.prepareEpilogue(work.anchor, at);
}

void ContractionKernel::store(ArrayRef<Output> outputs, function_ref<Val(Index)> sumsAt) const {
  // All the epilogue's loads come before the first store, so that they overlap.
  Vals results;
  for (const Output &output : outputs)
    for (auto [number, at] : llvm::enumerate(output.vec4s)) {
      Val sums = sumsAt(output.address + static_cast<int64_t>(number));
      if (!partials)
        group.bind(work.anchor, sums);
      results.push_back(partials ? sums : group.resultAt(at));
    }
  ArrayRef<Val> remaining = results;
  for (const Output &output : outputs)
    k.when(output.exists, [&] {
      for (const Coordinates &at : output.vec4s)
        if (Val result = remaining.consume_front(); partials)
          k.store(partials, inSplit(split, at), result);
        else
          group.storeResult(at, result);
    });
}

} // namespace pumice::codegen
