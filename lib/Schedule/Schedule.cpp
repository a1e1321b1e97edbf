#include "pumice/Schedule/Schedule.h"

#include "pumice/Schedule/ScheduleDialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "pumice/Schedule/ScheduleAttrs.cpp.inc"

namespace pumice::schedule {
namespace {

using ErrorEmitter = function_ref<InFlightDiagnostic()>;

/// No device has larger workgroups, and no larger tile fits its registers.
constexpr int64_t kLargestFactor = 1024;

bool areFactors(ArrayRef<int64_t> values) {
  return llvm::all_of(values, [](int64_t value) { return value >= 1 && value <= kLargestFactor; });
}

bool isList(ArrayRef<int64_t> values, size_t count) {
  return values.size() == count && areFactors(values);
}

} // namespace

void ScheduleDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "pumice/Schedule/ScheduleAttrs.cpp.inc"
      >();
}

LogicalResult TilesAttr::verify(ErrorEmitter emitError, int64_t threads, int64_t columns,
                                int64_t rows, int64_t texels, int64_t unroll, int64_t split, bool,
                                bool, bool, bool) {
  if (!areFactors({threads, columns, rows, texels, unroll, split}) || threads % split != 0)
    return emitError() << "tiles need sizes from 1 to 1024, and a split that divides the threads";
  return success();
}

LogicalResult RowsAttr::verify(ErrorEmitter emitError, int64_t threads, int64_t team,
                               int64_t subgroupSize) {
  if (!areFactors({threads, team}) || !llvm::isPowerOf2_64(team) || threads % team != 0 ||
      subgroupSize < 0 || (subgroupSize > 0 && team % subgroupSize != 0))
    return emitError() << "a team is a power of two of whole subgroups, and divides the threads";
  return success();
}

LogicalResult VectorsAttr::verify(ErrorEmitter emitError, int64_t threads, int64_t team,
                                  int64_t rows, int64_t columns, int64_t unroll,
                                  int64_t subgroupSize, bool) {
  if (!areFactors({threads, team, rows, columns, unroll}) || !llvm::isPowerOf2_64(threads) ||
      threads % team != 0 || columns % 4 != 0 || subgroupSize < 0 ||
      (subgroupSize > 0 && threads % subgroupSize != 0))
    return emitError() << "vectors need a power of two of threads, in whole teams and subgroups, "
                          "and whole texels of columns";
  return success();
}

LogicalResult AttentionTeamsAttr::verify(ErrorEmitter emitError, int64_t threads, int64_t slices,
                                         int64_t parts, int64_t rows, int64_t keys,
                                         int64_t splits) {
  if (!areFactors({threads, slices, parts, rows, keys, splits}) || !llvm::isPowerOf2_64(parts) ||
      threads % (slices * parts) != 0 || keys % 4 != 0)
    return emitError() << "a team has a power of two of parts, divides the threads, and takes keys "
                          "in fours";
  return success();
}

LogicalResult AttentionTilesAttr::verify(ErrorEmitter emitError, int64_t threads, int64_t columns,
                                         int64_t rows) {
  if (!areFactors({threads, columns, rows}) || threads % columns != 0)
    return emitError() << "tiles need sizes from 1 to 1024, and columns that divide the threads";
  return success();
}

LogicalResult AttentionMatricesAttr::verify(ErrorEmitter emitError, DenseI64ArrayAttr shape,
                                            DenseI64ArrayAttr subgroups,
                                            DenseI64ArrayAttr fragments, int64_t subgroupSize) {
  if (!isList(shape, 3) || !isList(subgroups, 2) || !isList(fragments, 2) ||
      !areFactors(subgroupSize))
    return emitError()
           << "attention needs a shape of three sizes, and grids of two, from 1 to 1024";
  return success();
}

LogicalResult AttentionSubgroupsAttr::verify(ErrorEmitter emitError, DenseI64ArrayAttr subgroups,
                                             DenseI64ArrayAttr fragments, bool, int64_t splits) {
  if (!isList(subgroups, 2) || !isList(fragments, 2) || !areFactors(splits))
    return emitError() << "attention needs grids of two sizes from 1 to 1024";
  return success();
}

LogicalResult DirectMatricesAttr::verify(ErrorEmitter emitError, DenseI64ArrayAttr subgroups,
                                         DenseI64ArrayAttr fragments, int64_t prefetch, bool,
                                         int64_t splits) {
  if (!isList(subgroups, 3) || !isList(fragments, 3) || !areFactors({prefetch, splits}))
    return emitError() << "matrices need lists of three sizes from 1 to 1024";
  return success();
}

LogicalResult MatricesAttr::verify(ErrorEmitter emitError, DenseI64ArrayAttr shape,
                                   DenseI64ArrayAttr subgroups, DenseI64ArrayAttr fragments,
                                   int64_t subgroupSize, int64_t prefetch, bool, bool,
                                   int64_t splits) {
  // With 4, a product of only three steps still fetches them all at once. That kernel has no loop,
  // and such kernels have won on an H200.
  if (!llvm::is_contained({1, 2, 4}, prefetch))
    return emitError() << "matrices prefetch 1, 2 or 4 steps";
  if (!isList(shape, 3) || !isList(subgroups, 3) || !isList(fragments, 3) ||
      !areFactors({subgroupSize, splits}))
    return emitError() << "matrices need lists of three sizes from 1 to 1024";
  if (llvm::any_of(shape.asArrayRef(), [](int64_t extent) { return extent % 8 != 0; }))
    return emitError() << "the extents of a matrix must be multiples of 8, to be 16-byte aligned";
  return success();
}

int64_t splitsOf(Attribute schedule) {
  return TypeSwitch<Attribute, int64_t>(schedule)
      .Case<MatricesAttr, DirectMatricesAttr, AttentionTeamsAttr, AttentionSubgroupsAttr>(
          [](auto typed) { return typed.getSplits(); })
      .Default([](Attribute) { return 1; });
}

} // namespace pumice::schedule
