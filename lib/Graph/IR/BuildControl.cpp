// The part of the Builder that involves the host: sizes that are read back, checks, branches and
// loops. An arm or a body becomes a function of its own, whose arguments are what it uses from
// outside.

#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/Indices/Symbols.h"

namespace pumice::graph {
namespace {

/// The most iterations that are unrolled. Each iteration of a real loop costs a round trip to the
/// host, and each of an unrolled one has its own dispatches. An ONNX sequence exists only in the
/// compiler, so a loop that carries one has to be unrolled.
constexpr int64_t kMaxUnrolled = 8, kMaxUnrolledWithSequences = 1024;

[[noreturn]] void unsupported(const Twine &what) {
  throw Refusal{what.str(), /*unsupported=*/true};
}

bool isTensor(Value value) { return isa<RankedTensorType>(value.getType()); }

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

/// Whether the attribute depends on a variable that is not older than symbol number `first`.
bool variesFrom(Attribute attribute, int64_t first) {
  return llvm::any_of(variablesOf(attribute), [&](Index variable) {
    return cast<AffineSymbolExpr>(variable).getPosition() >= first;
  });
}

func::FuncOp addFunction(Builder &g, StringRef role, TypeRange arguments = {}) {
  auto module = g.getRewriter().getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  auto function = func::FuncOp::create(
      g.getLocation(), (role + Twine(module.getBody()->getOperations().size())).str(),
      FunctionType::get(g.getContext(), arguments, {}));
  function.setPrivate();
  function.addEntryBlock();
  module.push_back(function);
  return function;
}

template <typename Build>
auto buildIn(Builder &g, func::FuncOp function, Build build) {
  OpBuilder::InsertionGuard guard(g.getRewriter());
  g.getRewriter().setInsertionPointToEnd(&function.front());
  return build();
}

/// Ends the function with a return of the results, and erases the ops that those do not need.
void finish(Builder &g, func::FuncOp function, ArrayRef<Value> results) {
  if (!llvm::all_of(results, isTensor))
    unsupported("with a sequence that depends on a run-time condition");
  buildIn(g, function, [&] { g.getRewriter().create<func::ReturnOp>(g.getLocation(), results); });
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (isOpTriviallyDead(&op))
      op.erase();
}

/// Turns the outer values that any of the functions uses into further arguments of all of them, and
/// returns those values. Constants and iotas are copied in instead.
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
    function.setType(FunctionType::get(function.getContext(), body.getArgumentTypes(),
                                       body.getTerminator()->getOperandTypes()));
  }
  forEachOuterUse(
      [&](func::FuncOp function, OpOperand &use) { use.set(arguments[{function, use.get()}]); });
  return Values(captured.begin(), captured.end());
}

/// Returns the op's results, with a constant for each empty one, so that its readers can fold.
Values resultsOf(Builder &g, Operation *op) {
  return llvm::map_to_vector(op->getResults(), [&](Value result) -> Value {
    return sizeOf(result) > 0 ? result
                              : g.broadcast(g.scalar(elementTypeOf(result), 0), extentsOf(result));
  });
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

Extents stacked(const Extent &count, Value row) {
  Extents extents = {count};
  extents.append(extentsOf(row));
  return extents;
}

using Body = function_ref<Iteration(const Extent &, ArrayRef<Value>)>;

/// Builds the iterations from `first` on as a real loop, which the host drives.
Values buildLoop(Builder &g, int64_t first, const Extent &count, Value proceed,
                 ArrayRef<Value> carried, Body body) {
  if (!llvm::all_of(carried, isTensor))
    unsupported("with a sequence whose length is not known at compile time");
  MLIRContext *context = g.getContext();
  // A variable with only one possible value would fold to a constant.
  int64_t most = std::max<int64_t>(count.bound(), 2);
  // These count the finished iterations, number the current one, and say whether another follows.
  Extent done = addVariable(context, {0, most}), iteration = addVariable(context, {0, most - 1});
  Extent continues = addVariable(context, {0, 1});

  func::FuncOp function = addFunction(g, "body", ValueRange(carried).getTypes());
  bool stopsEarly = proceed && knownValue(proceed) != Extent(1);
  Iteration yielded = buildIn(g, function, [&] {
    assign(g, iteration, done);
    Iteration built = body(iteration + first, Values(function.getArguments()));
    if (built.proceed && knownValue(built.proceed) != Extent(1)) {
      stopsEarly = true;
      assign(g, continues, built.proceed);
    }
    return built;
  });
  if (ValueRange(yielded.carried).getTypes() != ValueRange(carried).getTypes())
    unsupported("with a carried tensor whose shape changes");
  Values results = yielded.carried;
  results.append(yielded.rows);
  finish(g, function, results);

  SmallVector<Type> types(ValueRange(carried).getTypes());
  for (Value row : yielded.rows) {
    if (variesFrom(TypeAttr::get(row.getType()), numberOf(done, context)))
      unsupported("with a stacked output whose shape changes");
    if (count.bound() + first >= kMaxElements)
      unsupported("with stacked outputs, but no limit on the number of passes");
    Extents extents = stacked(stopsEarly ? min(done, count.bound()) : count, row);
    checkExtents(extents);
    types.push_back(tensorType(extents, elementTypeOf(row)));
  }
  assign(g, done, Extent());
  if (stopsEarly)
    assign(g, continues, proceed ? proceed : g.integer(1));
  Values inputs(carried);
  inputs.append(capture(function));
  Extent condition = isLess(done, count) * (stopsEarly ? continues : 1);
  return resultsOf(g, g.getRewriter().create<LoopOp>(
                          g.getLocation(), types, toAttr({condition}, context).getValue(),
                          numberOf(done, context), function.getName(), carried.size(), inputs));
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

  std::array arms = {addFunction(*this, "then"), addFunction(*this, "else")};
  std::array results = {buildIn(*this, arms[0], whenTrue), buildIn(*this, arms[1], whenFalse)};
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

Values Builder::loop(const Extent &count, Value proceed, ArrayRef<Value> carried, Body body,
                     const LoopLimit & /*limit*/) {
  Extent iterations = min(max(count, 0), kMaxElements);
  Values values(carried);
  SmallVector<Values> stacks;
  auto append = [&](size_t stack, Value rows) {
    stacks.resize(std::max(stacks.size(), stack + 1));
    stacks[stack].push_back(rows);
  };

  // Unroll for as long as the compiler knows that the loop goes on.
  bool hasSequences = !llvm::all_of(carried, isTensor);
  int64_t iteration = 0, limit = hasSequences ? kMaxUnrolledWithSequences : kMaxUnrolled;
  auto goesOn = [&] { return proceed ? knownValue(proceed) : Extent(1); };
  if (iterations.isFixed() && (iterations.bound() <= limit || hasSequences)) {
    for (; iteration < std::min(iterations.bound(), limit) && goesOn() == Extent(1); ++iteration) {
      Iteration yielded = body(iteration, values);
      for (auto [stack, row] : llvm::enumerate(yielded.rows))
        append(stack, reshape(row, stacked(1, row)));
      values = yielded.carried;
      proceed = yielded.proceed;
    }
  }
  // A loop of no iterations is still built, because only its body gives the types of the empty
  // stacks.
  bool isOver = iterations == iteration || goesOn() == Extent(0);
  if (!isOver || (iteration == 0 && !hasSequences)) {
    Values rest = buildLoop(*this, iteration, iterations - iteration, proceed, values, body);
    for (auto [stack, rows] : llvm::enumerate(ArrayRef(rest).drop_front(values.size())))
      append(stack, rows);
    values.assign(rest.begin(), rest.begin() + std::ssize(values));
  }
  for (const Values &stack : stacks)
    values.push_back(concat(stack, 0));
  return values;
}

} // namespace pumice::graph
