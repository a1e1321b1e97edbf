// Builds loops. A short one is unrolled, and any other gets a function for its body.
//
// Memory is laid out for upper bounds, so a carried tensor that changes its extents needs a range
// for each such extent, and a stack needs a bound on the iterations. Only the body tells which
// those are, and it can only be built once the ranges are known. So they are found in rounds:
//
// 1. Build the body with the present ranges. At first, each carried tensor has its initial extents.
// 2. Widen the range of each extent that the body takes beyond it. If every iteration adds at most
//    a fixed amount, the trip count gives the bound. Otherwise the user's limit is the bound, and
//    each run checks it.
// 3. If anything changed, discard the body and start again.
//
// For example, a loop of up to 12 iterations appends a token to a prompt of 3. The first body gives
// 4 tokens. The second takes n in 3..4 and gives n + 1, so the third takes n in 3..14, and is kept.

#include "BuildControl.h"
#include "pumice/Graph/IR/Unbounded.h"
#include "pumice/Graph/Indices/Messages.h"
#include "pumice/Graph/Indices/Symbols.h"

namespace pumice::graph {
namespace {

using namespace control;

/// The most iterations that are unrolled. Each iteration of an unrolled loop has its own
/// dispatches. An ONNX sequence exists only in the compiler, so a loop that carries one has to be
/// unrolled.
constexpr int64_t kMaxUnrolled = 8, kMaxUnrolledWithSequences = 1024;

/// A bound this large is no real one. Exporters write a while loop with the largest trip count.
constexpr int64_t kNoBound = 1 << 24;

/// An extent whose bound still rises after this many rounds is taken to have none. That happens if
/// two extents feed each other.
constexpr int64_t kMaxWidenings = 4;

using Body = function_ref<Iteration(const Extent &, ArrayRef<Value>)>;

Extents stacked(const Extent &count, Value row) { return joined(count, extentsOf(row)); }

/// Returns a bound that is tighter than the extent's own where it has minima and maxima, because
/// it tries their operands in their place. So min(n + 1, 4) - n is at most 1, however large n gets.
int64_t boundByCases(const Extent &extent, MLIRContext *context, int depth = 4) {
  llvm::SetVector<Index> symbols;
  collectSymbols(toAttr({extent}, context), symbols);
  for (Index symbol : depth > 0 ? symbols.getArrayRef() : ArrayRef<Index>()) {
    SymbolAttr definition = lookUpSymbol(symbol);
    AffineMapAttr operands =
        definition.getSmallest() ? definition.getSmallest() : definition.getLargest();
    if (!operands)
      continue;
    auto boundWith = [&](unsigned operand) {
      Index value = operands.getValue().getResult(operand);
      return boundByCases(Extent(extent.toIndex(context).replace(symbol, value)), context,
                          depth - 1);
    };
    // The symbol equals one of its operands. If the extent adds a minimum or subtracts a maximum,
    // either operand gives a bound.
    Extent rest = definition.getSmallest() ? extent - Extent(symbol) : extent + Extent(symbol);
    bool eitherBounds = !dependsOn(rest.toIndex(context), symbol);
    int64_t first = boundWith(0), second = boundWith(1);
    return std::min(extent.bound(),
                    eitherBounds ? std::min(first, second) : std::max(first, second));
  }
  return extent.bound();
}

/// Builds the iterations from `first` on as a real loop.
class LoopBuilder {
public:
  LoopBuilder(Builder &g, int64_t first, const Extent &count, Value proceed,
              ArrayRef<Value> initial, const LoopLimit &limit)
      : g(g), context(g.getContext()), first(first), count(count), proceed(proceed),
        initial(initial), limit(limit), most(count.bound()) {
    if (!llvm::all_of(initial, isTensor))
      unsupported("with a sequence whose length is not known at compile time");
  }

  Values run(Body body) {
    for (buildBody(body); widen(); buildBody(body))
      discard(function);
    SmallVector<Type> types = finishBody();
    assign(g, done, Extent());
    if (stopsEarly)
      assign(g, continues, proceed ? proceed : g.integer(1));
    for (const auto &[axis, growth] : growths)
      assign(g, growth.held, extentsOf(initial[axis.first])[axis.second]);
    auto inputs = joined<Values>(initial, capture(function));
    Extent condition = isLess(done, count) * (stopsEarly ? continues : 1);
    return resultsOf(g, g.getRewriter().create<LoopOp>(
                            g.getLocation(), types, toAttr({condition}, context).getValue(),
                            numberOf(done, context), function.getName(), initial.size(), inputs));
  }

private:
  /// A carried tensor's number, and one of its axes.
  using Axis = std::pair<size_t, size_t>;

  /// An extent of a carried tensor that differs from iteration to iteration.
  struct Growth {
    /// Its range at the start of an iteration.
    Interval range;
    int64_t widenings = 0;
    /// The most that an iteration adds, once a body has shown that.
    std::optional<int64_t> increment;
    /// Whether only the user's limit bounds it.
    bool isLimited = false;
    /// The body sees `current`, which does not change during an iteration. `held` has the extent
    /// between iterations, and after the last.
    Extent current = 0, held = 0;
  };

  /// Builds the body, but neither the assignments of the growing extents nor a return.
  void buildBody(Body body) {
    // A variable with only one possible value would fold to a constant.
    int64_t bound = std::max<int64_t>(most, 2);
    done = addVariable(context, {0, bound});
    iteration = addVariable(context, {0, bound - 1});
    continues = addVariable(context, {0, 1});
    for (auto &[axis, growth] : growths)
      growth.current = addVariable(context, growth.range);
    function = addFunction(g, "body", carriedTypes(&Growth::current));
    stopsEarly = proceed && knownValue(proceed) != Extent(1);
    yielded = buildIn(g, function, [&] {
      if (most < count.bound())
        g.require(isLess(done, most), describeExcess("the number of iterations", done + 1));
      assign(g, iteration, done);
      Iteration built = body(iteration + first, Values(function.getArguments()));
      if (built.proceed && knownValue(built.proceed) != Extent(1)) {
        stopsEarly = true;
        assign(g, continues, built.proceed);
      }
      return built;
    });
    for (auto [was, now] : llvm::zip_equal(initial, yielded.carried))
      if (!isTensor(now) || rankOf(now) != rankOf(was) || elementTypeOf(now) != elementTypeOf(was))
        unsupported("with a carried tensor whose rank or type changes");
  }

  SmallVector<Type> carriedTypes(Extent Growth::*variable) const {
    SmallVector<Type> types;
    for (auto [number, value] : llvm::enumerate(initial)) {
      Extents extents = extentsOf(value);
      for (const auto &[axis, growth] : growths)
        if (axis.first == number)
          extents[axis.second] = growth.*variable;
      checkExtents(extents);
      types.push_back(tensorType(extents, elementTypeOf(value)));
    }
    return types;
  }

  std::string describeExcess(StringRef what, const Extent &size) const {
    return (what + " would be " + shown(size) + ", but max_sizes= allows only " +
            Twine(*limit.size) + "\n  compile the model with a larger bound")
        .str();
  }

  /// Returns whether the body has to be built again.
  bool widen() {
    bool hasChanged = limitIterations();
    for (auto [number, was, now] : llvm::enumerate(initial, yielded.carried)) {
      Extents before = extentsOf(was), after = extentsOf(now);
      for (size_t axis : llvm::seq(before.size())) {
        if (auto known = growths.find({number, axis}); known != growths.end()) {
          hasChanged |= widen(known->second, before[axis], after[axis]);
        } else if (before[axis] != after[axis]) {
          int64_t least = std::min(before[axis].range().min, after[axis].range().min);
          least = std::max<int64_t>(least, 0);
          growths[{number, axis}].range = {
              least, std::max({before[axis].bound(), after[axis].bound(), least + 1})};
          hasChanged = true;
        }
      }
    }
    return hasChanged;
  }

  /// Applies the user's limit to the iterations of a loop with stacks, if it should and has not
  /// yet.
  bool limitIterations() {
    if (yielded.rows.empty())
      return false;
    if (limit.size && *limit.size < most && (limit.overrides || most >= kNoBound)) {
      most = *limit.size;
      return true;
    }
    if (most + first >= kMaxElements)
      unsupported(Twine("with a number of stacked iterations") + kHasNoBound);
    return false;
  }

  /// `start` is the extent before the loop, and `next` the one that the body gives.
  bool widen(Growth &growth, const Extent &start, const Extent &next) const {
    Interval &range = growth.range;
    bool shrinks = range.min > 0 && next.range().min < range.min;
    if (shrinks)
      range.min = 0;
    int64_t needed = growth.isLimited ? range.max : findBound(growth, start, next);
    if (needed <= range.max)
      return shrinks;
    growth.isLimited = needed >= kNoBound || ++growth.widenings > kMaxWidenings ||
                       (limit.overrides && yielded.rows.empty() && *limit.size < needed);
    if (growth.isLimited && !limit.size)
      unsupported(Twine("with a carried tensor of a size") + kHasNoBound);
    range.max = growth.isLimited ? std::max({*limit.size, start.bound(), range.min + 1}) : needed;
    return true;
  }

  /// Returns a bound on the extent at the start of an iteration, or else at least kNoBound.
  int64_t findBound(Growth &growth, const Extent &start, const Extent &next) const {
    int64_t bound = boundByCases(next, context);
    if (bound <= growth.range.max ||
        !llvm::is_contained(variablesOf(toAttr({next}, context)), growth.current.toIndex(context)))
      return bound;
    // An increment that rises with the range, as that of a tensor that doubles, bounds nothing.
    int64_t increment = boundByCases(next - growth.current, context);
    if (most >= kNoBound || increment >= kNoBound ||
        increment > growth.increment.value_or(increment))
      return kNoBound;
    growth.increment = increment;
    return start.bound() + increment * std::max<int64_t>(most - 1, 0);
  }

  /// Returns the types of the loop's results.
  SmallVector<Type> finishBody() {
    for (auto &entry : growths) {
      Growth &growth = entry.second;
      Extent next = extentsOf(yielded.carried[entry.first.first])[entry.first.second];
      int64_t bound = std::max(growth.range.max, growth.isLimited ? 0 : next.bound());
      growth.held = addVariable(context, {growth.range.min, bound});
      buildIn(g, function, [&] {
        if (growth.isLimited)
          g.require(isLess(next, bound + 1), describeExcess("the size of a carried tensor", next));
        assign(g, growth.held, next);
        g.getRewriter().setInsertionPointToStart(&function.front());
        assign(g, growth.current, growth.held);
      });
    }
    finish(g, function, joined<Values>(yielded.carried, yielded.rows));

    SmallVector<Type> types = carriedTypes(&Growth::held);
    Extent height = stopsEarly || most < count.bound() ? min(done, most) : count;
    auto isOwn = [&](Index variable) {
      return cast<AffineSymbolExpr>(variable).getPosition() >= numberOf(done, context);
    };
    for (Value row : yielded.rows) {
      if (llvm::any_of(variablesOf(TypeAttr::get(row.getType())), isOwn))
        unsupported("with a stacked output whose shape changes");
      Extents extents = stacked(height, row);
      checkExtents(extents);
      types.push_back(tensorType(extents, elementTypeOf(row)));
    }
    return types;
  }

  Builder &g;
  MLIRContext *context;
  int64_t first;
  Extent count;
  Value proceed;
  ArrayRef<Value> initial;
  LoopLimit limit;
  /// The bound on the iterations.
  int64_t most;
  std::map<Axis, Growth> growths;

  // These belong to the latest body.
  func::FuncOp function;
  Iteration yielded;
  /// These count the finished iterations, number the current one, and say whether another follows.
  Extent done, iteration, continues;
  bool stopsEarly = false;
};

} // namespace

Values Builder::loop(const Extent &count, Value proceed, ArrayRef<Value> carried, Body body,
                     const LoopLimit &limit) {
  Extent iterations = min(max(count, 0), kMaxElements);
  Values values(carried);
  SmallVector<Values> stacks;
  auto append = [&](size_t stack, Value rows) {
    stacks.resize(std::max(stacks.size(), stack + 1));
    stacks[stack].push_back(rows);
  };

  // Unroll for as long as the compiler knows that the loop goes on.
  bool hasSequences = !llvm::all_of(carried, isTensor);
  int64_t iteration = 0, unrolled = hasSequences ? kMaxUnrolledWithSequences : kMaxUnrolled;
  auto goesOn = [&] { return proceed ? knownValue(proceed) : Extent(1); };
  if (iterations.isFixed() && (iterations.bound() <= unrolled || hasSequences)) {
    for (; iteration < std::min(iterations.bound(), unrolled) && goesOn() == Extent(1);
         ++iteration) {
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
    Values rest =
        LoopBuilder(*this, iteration, iterations - iteration, proceed, values, limit).run(body);
    for (auto [stack, rows] : llvm::enumerate(ArrayRef(rest).drop_front(values.size())))
      append(stack, rows);
    values.assign(rest.begin(), rest.begin() + std::ssize(values));
  }
  for (const Values &stack : stacks)
    values.push_back(concat(stack, 0));
  return values;
}

} // namespace pumice::graph
