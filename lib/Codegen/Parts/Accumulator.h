// Accumulators hold the running results of a reduction, in registers or in cooperative matrices.

#ifndef PUMICE_LIB_CODEGEN_PARTS_ACCUMULATOR_H
#define PUMICE_LIB_CODEGEN_PARTS_ACCUMULATOR_H

#include "Evaluator.h"

namespace pumice::codegen {

/// The operator of a reduction, on tensor elements of type `type`.
struct Combiner {
  graph::Function function;
  Type type;
  /// Selects the maximum that ignores NaN, which is cheaper. A softmax can use it.
  bool skipsNaN = false;

  static Combiner sum(kernel::Builder &k) { return {graph::Function::Add, k.f32}; }
  static Combiner softmaxMax(kernel::Builder &k) { return {graph::Function::Max, k.f32, true}; }

  Val operator()(Val a, Val b) const;
  Val identity(kernel::Builder &k) const { return k.constant(graph::identityOf(function, type)); }
  Val acrossComponents(Val vec4) const;
  Val acrossSubgroup(Val value) const;
};

/// One thread's row-major grid of sums. Each is a scalar or a vec4, as `identity` is.
class Accumulator {
public:
  Accumulator(Combiner combiner, Val identity, int64_t rows, int64_t columns = 1)
      : sums(rows * columns, identity), combiner(combiner), identity(identity), scales(columns),
        unscaled(sums.size()) {}
  /// Makes `count` vec4s.
  Accumulator(kernel::Builder &k, Combiner combiner, int64_t count)
      : Accumulator(combiner, k.vec4(combiner.identity(k)), count) {}

  /// Combines a value into one sum, in the components where `exists` holds or is null.
  void add(int64_t position, Val value, Val exists = {});
  /// Adds the dot product of two vec4s to a scalar sum.
  void addDot(int64_t row, int64_t column, Val lhs, Val rhs);
  /// Sets the factor of a column's next dot products, or null for none. They are summed apart, and
  /// scaled once when the factor changes: s * (a + b) instead of s * a + s * b.
  void setScale(int64_t column, Val scale);
  /// Multiplies all the sums.
  void scale(Val factor);

  Vals sums;
  /// Lets the device compute the values of add() and their sums in fp16.
  bool isRelaxed = false;

private:
  Combiner combiner;
  Val identity;
  Vals scales, unscaled;
};

/// Returns sum + dot(lhs, rhs) as a chain of multiply-adds. The sum may be null.
Val addDot(Val sum, Val lhs, Val rhs);

/// The fragments of an M by N by K multiply-add: operands of f16 with sums of f32, or operands of
/// i8 with sums of i32.
struct MatrixTypes {
  Type accumulator;
  ArrayRef<int64_t> shape;
  Type operand = accumulator.isF32() ? Type(Float16Type::get(accumulator.getContext()))
                                     : IntegerType::get(accumulator.getContext(), 8);
  Type lhs = of("lhs", operand), rhs = of("rhs", operand), sum = of("sum", accumulator);

  Type of(StringRef role, Type element) const {
    return kernel::MatrixType::get(element.getContext(), role, shape[0], shape[1], shape[2],
                                   element);
  }
};

/// One subgroup's row-major grid of sums in cooperative matrices, which start at 0.
class MatrixAccumulator {
public:
  MatrixAccumulator(kernel::Builder &k, const MatrixTypes &types, int64_t rows, int64_t columns)
      : sums(rows * columns, k.make<kernel::MatrixZeroOp>(types.sum)), columns(columns) {}

  Val &at(int64_t row, int64_t column) { return sums[row * columns + column]; }
  MutableArrayRef<Val> row(int64_t number) {
    return MutableArrayRef(sums).slice(number * columns, columns);
  }
  /// Adds lhs[row] * rhs[column] to each sum, or only to those from position `begin` to `end`.
  void multiplyAdd(ArrayRef<Val> lhs, ArrayRef<Val> rhs, int64_t begin = 0,
                   int64_t end = INT64_MAX);
  /// Multiplies each fragment of a row by `factors`, element by element.
  void scaleRow(int64_t number, Val factors);

  Vals sums;

private:
  int64_t columns;
};

/// One thread's part of a grid of 16 x 16 sums whose layout is known, which start at 0. Each has
/// two halves of 8 columns, and the thread holds four sums in each of two of its rows.
class FragmentAccumulator {
public:
  FragmentAccumulator(kernel::Builder &k, Type element, int64_t rows, int64_t columns)
      : sums(rows * 2 * columns, k.vec4(k.constant(element, 0))), halves(2 * columns) {}

  /// Adds a product to one half in a row of the grid. The rhs is that `pair` of the four `words`.
  void multiplyAdd(int64_t row, int64_t half, Val lhs, Val words, int64_t pair);
  /// Returns the thread's sums in a column of the grid. `ownRow` counts two for each row of it.
  Val vec4At(int64_t ownRow, int64_t column) const;
  void scaleRow(int64_t ownRow, Val factor);

  Vals sums;

private:
  int64_t halves;
};

/// Visits the values of a Val, a range, a tuple or an object whose carried() returns one of these.
template <typename State>
void forEachVal(State &&state, function_ref<void(Val &)> visit) {
  if constexpr (std::is_same_v<State, Val &>)
    visit(state);
  else if constexpr (std::ranges::range<State>)
    llvm::for_each(state, [&](auto &part) { forEachVal(part, visit); });
  else if constexpr (requires { state.carried(); })
    forEachVal(state.carried(), visit);
  else
    std::apply([&](auto &...parts) { (forEachVal(parts, visit), ...); }, state);
}

template <typename State>
Vals collectVals(State &state) {
  Vals all;
  forEachVal(state, [&](Val &value) { all.push_back(value); });
  return all;
}
template <typename State>
void assignVals(State &state, ArrayRef<Val> all) {
  forEachVal(state, [&](Val &value) { value = all.consume_front(); });
}

/// Builds an if whose body updates `state` in place. A null condition counts as true.
template <typename State>
void whenWith(kernel::Builder &k, Val condition, State &&state, function_ref<void()> body) {
  assignVals(state, k.when(condition, collectVals(state), [&] {
    body();
    return collectVals(state);
  }));
}

/// Builds a loop whose body updates `state` in place, such as std::tie(sums, pending).
template <typename State>
void loopWith(kernel::Builder &k, Index count, int64_t most, State &&state,
              function_ref<void(Index)> body) {
  assignVals(state,
             k.loop(count, most, collectVals(state), [&](Index iteration, const Vals &carried) {
               assignVals(state, carried);
               body(iteration);
               return collectVals(state);
             }));
}
template <typename State>
void loopWith(kernel::Builder &k, const Extent &count, State &&state,
              function_ref<void(Index)> body) {
  loopWith(k, count.toIndex(k.space.getContext()), count.bound(), state, body);
}

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_ACCUMULATOR_H
