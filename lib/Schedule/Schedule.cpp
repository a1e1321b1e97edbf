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

} // namespace

void ScheduleDialect::initialize() { addAttributes<TilesAttr, RowsAttr, MatricesAttr>(); }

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

LogicalResult MatricesAttr::verify(ErrorEmitter emitError, DenseI64ArrayAttr shape,
                                   DenseI64ArrayAttr subgroups, DenseI64ArrayAttr fragments,
                                   int64_t subgroupSize) {
  for (ArrayRef<int64_t> list : {shape, subgroups, fragments})
    if (list.size() != 3 || !areFactors(list) || !areFactors(subgroupSize))
      return emitError() << "matrices need lists of three sizes from 1 to 1024";
  if (llvm::any_of(shape.asArrayRef(), [](int64_t extent) { return extent % 8 != 0; }))
    return emitError() << "the extents of a matrix must be multiples of 8, to be 16-byte aligned";
  return success();
}

} // namespace pumice::schedule
