// If, Loop and Scan.

#include "../DataSizes.h"
#include "../Formulas/Axes.h"

namespace pumice::onnx {
namespace {

/// Splits a loop body's outputs into the carried values and the rows to be stacked.
graph::Iteration toIteration(ArrayRef<Value> outputs, size_t carried) {
  if (outputs.size() < carried)
    refuse("its body gives too few outputs");
  for (Value row : outputs.drop_front(carried))
    if (isa<NoneType>(row.getType()))
      refuse("its body gives a sequence where a tensor is to be stacked");
  return {Values(outputs.take_front(carried)), Values(outputs.drop_front(carried))};
}

Outputs toOutputs(const Values &values) { return {values.begin(), values.end()}; }

Outputs branch(const Node &n) {
  return toOutputs(n.g.branch(
      n[0], [&] { return n.inlineGraph("then_branch", {}); },
      [&] { return n.inlineGraph("else_branch", {}); }));
}

/// A count that depends on data may still have a bound, as after a Min or a Clip.
Extent readTripCount(const Node &n) {
  if (!n.hasInput(0))
    return graph::kMaxElements;
  DataSizes data(n);
  Tensor count = n.g.cast(n.scalarInput(0), n.g.i64);
  Interval any{0, graph::kMaxElements};
  return data.hasBound(count) ? data.readClamped(count, any) : n.g.readSize(count, any);
}

Outputs loop(const Node &n) {
  Extent count = readTripCount(n);
  if (!n.hasInput(0) && !n.hasInput(1))
    refuse("it has neither a trip count nor a condition, and would never end");
  auto body = [&](const Extent &step, ArrayRef<Value> carried) {
    Values inputs = joined<Values>({n.g.integer(step), n.g.scalar(n.g.i1, 1)}, carried);
    Values outputs = n.inlineGraph("body", inputs, step);
    if (outputs.empty())
      refuse("its body gives no condition");
    graph::Iteration pass = toIteration(ArrayRef(outputs).drop_front(), carried.size());
    // If the node has no condition input, the body's condition is ignored.
    pass.proceed = n.hasInput(1) ? outputs[0] : Value();
    // A stack that nothing reads takes no memory, and needs no bound.
    Values rows;
    for (auto [number, row] : llvm::enumerate(pass.rows))
      if (n.needsOutput(carried.size() + number))
        rows.push_back(row);
    pass.rows = rows;
    return pass;
  };
  Values initial;
  for (size_t position = 2; position < n.inputCount(); ++position)
    initial.push_back(n.operand(position));
  Outputs outputs = toOutputs(n.g.loop(count, n.optionalInput(1), initial, body,
                                       {n.maxSize(), n.ownMaxSize().has_value()}));
  for (size_t position = initial.size(); position < outputs.size(); ++position)
    if (!n.needsOutput(position))
      outputs.insert(outputs.begin() + position, Tensor());
  return outputs;
}

Shape listOrZeros(const Node &n, StringRef name, size_t length) {
  return listOf(length, n.integers(name).value_or(Shape(length, 0)), name);
}

/// Builds the loop of a Scan. `inputs` holds the initial states, followed by the tensors to scan.
Values scanOver(const Node &n, ArrayRef<Value> inputs, const Extent &item = 0) {
  int64_t scanned = n.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs))
    refuse("'num_scan_inputs' is " + Twine(scanned) + ", of " + Twine(inputs.size()) + " inputs");
  ArrayRef<Value> states = inputs.drop_back(scanned), sources = inputs.take_back(scanned);
  Shape axes = listOrZeros(n, "scan_input_axes", scanned);
  Shape backwards = listOrZeros(n, n.opset < 9 ? "directions" : "scan_input_directions", scanned);
  for (auto [axis, source] : llvm::zip_equal(axes, sources))
    axis = normalizeAxis(axis, rankOf(source));
  Extent length = extentsOf(sources[0])[axes[0]];
  for (auto [axis, source] : llvm::zip_equal(axes, sources))
    n.g.require(isEqual(extentsOf(source)[axis], length), "the scanned inputs differ in length");

  Values results = n.g.loop(length, {}, states, [&](const Extent &step, ArrayRef<Value> carried) {
    Values arguments(carried);
    for (auto [source, axis, isBackwards] : llvm::zip_equal(sources, axes, backwards))
      arguments.push_back(rowOf(n.g.wrap(source), axis, isBackwards ? length - 1 - step : step));
    return toIteration(n.inlineGraph("body", arguments, item * length + step), carried.size());
  });

  auto stacks = MutableArrayRef(results).drop_front(states.size());
  for (auto [stack, axis, isBackwards] :
       llvm::zip_equal(stacks, listOrZeros(n, "scan_output_axes", stacks.size()),
                       listOrZeros(n, "scan_output_directions", stacks.size()))) {
    if (isBackwards)
      stack = reversed(n.g.wrap(stack), 0);
    Shape order = axesFrom(1, rankOf(stack));
    order.insert(order.begin() + normalizeAxis(axis, rankOf(stack)), 0);
    stack = n.g.transpose(stack, order);
  }
  return results;
}

/// In operator set 8, every input has a leading batch axis.
Outputs scan(const Node &n) {
  if (n.opset >= 9)
    return toOutputs(scanOver(n, n.inputs()));
  if (n.hasInput(0))
    unsupported("with sequence lengths");
  return toOutputs(n.g.loop(n.input(1, 1).extent(0), {}, {}, [&](const Extent &item, auto) {
    Values inputs;
    for (size_t position : llvm::seq<size_t>(1, n.inputCount()))
      inputs.push_back(rowOf(n.input(position, 1), 0, item));
    return graph::Iteration{.rows = scanOver(n, inputs, item)};
  }));
}

Rules rules() { return {{"If", branch}, {"Loop", loop}, {"Scan", scan}}; }

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
