#include "pumice/SortScan/SortScan.h"

#include "pumice/SortScan/SortScanDialect.cpp.inc"
#define GET_OP_CLASSES
#include "pumice/SortScan/SortScanOps.cpp.inc"

namespace pumice::sort_scan {

void SortScanDialect::initialize() {
  addOperations<ScanOp, CombineOp, SortOp, SearchOp, SuppressOp, RecurOp, YieldOp>();
}

static LogicalResult verifyCombiner(Operation *op, Function combiner) {
  using enum Function;
  if (!llvm::is_contained({Add, Mul, Max, Min}, combiner))
    return op->emitOpError("combines by add, mul, max or min");
  return success();
}

LogicalResult ScanOp::verify() { return verifyCombiner(*this, getCombiner()); }

LogicalResult CombineOp::verify() {
  Extents updates = extentsOf(getUpdates()), result = extentsOf(getResult());
  if (extentsOf(getKeys()) != updates.part(0, 2) || extentsOf(getOrder()) != updates.part(0, 2))
    return emitOpError("needs a key and a place in the order for each update");
  if (result[0] != updates[0] || result[2] != updates[2])
    return emitOpError("needs a result with the rows and the width of its updates");
  return verifyCombiner(*this, getCombiner());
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

int64_t RecurOp::countGates() { return shapeOf(getWeights())[1] / shapeOf(getWeights())[2]; }
int64_t RecurOp::countStates() { return shapeOf(getResult())[0]; }

LogicalResult RecurOp::verify() {
  constexpr int64_t kMaxGates = 4;
  Extents result = extentsOf(getResult()), start = extentsOf(getStart());
  const Extent &length = result[1], &directions = result[2], &batch = result[3], &units = result[4];
  int64_t gates = countGates();
  if (gates < 1 || gates > kMaxGates || !extentsOf(getWeights()).areFixed() ||
      extentsOf(getWeights()) != Extents{directions, units * gates, units} ||
      extentsOf(getInputs()) != Extents{length * batch, directions * units * gates} ||
      start.part(1) != result.part(2) || start[0].range().min < countStates())
    return emitOpError("needs operands that suit its result, with one to four gates");
  Block &cell = getCell().front();
  auto isScalar = [](Type type) {
    return type == tensorType({}, Float32Type::get(type.getContext()));
  };
  auto isElementwise = [](Operation &op) {
    return isa<graph::MapOp, graph::ConstantOp>(op) && rankOf(op.getResult(0)) == 0;
  };
  if (std::ssize(cell.getArguments()) != 2 * gates + start[0].bound() + 1 ||
      !llvm::all_of(cell.getArgumentTypes(), isScalar) || cell.empty() ||
      !isa<YieldOp>(cell.back()) || std::ssize(cell.back().getOperands()) != countStates() ||
      !llvm::all_of(cell.without_terminator(), isElementwise))
    return emitOpError("needs a cell that computes each state from scalars, element by element");
  return success();
}

} // namespace pumice::sort_scan
