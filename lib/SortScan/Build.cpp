// Builds the sort_scan ops, or evaluates them on the host if their operands are constant. Exporters
// write ranges and masks as NonZero and ScatterND of constants, and later ops need those results to
// have fixed extents.

#include "pumice/Graph/Constants/Constants.h"
#include "pumice/SortScan/SortScan.h"

namespace pumice::sort_scan {
namespace {

/// Larger tensors are left to the device, because a folded result stays in memory and is stored in
/// the module.
constexpr int64_t kMaxHostElements = 1 << 20;

bool isKnown(Value value) {
  return sizeOf(value) <= kMaxHostElements && graph::followsFromConstants(value);
}

template <typename T>
std::vector<T> elementsOf(Value value) {
  auto elements = graph::evaluateConstant(value).getValues<T>();
  return {elements.begin(), elements.end()};
}

Tensor zeros(graph::Builder &g, const Extents &extents, Type type) {
  return g.broadcast(g.scalar(type, 0), extents);
}

template <typename T>
T apply(Function combiner, T a, T b) {
  // Integers are computed as unsigned, so that they wrap around.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (combiner == Function::Add || combiner == Function::Mul)
    return static_cast<T>(combiner == Function::Add ? Wrapping(a) + Wrapping(b)
                                                    : Wrapping(a) * Wrapping(b));
  if (std::isnan(b))
    return b;
  return combiner == Function::Max ? std::max(a, b) : std::min(a, b);
}

Tensor widened(Tensor x) {
  graph::Builder &g = x.getBuilder();
  return x.element().getIntOrFloatBitWidth() >= 32 ? x : g.cast(x, x.isFloat() ? g.f32 : g.i32);
}

template <typename T>
Tensor scanOnHost(Function combiner, Tensor input) {
  std::vector<T> elements = elementsOf<T>(input);
  int64_t length = shapeOf(input)[1], width = shapeOf(input)[2];
  for (int64_t i : llvm::seq(std::ssize(elements)))
    if (i / width % length > 0)
      elements[i] = apply(combiner, elements[i - width], elements[i]);
  return input.getBuilder().constant(input.extents(), input.element(), ArrayRef(elements));
}

Tensor scanWords(Function combiner, Tensor input) {
  graph::Builder &g = input.getBuilder();
  Type type = input.element();
  if (isKnown(input) && !type.isUnsignedInteger())
    return (type == g.f32   ? scanOnHost<float>
            : type.isF64()  ? scanOnHost<double>
            : type == g.i32 ? scanOnHost<int32_t>
                            : scanOnHost<int64_t>)(combiner, input);
  return g.wrap(g.getRewriter().create<ScanOp>(g.getLocation(), input.getType(), combiner, input));
}

template <typename T>
Tensor combineOnHost(Function combiner, Tensor updates, Tensor positions, const Extents &extents) {
  graph::Builder &g = updates.getBuilder();
  Type type = updates.element();
  T identity = elementsOf<T>(g.scalar(neutralOf(combiner, type)))[0];
  std::vector<T> terms = elementsOf<T>(updates), results(extents.count().bound(), identity);
  int64_t count = shapeOf(updates)[1], cells = extents[1].bound(), width = extents[2].bound();
  std::vector<int32_t> targets = elementsOf<int32_t>(positions);
  for (int64_t i : llvm::seq(std::ssize(terms))) {
    if (int64_t update = i / width, cell = targets[update]; cell >= 0 && cell < cells) {
      T &result = results[(update / count * cells + cell) * width + i % width];
      result = apply(combiner, result, terms[i]);
    }
  }
  return g.constant(extents, type, ArrayRef(results));
}

Sorted sortOnHost(Tensor input, const Extents &extents) {
  graph::Builder &g = input.getBuilder();
  std::vector<int64_t> elements = elementsOf<int64_t>(g.cast(input, g.i64)), keys;
  std::vector<int32_t> positions, row(shapeOf(input)[1]);
  for (size_t first = 0; first < elements.size(); first += row.size()) {
    std::iota(row.begin(), row.end(), 0);
    std::ranges::stable_sort(row, {}, [&](int32_t position) { return elements[first + position]; });
    for (int32_t position : ArrayRef(row).take_front(extents[1].bound())) {
      keys.push_back(elements[first + position]);
      positions.push_back(position);
    }
  }
  return {g.cast(g.constant(extents, g.i64, ArrayRef(keys)), input.element()),
          g.constant(extents, g.i32, ArrayRef(positions))};
}

Tensor searchOnHost(Tensor input, const Extents &extents) {
  std::vector<int32_t> elements = elementsOf<int32_t>(input), counts;
  int64_t length = shapeOf(input)[1];
  for (auto row = elements.begin(); row != elements.end(); row += length)
    for (int64_t value : llvm::seq(extents[1].bound()))
      counts.push_back(static_cast<int32_t>(std::upper_bound(row, row + length, value) - row));
  return input.getBuilder().constant(extents, input.element(), ArrayRef(counts));
}

} // namespace

Tensor scan(Function combiner, Tensor input) {
  graph::Builder &g = input.getBuilder();
  if (sizeOf(input) == 0 || shapeOf(input)[1] == 1)
    return input;
  return g.cast(scanWords(combiner, widened(input)), input.element());
}

Tensor combine(Function combiner, Tensor updates, Tensor positions, const Extent &cells) {
  graph::Builder &g = updates.getBuilder();
  updates = widened(updates);
  Type type = updates.element();
  Extents extents = {updates.extent(0), cells, updates.extent(2)};
  if (isKnown(updates) && isKnown(positions) && !type.isUnsignedInteger() && cells.isFixed() &&
      extents.count().bound() <= kMaxHostElements)
    return (type == g.f32   ? combineOnHost<float>
            : type.isF64()  ? combineOnHost<double>
            : type == g.i32 ? combineOnHost<int32_t>
                            : combineOnHost<int64_t>)(combiner, updates, positions, extents);
  // With keys from 1 on, a search for 0 finds where the first cell's updates start.
  Sorted sorted = sort(positions + 1.0, positions.extent(1));
  return g.wrap(g.getRewriter().create<CombineOp>(g.getLocation(), tensorType(extents, type),
                                                  combiner, updates, sorted.positions,
                                                  sorted.keys));
}

Sorted sort(Tensor keys, const Extent &count) {
  graph::Builder &g = keys.getBuilder();
  Extents extents = {keys.extent(0), count};
  if (extents.count().bound() == 0)
    return {zeros(g, extents, keys.element()), zeros(g, extents, g.i32)};
  if (count.isFixed() && isKnown(keys))
    return sortOnHost(keys, extents);
  auto op = g.getRewriter().create<SortOp>(g.getLocation(), tensorType(extents, keys.element()),
                                           tensorType(extents, g.i32), keys);
  return {g.wrap(op.getKeys()), g.wrap(op.getPositions())};
}

Tensor search(Tensor ascending, const Extent &count) {
  graph::Builder &g = ascending.getBuilder();
  Extents extents = {ascending.extent(0), count};
  graph::checkExtents(extents);
  if (sizeOf(ascending) == 0 || count.bound() == 0)
    return zeros(g, extents, g.i32);
  if (count.isFixed() && extents.count().bound() <= kMaxHostElements && isKnown(ascending))
    return searchOnHost(ascending, extents);
  return g.wrap(
      g.getRewriter().create<SearchOp>(g.getLocation(), tensorType(extents, g.i32), ascending));
}

Tensor suppress(Tensor boxes, Tensor limits, Tensor most) {
  graph::Builder &g = boxes.getBuilder();
  if (sizeOf(limits) == 0)
    return zeros(g, limits.extents(), g.i1);
  return g.wrap(g.getRewriter().create<SuppressOp>(
      g.getLocation(), tensorType(limits.extents(), g.i1), boxes, limits, most));
}

Tensor recur(Tensor inputs, Tensor weights, Tensor start, const Extent &length, int64_t states,
             int64_t forward, function_ref<graph::Values(ArrayRef<Tensor>)> cell) {
  graph::Builder &g = inputs.getBuilder();
  RewriterBase &rewriter = g.getRewriter();
  Extents extents = joined({states, length}, start.extents().part(1));
  graph::checkExtents(extents);
  auto op = g.getOrigin().create<RecurOp>(rewriter, tensorType(extents, g.f32), inputs, weights,
                                          start, forward);
  OpBuilder::InsertionGuard guard(rewriter);
  Block *body = rewriter.createBlock(&op.getCell());
  SmallVector<Tensor> arguments(2 * op.countGates() + shapeOf(start)[0] + 1);
  for (Tensor &argument : arguments)
    argument = g.wrap(body->addArgument(tensorType({}, g.f32), g.getLocation()));
  rewriter.create<YieldOp>(g.getLocation(), cell(arguments));
  return g.wrap(op);
}

} // namespace pumice::sort_scan
