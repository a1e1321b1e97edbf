#include "pumice/SortScan/SortScan.h"

#include "pumice/SortScan/SortScanDialect.cpp.inc"
#define GET_OP_CLASSES
#include "pumice/SortScan/SortScanOps.cpp.inc"

namespace pumice::sort_scan {

void SortScanDialect::initialize() { addOperations<ScanOp, SortOp, SearchOp, SuppressOp>(); }

LogicalResult ScanOp::verify() {
  using enum Function;
  if (!llvm::is_contained({Add, Mul, Max, Min}, getCombiner()))
    return emitOpError("combines by add, mul, max or min");
  if (getSegments() && extentsOf(getSegments()) != extentsOf(getInput()).part(0, 2))
    return emitOpError("needs segments with the rows and the length of its input");
  return success();
}

LogicalResult SortOp::verify() {
  Extents input = extentsOf(getInput()), result = extentsOf(getKeys());
  if (result != extentsOf(getPositions()) || result[0] != input[0] ||
      result[1].bound() > input[1].bound())
    return emitOpError("needs results of one shape, with the input's rows and at most its length");
  return success();
}

LogicalResult SearchOp::verify() {
  if (extentsOf(getResult())[0] != extentsOf(getInput())[0])
    return emitOpError("needs a result with the input's rows");
  return success();
}

LogicalResult SuppressOp::verify() {
  Extents result = extentsOf(getResult());
  if (extentsOf(getLimits()) != result || extentsOf(getBoxes()) != Extents{result[0], result[1], 4})
    return emitOpError("needs four coordinates, a limit and a result for each box");
  return success();
}

} // namespace pumice::sort_scan
