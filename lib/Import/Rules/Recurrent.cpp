// RNN, GRU and LSTM. One matmul projects the inputs of all time steps, and a recurrence follows.
//
// That is one op for all directions, whose kernel does a step's product and its cell. A layer that
// does not suit that op gets a general loop for each direction instead. Both use the same cells.

#include "../Formulas/Activation.h"
#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Positions.h"
#include "../Formulas/Quantized.h"
#include "../Node.h"
#include "pumice/Options.h"
#include "pumice/SortScan/SortScan.h"
#include "pumice/Target/Preferences.h"

namespace pumice::onnx {
namespace {

/// The positions of the inputs. An LSTM's initial cell state follows kInitial.
enum Input : size_t { kInput, kWeights, kRecurrence, kBias, kLengths, kInitial, kPeepholes = 7 };
/// DynamicQuantizeLSTM's scales of W and R. A zero point follows each.
constexpr size_t kWeightScale = 8, kRecurrenceScale = 10;

/// The right operand of a product.
struct Matrix {
  Tensor elements;
  /// Null, unless the elements are integers that this scales.
  Tensor scale;

  /// If the matrix is quantized, so is `x` first, by its own range in this run or step.
  Tensor multiply(Tensor x) const {
    graph::Builder &g = x.getBuilder();
    if (!scale)
      return g.matmul(x, elements);
    auto [bytes, step, zero] = quantizeDynamically(x);
    Tensor sums = g.matmul(dequantized(bytes, {}, zero, {}, 1, g.i32), elements);
    return g.cast(toF32(sums) * (step * alignWithSums(scale, sums, 1)), x.element());
  }
};

using Tensors = SmallVector<Tensor, 4>;

/// What a cell reads in one time step. Its tensors broadcast to [batch, hidden], or are the scalars
/// of one unit.
struct Step {
  const Node &n;
  ArrayRef<Activation> activations;
  /// For each gate, the projected input and the product of the last hidden state.
  Tensors inputs, sums;
  /// The hidden state, followed by the cell state for an LSTM.
  Tensors last;
  /// An LSTM's peepholes, or the part of a GRU's bias that cannot join its input. It may be empty.
  Tensors parameters;
  /// For a GRU that resets its state before the product, the weights of the hidden gate.
  Tensor hiddenWeights = {};

  Tensor activate(size_t which, Tensor x) const {
    double limit = n.real("clip", kInfinity);
    return activations[which](limit < kInfinity ? clamp(x, -limit, limit) : x);
  }
  Tensor total(size_t gate) const { return sums[gate] + inputs[gate]; }
};

struct Cell {
  int64_t gates;
  int64_t states;
  SmallVector<StringRef, 3> activations;
  Tensors (*step)(const Step &);
  /// Whether W and R hold bytes. Their last two axes are then swapped.
  bool isQuantized = false;
};

Tensors stepRnn(const Step &s) { return {s.activate(0, s.total(0))}; }

// The gates are update, reset and hidden.
Tensors stepGru(const Step &s) {
  Tensor update = s.activate(0, s.total(0)), reset = s.activate(0, s.total(1)), candidate;
  if (s.hiddenWeights)
    candidate = s.n.g.matmul(reset * s.last[0], s.hiddenWeights);
  else
    candidate = reset * (s.parameters.empty() ? s.sums[2] : s.sums[2] + s.parameters[0]);
  return {(1.0 - update) * s.activate(1, candidate + s.inputs[2]) + update * s.last[0]};
}

// The gates are input, output, forget and cell. The first three have peepholes.
Tensors stepLstm(const Step &s) {
  auto gate = [&](size_t which, Tensor cell) {
    Tensor x = s.total(which);
    return s.activate(0, s.parameters.empty() ? x : x + s.parameters[which] * cell);
  };
  Tensor inputGate = gate(0, s.last[1]);
  Tensor forgetGate = s.n.flag("input_forget") ? 1.0 - inputGate : gate(2, s.last[1]);
  Tensor cell = forgetGate * s.last[1] + inputGate * s.activate(1, s.total(3));
  return {gate(1, cell) * s.activations[2](cell), cell};
}

/// Returns the next states. They do not change past a sample's length, so a reversed pass
/// effectively starts at that sample's last element. `isRunning` is null if there are no lengths.
Values advance(const Cell &cell, const Step &step, Tensor isRunning) {
  Tensors computed = cell.step(step);
  Values states;
  for (auto [next, last] : llvm::zip_equal(computed, step.last))
    states.push_back(isRunning ? select(isRunning, next, last) : next);
  return states;
}

bool areEqual(const Activation &a, const Activation &b) {
  using Parameter = Activation::Parameter;
  return a.formula == b.formula &&
         std::ranges::equal(a.parameters, b.parameters, {}, &Parameter::value, &Parameter::value);
}

enum class Direction { Forward, Reverse, Both };

Direction readDirection(const Node &n) {
  using enum Direction;
  return n.choice<Direction>("direction",
                             {{"forward", Forward}, {"reverse", Reverse}, {"bidirectional", Both}});
}

class Recurrence {
public:
  Recurrence(const Node &n, const Cell &cell)
      : n(n), g(n.g), cell(cell), isBatchFirst(n.flag("layout")), direction(readDirection(n)),
        directions(direction == Direction::Both ? 2 : 1),
        input(swapBatch(floats(ranked(n[kInput], 3, "the input")))), length(input.extent(0)),
        batch(input.extent(1)),
        hidden(fixed(ranked(n[kRecurrence], 3, "R").extent(cell.isQuantized ? 1 : 2),
                     "a hidden size")),
        width(cell.gates * hidden),
        resetsEarly(cell.step == stepGru && !n.flag("linear_before_reset")) {
    if (n.integer("hidden_size", hidden) != hidden)
      refuse("'hidden_size' does not suit R, which has the shape " +
             n[kRecurrence].extents().str());
    if (n.hasInput(kLengths)) {
      lengths = g.reshape(shaped(n[kLengths], {batch}, "sequence_lens"), {batch, 1});
      requireWithin(n[kLengths], 0, length, "a length is negative, or longer than the sequences");
    }
    readActivations();
    readParameters();
  }

  /// Returns the hidden states of all time steps, followed by the final states.
  Outputs run() const {
    Tensors results = suitsOneOp() ? runAsOneOp() : runAsLoops();
    // Past its length a sample gives zeros. One of length 0 also has final states of zero, as in
    // ONNX Runtime.
    Tensor all = results[0];
    if (lengths) {
      Tensor times = g.cast(g.index({length, 1, 1, 1}, g.axes(1)[0], g.i32), lengths.element());
      all = select(less(times, lengths), all, 0.0);
    }
    Outputs outputs = isBatchFirst ? g.transpose(all, {2, 0, 1, 3}) : all;
    for (Tensor state : llvm::drop_begin(results))
      outputs.push_back(swapBatch(lengths ? select(less(0.0, lengths), state, 0.0) : state));
    return outputs;
  }

private:
  Tensor swapBatch(Tensor x) const { return isBatchFirst ? g.transpose(x, {1, 0, 2}) : x; }

  void readActivations() {
    size_t count = cell.activations.size() * directions;
    SmallVector<StringRef> names = n.strings("activations");
    if (names.empty())
      while (names.size() < count)
        names.append(cell.activations);
    // RNN's default lists two activations, whatever the direction.
    if (names.size() != count && (cell.gates != 1 || names.size() != 2))
      refuse("it needs " + Twine(count) + " activations, but has " + Twine(names.size()));
    SmallVector<double> alphas = n.reals("activation_alpha"), betas = n.reals("activation_beta");
    ArrayRef<double> nextAlpha = alphas, nextBeta = betas;
    for (StringRef name : names) {
      activations.push_back(Activation::named(name));
      activations.back().set(0, nextAlpha);
      activations.back().set(1, nextBeta);
    }
  }

  ArrayRef<Activation> activationsOf(int64_t which) const {
    return ArrayRef(activations).slice(which * cell.activations.size(), cell.activations.size());
  }

  /// Returns a tensor that must have these extents for each direction.
  Tensor forEachDirection(Tensor x, const Extents &extents, StringRef name) const {
    return shaped(x, joined({directions}, extents), name);
  }

  /// Returns some gates of a tensor that has them side by side along its last axis.
  Tensor gates(Tensor all, int64_t first, int64_t count = 1) const {
    return g.slice(all, all.rank() - 1, first * hidden, count * hidden);
  }

  Tensors splitGates(Tensor all, int64_t count) const {
    return Tensors(llvm::map_range(llvm::seq(count), [&](int64_t i) { return gates(all, i); }));
  }

  void readParameters() {
    if (n.hasInput(kPeepholes))
      parameters = splitGates(forEachDirection(n[kPeepholes], {3 * hidden}, "P"), 3);
    if (!n.hasInput(kBias))
      return;
    Tensor both = forEachDirection(n[kBias], {2 * width}, "B");
    Tensor second = gates(both, cell.gates, cell.gates);
    if (cell.step == stepGru && !resetsEarly) {
      parameters = {gates(second, 2)};
      second =
          g.pad(gates(second, 0, 2), {0, 0}, {0, hidden}, graph::scalarAttr(both.element(), 0));
    }
    bias = gates(both, 0, cell.gates) + second;
  }

  /// Returns each state as [direction, batch, hidden].
  Tensors initialStates() const {
    Tensors states;
    for (size_t position : llvm::seq<size_t>(kInitial, kInitial + cell.states))
      states.push_back(n.hasInput(position)
                           ? forEachDirection(swapBatch(ranked(n[position], 3, "an initial state")),
                                              {batch, hidden}, "an initial state")
                           : filled(g, {directions, batch, hidden}, input.element(), 0));
    return states;
  }

  Tensor inputRows() const { return g.reshape(input, {length * batch, input.extent(2)}); }

  bool suitsOneOp() const {
    // The op has one product in each step and one cell for all directions, and counts time in f32.
    constexpr int64_t kExactInF32 = 1 << 24;
    if (cell.isQuantized || resetsEarly || isDouble(input) || length.bound() >= kExactInF32 ||
        !std::ranges::equal(activationsOf(0), activationsOf(directions - 1), areEqual))
      return false;
    const Target &target = n.options().target;
    // Its kernel reads the weights again for every few rows of the batch, which a tiled matmul does
    // not. Schedules count an open size as a quarter of its bound.
    constexpr int64_t kLargeBatch = 8;
    int64_t rows = batch.isFixed() ? batch.bound() : batch.bound() / 4;
    int64_t weights = directions * width * hidden;
    if (rows >= kLargeBatch && weights > preferencesOf(target).recurrenceProducts / rows)
      return false;
    // It binds the projected inputs, the weights, the initial values and all the states, in f32.
    auto cells = static_cast<double>(directions * hidden) * static_cast<double>(batch.bound());
    auto steps = static_cast<double>(length.bound());
    double bindings = 0;
    for (double elements : {cells * steps * static_cast<double>(cell.gates),
                            static_cast<double>(directions * width * roundUp(hidden, 8)),
                            cells * static_cast<double>(cell.states + std::ssize(parameters) + 1),
                            cells * steps * static_cast<double>(cell.states)}) {
      if (elements == 0 || elements > graph::kMaxElements)
        return false;
      bindings += std::ceil(elements * sizeof(float) /
                            static_cast<double>(target.limits->storageBufferBytes));
    }
    return bindings <= target.limits->storageBuffers;
  }

  /// This and runAsLoops() return the hidden states as [sequence, direction, batch, hidden],
  /// followed by each final state as [direction, batch, hidden].
  Tensors runAsOneOp() const {
    Tensor weights = forEachDirection(n[kWeights], {width, input.extent(2)}, "W");
    Tensor recurrence = floats(forEachDirection(n[kRecurrence], {width, hidden}, "R"));
    Tensor inputs = g.matmul(inputRows(), swapAxes(asRows(weights), 0, 1));
    if (bias)
      inputs = inputs + g.reshape(bias, {directions * width});

    Tensors initial = initialStates(), values = initial;
    for (Tensor parameter : parameters)
      values.push_back(g.reshape(parameter, {directions, 1, hidden}));
    if (lengths)
      values.push_back(lengths);
    Values start;
    for (Tensor value : values)
      start.push_back(g.broadcast(toF32(value), {1, directions, batch, hidden}));

    auto buildCell = [&](ArrayRef<Tensor> arguments) {
      auto take = [&](size_t count) {
        return Tensors(std::exchange(arguments, arguments.drop_front(count)).take_front(count));
      };
      Step step{n,
                activationsOf(0),
                take(cell.gates),
                take(cell.gates),
                take(cell.states),
                take(parameters.size())};
      // What remains is the sample's length, if there are lengths, and the time.
      return advance(cell, step, lengths ? less(arguments[1], arguments[0]) : Tensor());
    };
    Tensor history =
        sort_scan::recur(toF32(inputs), recurrence, g.concat(start, 0), length, cell.states,
                         direction == Direction::Reverse ? 0 : 1, buildCell);

    Coordinates at = g.axes(4);
    auto fixedAt = [&](const Extent &position) { return position.toIndex(g.getContext()); };
    Tensor all =
        g.view(history, history.extents().part(1), {fixedAt(0), at[0], at[1], at[2], at[3]});
    Tensors results = {g.cast(all, input.element())};
    for (int64_t state : llvm::seq(cell.states)) {
      Values ends;
      for (int64_t which : llvm::seq(directions))
        ends.push_back(g.view(history, {1, batch, hidden},
                              {fixedAt(state), fixedAt(isReversed(which) ? 0 : length - 1),
                               fixedAt(which), at[1], at[2]}));
      Tensor last = g.cast(g.concat(ends, 0), input.element());
      results.push_back(length.range().min > 0
                            ? last
                            : select(less(0.0, g.integer(length)), last, initial[state]));
    }
    return results;
  }

  bool isReversed(int64_t which) const { return which == 1 || direction == Direction::Reverse; }

  Tensors runAsLoops() const {
    SmallVector<Values> parts(1 + cell.states);
    for (int64_t which : llvm::seq(directions))
      for (auto [part, result] : llvm::zip_equal(parts, runDirection(which)))
        part.push_back(result);
    Tensors results = {g.concat(parts[0], 1)};
    for (const Values &part : llvm::drop_begin(parts))
      results.push_back(g.concat(part, 0));
    return results;
  }

  /// One direction's part of W or R, as [depth, gates * hidden].
  Matrix matrixOf(size_t position, int64_t which, const Extent &depth, StringRef name) const {
    auto partOf = [&](Tensor x, const Extents &extents, StringRef what) {
      return rowOf(forEachDirection(x, extents, what), 0, which);
    };
    if (!cell.isQuantized)
      return {g.transpose(partOf(n[position], {width, depth}, name), {1, 0}), {}};
    // There is one scale and one zero point for the direction, or one for each column.
    auto parameter = [&](size_t at) {
      return partOf(n[at], n[at].rank() > 1 ? Extents(1, width) : Extents(),
                    "a scale or zero point");
    };
    size_t scale = position == kWeights ? kWeightScale : kRecurrenceScale;
    Tensor codes = partOf(n[position], {depth, width}, name);
    return {dequantized(codes, {}, parameter(scale + 1), {1}, 0, g.i32), floats(parameter(scale))};
  }

  /// Returns the results of runAsLoops() for one direction.
  Values runDirection(int64_t which) const {
    auto own = [&](Tensor x) { return rowOf(x, 0, which); };
    Matrix recurrence = matrixOf(kRecurrence, which, hidden, "R");
    Step step{n, activationsOf(which), {}, {}, {}, Tensors(llvm::map_range(parameters, own))};
    if (resetsEarly) {
      step.hiddenWeights = gates(recurrence.elements, 2);
      recurrence.elements = gates(recurrence.elements, 0, 2);
    }
    Tensor inputs = matrixOf(kWeights, which, input.extent(2), "W").multiply(inputRows());
    if (bias)
      inputs = inputs + own(bias);

    auto body = [&](const Extent &number, ArrayRef<Value> carried) {
      Extent time = isReversed(which) ? length - 1 - number : number;
      step.last = Tensors(llvm::map_range(carried, [&](Value state) { return g.wrap(state); }));
      step.inputs = splitGates(g.slice(inputs, 0, time * batch, batch), cell.gates);
      step.sums = splitGates(recurrence.multiply(step.last[0]), resetsEarly ? 2 : cell.gates);
      Tensor isRunning;
      if (lengths)
        isRunning = less(sizeAs(g, time, lengths.element()), g.broadcast(lengths, {batch, hidden}));
      Values next = advance(cell, step, isRunning);
      return graph::Iteration{next, n.needsOutput(0) ? Values{next[0]} : Values()};
    };
    Values results = g.loop(length, {}, Values(llvm::map_range(initialStates(), own)), body);

    Values outputs;
    if (n.needsOutput(0)) {
      Tensor all = g.wrap(results.back());
      outputs.push_back(
          g.reshape(isReversed(which) ? reversed(all, 0) : all, {length, 1, batch, hidden}));
    } else {
      outputs.push_back(filled(g, {length, 1, batch, hidden}, input.element(), 0));
    }
    for (Value state : ArrayRef(results).take_front(cell.states))
      outputs.push_back(g.reshape(state, {1, batch, hidden}));
    return outputs;
  }

  const Node &n;
  graph::Builder &g;
  const Cell &cell;
  bool isBatchFirst;
  Direction direction;
  int64_t directions;
  /// [sequence, batch, feature]
  Tensor input;
  Extent length, batch;
  int64_t hidden, width;
  /// Whether a GRU resets its state before the product, which takes a second product in each step.
  bool resetsEarly;
  /// [direction, width], or null.
  Tensor bias;
  /// Those of a Step, as [direction, hidden].
  Tensors parameters;
  /// [batch, 1], or null.
  Tensor lengths;
  SmallVector<Activation, 0> activations;
};

auto recurrence(const Cell &cell) {
  return [=](const Node &n) { return Recurrence(n, cell).run(); };
}

Rules rules() {
  return {
      {"GRU", recurrence({3, 1, {"Sigmoid", "Tanh"}, stepGru})},
      {"LSTM", recurrence({4, 2, {"Sigmoid", "Tanh", "Tanh"}, stepLstm})},
      {"RNN", recurrence({1, 1, {"Tanh"}, stepRnn})},
      {"com.microsoft.DynamicQuantizeLSTM",
       recurrence({4, 2, {"Sigmoid", "Tanh", "Tanh"}, stepLstm, /*isQuantized=*/true})},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
