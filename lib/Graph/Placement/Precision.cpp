// Decides from the ops alone which tensors between kernels can be stored in fp16. The pass
// assign-precision adds the cases that need an estimate of their values.

#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/IR/AttributeNames.h"
#include "pumice/Graph/Placement/Placement.h"

namespace pumice::graph {
namespace {

/// The depth of the search. There are seldom more ops than this between a square and its root.
constexpr int kMaxSteps = 8;

bool isWideInteger(Value value) {
  return !isFloat(value) && elementTypeOf(value).getIntOrFloatBitWidth() > 8;
}

bool isCast(Operation *op, bool (*from)(Value), bool (*to)(Value)) {
  auto map = dyn_cast<MapOp>(op);
  return map && map.getFunction() == Function::Cast && from(map.getOperand(0)) && to(map);
}

/// Returns the value that a group yields as this tensor, or null if no group produces it.
Value rootOf(Value tensor) {
  auto group = tensor.getDefiningOp<GroupOp>();
  return group ? group.getRoots()[cast<OpResult>(tensor).getResultNumber()] : Value();
}

/// Whether the value is a sum, a square or an exponential, or is on the scale of one. It may then
/// exceed f16's range even in a model whose other values are small.
bool mayOverflow(Value value, int steps = kMaxSteps) {
  if (Value outer = outerValue(value)) {
    Value root = rootOf(outer);
    return root && mayOverflow(root, steps);
  }
  Operation *op = value.getDefiningOp();
  auto inherits = [&](ValueRange operands) {
    return steps > 0 &&
           llvm::any_of(operands, [&](Value operand) { return mayOverflow(operand, steps - 1); });
  };
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return !isExtreme(reduce.getCombiner()) || inherits(op->getOperands());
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

/// Whether a group computes a float from wide integers and constants alone, as positions are.
bool widensIntegers(Value root) {
  llvm::SetVector<Value> sources;
  sources.insert(root);
  bool widens = false;
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    Value input = outerValue(sources[next]);
    if (input ? !isWideInteger(input) && !isConstant(input) : isa<GatherOp>(op))
      return false;
    if (op) {
      widens |= isCast(op, isWideInteger, isFloat);
      sources.insert_range(op->getOperands());
    }
  }
  return widens;
}

/// Whether the op is a matmul of rounded activations, and the tensor holds their scales. Those are
/// often too small for f16.
bool readsAsScales(Operation &op, Value tensor) {
  auto rows = op.hasAttr(kBlockDots) ? resolveSource(op.getOperand(0)).getDefiningOp<DequantizeOp>()
                                     : nullptr;
  return rows && outerValue(resolveSource(rows.getScales())) == tensor;
}

/// Whether fp16 would spoil the tensor, because of the group that produces it or one that reads it.
bool needsFp32(Value tensor) {
  if (isWide(tensor))
    return true;
  if (Value root = rootOf(tensor))
    if (keepsFp32(tensor.getDefiningOp()) || mayOverflow(root) || widensIntegers(root))
      return true;
  auto needsDigits = [&](Operation &op) {
    return isCast(&op, isFloat, isWideInteger) || readsAsScales(op, tensor);
  };
  return llvm::any_of(tensor.getUsers(), [&](Operation *user) {
    auto group = dyn_cast<GroupOp>(user);
    return group && (keepsFp32(group) || llvm::any_of(*group.getBody(), needsDigits));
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
  return isRounded && needsFp32(tensor) ? Float32Type::get(tensor.getContext()) : stored;
}

} // namespace pumice::graph
