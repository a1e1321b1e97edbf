// RNN, GRU and LSTM. For each direction, one matmul projects the inputs of all time steps, and then
// a loop applies the recurrence.

#include "../Formulas/Activation.h"
#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Positions.h"
#include "../Formulas/Quantized.h"
#include "../Node.h"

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

/// The parameters of one direction. States are [batch, hidden], and the gates are concatenated
/// along the last axis.
struct Layer {
  const Node &n;
  int64_t hidden;
  /// [hidden, gates * hidden]
  Matrix recurrence;
  /// Either may be null. `lateBias` is the part of a GRU's bias that cannot be added before the
  /// loop.
  Tensor lateBias, peepholes;
  ArrayRef<Activation> activations;

  Tensor gates(Tensor all, int64_t first, int64_t count = 1) const {
    return n.g.slice(all, all.rank() - 1, first * hidden, count * hidden);
  }
  Tensor activate(size_t which, Tensor x) const {
    double limit = n.real("clip", kInfinity);
    return activations[which](limit < kInfinity ? clamp(x, -limit, limit) : x);
  }
};

/// The hidden state, followed by the cell state for an LSTM.
using States = SmallVector<Tensor, 2>;

struct Cell {
  int64_t gates;
  size_t states;
  SmallVector<StringRef, 3> activations;
  States (*step)(const Layer &layer, Tensor input, const States &last);
  /// Whether W and R hold bytes. Their last two axes are then swapped.
  bool isQuantized = false;
};

States stepRnn(const Layer &layer, Tensor input, const States &last) {
  return {layer.activate(0, layer.recurrence.multiply(last[0]) + input)};
}

bool resetsLate(const Node &n) { return n.flag("linear_before_reset"); }

// The gates are update, reset and hidden.
States stepGru(const Layer &layer, Tensor input, const States &last) {
  graph::Builder &g = layer.n.g;
  bool isLate = resetsLate(layer.n);
  Tensor recurrent = g.matmul(last[0], layer.gates(layer.recurrence.elements, 0, isLate ? 3 : 2));
  auto gate = [&](int64_t which) {
    return layer.activate(0, layer.gates(recurrent, which) + layer.gates(input, which));
  };
  Tensor update = gate(0), reset = gate(1), candidate;
  if (isLate)
    candidate = reset * (layer.lateBias ? layer.gates(recurrent, 2) + layer.lateBias
                                        : layer.gates(recurrent, 2));
  else
    candidate = g.matmul(reset * last[0], layer.gates(layer.recurrence.elements, 2));
  return {(1.0 - update) * layer.activate(1, candidate + layer.gates(input, 2)) + update * last[0]};
}

// The gates are input, output, forget and cell. The first three have peepholes.
States stepLstm(const Layer &layer, Tensor input, const States &last) {
  Tensor sums = layer.recurrence.multiply(last[0]) + input;
  auto gate = [&](int64_t which, Tensor cell) {
    Tensor x = layer.gates(sums, which);
    return layer.activate(0, layer.peepholes ? x + layer.gates(layer.peepholes, which) * cell : x);
  };
  Tensor inputGate = gate(0, last[1]);
  Tensor forgetGate = layer.n.flag("input_forget") ? 1.0 - inputGate : gate(2, last[1]);
  Tensor cell = forgetGate * last[1] + inputGate * layer.activate(1, layer.gates(sums, 3));
  return {gate(1, cell) * layer.activations[2](cell), cell};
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
                     "a hidden size")) {
    if (n.integer("hidden_size", hidden) != hidden)
      refuse("'hidden_size' does not suit R, which has the shape " +
             n[kRecurrence].extents().str());
    if (n.hasInput(kLengths)) {
      lengths = g.reshape(shaped(n[kLengths], {batch}, "sequence_lens"), {batch, 1});
      requireWithin(n[kLengths], 0, length, "a length is negative, or longer than the sequences");
    }
    readActivations();
  }

  /// Returns the hidden states of all time steps, followed by the final states.
  Outputs run() const {
    SmallVector<Values> parts(1 + cell.states);
    for (int64_t which : llvm::seq(directions))
      for (auto [part, result] : llvm::zip_equal(parts, runDirection(which)))
        part.push_back(result);
    Tensor all = g.concat(parts[0], 1);
    Outputs outputs = isBatchFirst ? g.transpose(all, {2, 0, 1, 3}) : all;
    for (const Values &part : llvm::drop_begin(parts))
      outputs.push_back(swapBatch(g.concat(part, 0)));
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

  /// Returns one direction's slice of a tensor. The slice must have these extents.
  Tensor partOf(Tensor x, int64_t which, const Extents &extents, StringRef name) const {
    return rowOf(shaped(x, joined({directions}, extents), name), 0, which);
  }

  /// One direction's part of W or R, as [depth, gates * hidden].
  Matrix matrixOf(size_t position, int64_t which, const Extent &depth, StringRef name) const {
    int64_t width = cell.gates * hidden;
    if (!cell.isQuantized)
      return {g.transpose(partOf(n[position], which, {width, depth}, name), {1, 0}), {}};
    // There is one scale and one zero point for the direction, or one for each column.
    auto parameter = [&](size_t at) {
      return partOf(n[at], which, n[at].rank() > 1 ? Extents(1, width) : Extents(),
                    "a scale or zero point");
    };
    size_t scale = position == kWeights ? kWeightScale : kRecurrenceScale;
    Tensor codes = partOf(n[position], which, {depth, width}, name);
    return {dequantized(codes, {}, parameter(scale + 1), {1}, 0, g.i32), floats(parameter(scale))};
  }

  Values initialStates(int64_t which) const {
    Values states;
    for (size_t position : llvm::seq<size_t>(kInitial, kInitial + cell.states))
      states.push_back(n.hasInput(position)
                           ? partOf(swapBatch(ranked(n[position], 3, "an initial state")), which,
                                    {batch, hidden}, "an initial state")
                           : filled(g, {batch, hidden}, input.element(), 0));
    return states;
  }

  /// Returns the hidden states [sequence, 1, batch, hidden], followed by each final state as
  /// [1, batch, hidden].
  Values runDirection(int64_t which) const {
    int64_t width = cell.gates * hidden;
    size_t count = cell.activations.size();
    Layer layer{n, hidden, matrixOf(kRecurrence, which, hidden, "R")};
    layer.activations = ArrayRef(activations).slice(which * count, count);
    if (n.hasInput(kPeepholes))
      layer.peepholes = partOf(n[kPeepholes], which, {3 * hidden}, "P");

    Tensor inputs = matrixOf(kWeights, which, input.extent(2), "W")
                        .multiply(g.reshape(input, {length * batch, input.extent(2)}));
    if (n.hasInput(kBias)) {
      Tensor both = partOf(n[kBias], which, {2 * width}, "B");
      Tensor second = layer.gates(both, cell.gates, cell.gates);
      if (cell.step == stepGru && resetsLate(n)) {
        layer.lateBias = layer.gates(second, 2);
        second =
            g.pad(layer.gates(second, 0, 2), {0}, {hidden}, graph::scalarAttr(second.element(), 0));
      }
      inputs = inputs + (layer.gates(both, 0, cell.gates) + second);
    }

    bool isReversed = which == 1 || direction == Direction::Reverse;
    Values results =
        g.loop(length, {}, initialStates(which), [&](const Extent &step, ArrayRef<Value> last) {
          return advance(layer, inputs, isReversed ? length - 1 - step : step, last);
        });

    Values outputs;
    if (n.needsOutput(0)) {
      Tensor all = g.wrap(results.back());
      all = isReversed ? reversed(all, 0) : all;
      outputs.push_back(g.reshape(all, {length, 1, batch, hidden}));
    } else {
      outputs.push_back(filled(g, {length, 1, batch, hidden}, input.element(), 0));
    }
    // A sample of length 0 has final states of zero, as in ONNX Runtime.
    for (Value state : ArrayRef(results).take_front(cell.states))
      outputs.push_back(g.reshape(lengths ? select(less(0.0, lengths), g.wrap(state), 0.0) : state,
                                  {1, batch, hidden}));
    return outputs;
  }

  /// Builds one iteration. States do not change past a sample's length, so a reversed pass
  /// effectively starts at that sample's last element.
  graph::Iteration advance(const Layer &layer, Tensor inputs, const Extent &time,
                           ArrayRef<Value> carried) const {
    States last = llvm::map_to_vector<2>(carried, [&](Value state) { return g.wrap(state); });
    States next = cell.step(layer, g.slice(inputs, 0, time * batch, batch), last);
    Tensor output = next[0];
    if (lengths) {
      Tensor isRunning =
          less(sizeAs(g, time, lengths.element()), g.broadcast(lengths, {batch, hidden}));
      for (auto [state, old] : llvm::zip_equal(next, last))
        state = select(isRunning, state, old);
      output = select(isRunning, next[0], 0.0);
    }
    return {Values(next.begin(), next.end()), n.needsOutput(0) ? Values{output} : Values()};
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
  int64_t hidden;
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
