// Which tensors between kernels are stored in fp16.

#include "pumice/Graph/Placement.h"

namespace pumice::graph {
namespace {

/// From a square to its root there are seldom more ops than this.
constexpr int kMaxSteps = 8;

bool isFloat(Value value) { return isa<FloatType>(elementTypeOf(value)); }

bool isWideInteger(Value value) {
  return !isFloat(value) && elementTypeOf(value).getIntOrFloatBitWidth() > 8;
}

bool hasCast(GroupOp group, bool (*from)(Value), bool (*to)(Value)) {
  return llvm::any_of(group.getBody()->getOps<MapOp>(), [&](MapOp op) {
    return op.getFunction() == Function::Cast && from(op.getOperand(0)) && to(op);
  });
}

/// Whether a value is on the scale of a sum, a square or an exponential of ordinary ones. A later
/// op may well bring it back.
bool mayOverflow(Value value, int steps = kMaxSteps) {
  if (Value outer = outerValue(value)) {
    auto producer = outer.getDefiningOp<GroupOp>();
    return producer && mayOverflow(producer.getRoot(), steps);
  }
  Operation *op = value.getDefiningOp();
  auto inherits = [&](ValueRange operands) {
    return steps > 0 &&
           llvm::any_of(operands, [&](Value operand) { return mayOverflow(operand, steps - 1); });
  };
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getCombiner() <= Function::Mul || inherits(op->getOperands());
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return isView(op) && inherits(op->getOperands());
  switch (map.getFunction()) {
  case Function::Exp:
    return true;
  case Function::Mul:
    return llvm::all_equal(map.getInputs()) || inherits(map.getInputs());
  case Function::Div:
    // A mean is on the scale of its terms.
    if (auto sum = map.getOperand(0).getDefiningOp<ReduceOp>())
      return inherits(sum.getInput());
    return literalOf(map.getOperand(1)) && inherits(map.getOperand(0));
  case Function::Cast:
  case Function::Neg:
  case Function::Add:
  case Function::Sub:
    return inherits(map.getInputs());
  default:
    return false;
  }
}

/// Whether the group computes floats from wide integers and constants alone, as positions are.
bool widensIntegers(GroupOp group) {
  auto isActivation = [](Value input) { return !isWideInteger(input) && !isConstant(input); };
  return llvm::none_of(group.getInputs(), isActivation) &&
         group.getBody()->getOps<GatherOp>().empty() && hasCast(group, isWideInteger, isFloat);
}

bool needsItsType(Value tensor) {
  if (auto group = tensor.getDefiningOp<GroupOp>())
    if (isKeptInFp32(group.getLoc()) || mayOverflow(group.getRoot()) || widensIntegers(group))
      return true;
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    auto group = dyn_cast<GroupOp>(user);
    return group && (isKeptInFp32(group.getLoc()) || hasCast(group, isFloat, isWideInteger));
  });
}

} // namespace

Type storageType(Type logical, Precision precision) {
  if (!isa<FloatType>(logical) || precision == Precision::Model)
    return logical;
  mlir::Builder b(logical.getContext());
  return precision == Precision::FP16 ? b.getF16Type() : b.getF32Type();
}

Type storageType(Value tensor, Precision precision) {
  Type stored = storageType(elementTypeOf(tensor), precision);
  // The weights of an fp16 model lose nothing in fp16, but what it computes may.
  bool isRounded = stored.isF16() && !(isConstant(tensor) && elementTypeOf(tensor).isF16());
  return isRounded && needsItsType(tensor) ? Float32Type::get(tensor.getContext()) : stored;
}

} // namespace pumice::graph
