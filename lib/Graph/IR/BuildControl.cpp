// The part of the Builder that involves the host: sizes that are read back, checks and branches.
// BuildLoop.cpp has the loops.

#include "BuildControl.h"

#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/Indices/Symbols.h"

namespace pumice::graph {
namespace control {

void unsupported(const Twine &what) { throw Refusal{what.str(), /*unsupported=*/true}; }

int64_t numberOf(const Extent &variable, MLIRContext *context) {
  return cast<AffineSymbolExpr>(variable.toIndex(context)).getPosition();
}

std::optional<Extent> knownValue(Value scalar) {
  if (!isTensor(scalar) || extentsOf(scalar).count() != 1 || isa<FloatType>(elementTypeOf(scalar)))
    throw Refusal{"a size or a condition must be one integer or boolean"};
  std::optional<Extents> sizes = sizesOf(scalar);
  return sizes ? std::optional(sizes->front()) : std::nullopt;
}

void assign(Builder &g, const Extent &variable, const Extent &value) {
  g.getRewriter().create<AssignOp>(g.getLocation(), toAttr({value}, g.getContext()).getValue(),
                                   numberOf(variable, g.getContext()));
}

void assign(Builder &g, const Extent &variable, Value scalar) {
  if (std::optional<Extent> known = knownValue(scalar))
    return assign(g, variable, *known);
  g.getRewriter().create<ReadSizeOp>(g.getLocation(), scalar, numberOf(variable, g.getContext()));
}

func::FuncOp addFunction(Builder &g, StringRef role, TypeRange arguments) {
  auto module = g.getRewriter().getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  size_t number = module.getBody()->getOperations().size();
  while (module.lookupSymbol((role + Twine(number)).str()))
    ++number;
  auto function = func::FuncOp::create(g.getLocation(), (role + Twine(number)).str(),
                                       FunctionType::get(g.getContext(), arguments, {}));
  function.setPrivate();
  function.addEntryBlock();
  module.push_back(function);
  return function;
}

void discard(func::FuncOp function) {
  // A later function may still use the values of an earlier one.
  while (function->getNextNode())
    function->getBlock()->back().erase();
  function.erase();
}

void finish(Builder &g, func::FuncOp function, ArrayRef<Value> results) {
  if (!llvm::all_of(results, isTensor))
    unsupported("with a sequence that depends on a run-time condition");
  buildIn(g, function, [&] { g.getRewriter().create<func::ReturnOp>(g.getLocation(), results); });
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (isOpTriviallyDead(&op))
      op.erase();
}

Values capture(ArrayRef<func::FuncOp> functions) {
  auto forEachOuterUse = [&](function_ref<void(func::FuncOp, OpOperand &)> visit) {
    for (func::FuncOp function : functions)
      for (Operation &op : function.front())
        for (OpOperand &use : op.getOpOperands())
          if (use.get().getParentBlock() != &function.front())
            visit(function, use);
  };
  llvm::SetVector<Value> captured;
  forEachOuterUse([&](func::FuncOp function, OpOperand &use) {
    Operation *source = use.get().getDefiningOp();
    if (isa_and_present<ConstantOp, WeightOp, IndexOp>(source))
      use.get().replaceUsesWithIf(
          OpBuilder::atBlockBegin(&function.front()).clone(*source)->getResult(0),
          [&](OpOperand &each) { return each.getOwner()->getBlock() == &function.front(); });
    else
      captured.insert(use.get());
  });
  DenseMap<std::pair<Operation *, Value>, Value> arguments;
  for (func::FuncOp function : functions) {
    Block &body = function.front();
    for (Value value : captured)
      arguments[{function, value}] = body.addArgument(value.getType(), value.getLoc());
    updateSignature(function);
  }
  forEachOuterUse(
      [&](func::FuncOp function, OpOperand &use) { use.set(arguments[{function, use.get()}]); });
  return Values(captured.begin(), captured.end());
}

Values resultsOf(Builder &g, Operation *op) {
  return llvm::map_to_vector(op->getResults(), [&](Value result) -> Value {
    return sizeOf(result) > 0 ? result
                              : g.broadcast(g.scalar(elementTypeOf(result), 0), extentsOf(result));
  });
}

} // namespace control

using namespace control;

namespace {

/// One side of a branch.
struct Arm {
  func::FuncOp function;
  Values results;
  /// If the arm was refused, this says why, and the function is gone.
  std::optional<Refusal> misfit;
};

/// A model may have an arm for each of several input shapes, of which only one is valid for the
/// shapes that it is compiled for.
Arm buildArm(Builder &g, StringRef role, function_ref<Values()> build) {
  Arm arm{.function = addFunction(g, role)};
  try {
    arm.results = buildIn(g, arm.function, build);
  } catch (const Refusal &refusal) {
    if (refusal.unsupported)
      throw;
    discard(arm.function);
    arm.misfit = refusal;
  }
  return arm;
}

/// Puts an arm's ops in place of the branch, behind a check that the run selects it.
Values inlineOnlyArm(Builder &g, Arm &arm, const Extent &isSelected, const Refusal &other) {
  std::string where;
  if (other.node)
    for (StringRef name : nodeNames(Location(other.node)))
      where = ("node '" + name + "': ").str();
  g.require(isSelected, "this run takes a branch that does not fit the compiled shapes: " + where +
                            other.message +
                            "\n  give inputs that take the other branch, or compile the model with "
                            "shapes that suit this one");
  RewriterBase &rewriter = g.getRewriter();
  rewriter.getInsertionBlock()->getOperations().splice(rewriter.getInsertionPoint(),
                                                       arm.function.front().getOperations());
  arm.function.erase();
  return arm.results;
}

/// Returns the type of a branch's result, which is `a` in the first arm and `b` in the second. An
/// extent in which they differ becomes a variable that each arm assigns.
Type joinTypes(Builder &g, ArrayRef<func::FuncOp> arms, Value a, Value b) {
  if (rankOf(a) != rankOf(b) || elementTypeOf(a) != elementTypeOf(b))
    unsupported("with branches whose outputs differ in rank or type");
  Extents extents = extentsOf(a);
  for (auto [extent, other] : llvm::zip_equal(extents, extentsOf(b))) {
    if (extent == other)
      continue;
    int64_t least = std::max<int64_t>(std::min(extent.range().min, other.range().min), 0);
    Extent either = addVariable(g.getContext(), {least, std::max(extent.bound(), other.bound())});
    buildIn(g, arms[0], [&] { assign(g, either, extent); });
    buildIn(g, arms[1], [&] { assign(g, either, other); });
    extent = either;
  }
  checkExtents(extents);
  return tensorType(extents, elementTypeOf(a));
}

} // namespace

Extent Builder::readSize(Value scalar, Interval range) {
  if (std::optional<Extent> known = knownValue(scalar))
    return min(max(*known, range.min), range.max);
  if (range.min == range.max)
    return range.min;
  // Symbols are never negative.
  int64_t lift = std::max<int64_t>(-range.min, 0);
  if (lift > 0 || !llvm::is_contained({i64, i32, i1}, elementTypeOf(scalar)))
    scalar = min(cast(scalar, i64), integer(range.max)) + integer(lift);
  Extent variable = addVariable(getContext(), {range.min + lift, range.max + lift});
  assign(*this, variable, scalar);
  return variable - lift;
}

void Builder::require(const Extent &condition, const Twine &message) {
  if (condition == 0)
    throw Refusal{message.str()};
  if (condition.range().min <= 0 && condition.range().max >= 0)
    rewriter.create<CheckOp>(getLocation(), toAttr({condition}, getContext()).getValue(),
                             message.str());
}

void Builder::requireAll(Value holds, const Twine &message) {
  Extent condition = 1;
  if (isConstant(holds)) {
    condition = llvm::all_of(evaluateConstant(holds).getValues<bool>(), std::identity()) ? 1 : 0;
  } else if (std::optional<Extents> known = sizesOf(holds)) {
    for (const Extent &each : *known)
      condition = min(condition, each);
  } else {
    // The check needs a kernel, which an input or a loop's result has only if it is copied.
    if (!holds.getDefiningOp<Computation>())
      holds = origin.create<MapOp>(rewriter, holds.getType(), Function::Cast, holds);
    rewriter.create<AssertOp>(getLocation(), holds, message.str());
  }
  // An arm or a body fails only the runs that reach it.
  auto function = dyn_cast<func::FuncOp>(rewriter.getBlock()->getParentOp());
  if (condition == 0 && function && function.isPrivate())
    rewriter.create<CheckOp>(getLocation(), toAttr({condition}, getContext()).getValue(),
                             message.str());
  else
    require(condition, message);
}

Values Builder::branch(Value condition, function_ref<Values()> whenTrue,
                       function_ref<Values()> whenFalse) {
  Extent holds = readSize(condition, {0, 1});
  if (holds.isFixed())
    return holds == 1 ? whenTrue() : whenFalse();

  Arm yes = buildArm(*this, "then", whenTrue), no = buildArm(*this, "else", whenFalse);
  if (yes.misfit && no.misfit)
    throw Refusal(*yes.misfit);
  if (yes.misfit)
    return inlineOnlyArm(*this, no, 1 - holds, *yes.misfit);
  if (no.misfit)
    return inlineOnlyArm(*this, yes, holds, *no.misfit);

  std::array arms = {yes.function, no.function};
  std::array results = {yes.results, no.results};
  if (results[0].size() != results[1].size())
    throw Refusal{"the branches give different numbers of outputs"};
  SmallVector<Type> types;
  for (auto [a, b] : llvm::zip_equal(results[0], results[1]))
    if (isTensor(a) && isTensor(b))
      types.push_back(joinTypes(*this, arms, a, b));
  for (auto [arm, values] : llvm::zip_equal(arms, results))
    finish(*this, arm, values);
  return resultsOf(*this, rewriter.create<BranchOp>(
                              getLocation(), types, toAttr({holds}, getContext()).getValue(),
                              arms[0].getName(), arms[1].getName(), capture(arms)));
}

} // namespace pumice::graph
