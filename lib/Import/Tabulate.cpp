// Replaces a scalar function of dynamic sizes by a lookup in a constant table. For n from 1 to 512:
//
//   sqrt(cast f64 (index [n]))  ->  view [n - 1] of sqrt(cast f64 [1, 2, ..., 512])
//
// The expression is rebuilt with each size replaced by a vector of all its values, and then folds
// to a constant.

#include "Tabulate.h"

#include "pumice/Graph/Constants/Constants.h"

namespace pumice::onnx {
namespace {

/// Limits the table's size, because it is stored in the module.
constexpr int64_t kMaxEntries = 1 << 20;
/// Limits the traversal, which visits an op once for each of its uses.
constexpr int kMaxVisits = 256;
/// The largest divisor that findFormula() tries, which covers strides and decimal fractions.
constexpr int64_t kMaxDivisor = 1024;

class Table {
public:
  explicit Table(graph::Builder &g) : g(g), space(g.getContext()) {}

  /// Returns the element of `value` at `point`, for all values of the sizes. Returns null if it
  /// cannot be tabulated.
  Tensor entriesOf(Value value, ArrayRef<Index> point) {
    if (--visitsLeft < 0 || !extentsOf(value).areFixed())
      return {};
    if (graph::isConstant(value))
      return g.view(value, {}, point);
    if (std::optional<Extents> known = graph::sizesOf(value))
      return g.cast(valuesOf((*known)[*constantOf(space.linearize(point, extentsOf(value)))]),
                    elementTypeOf(value));
    Operation *op = value.getDefiningOp();
    if (!graph::isView(op) && !isa_and_present<graph::MapOp, graph::ConcatOp>(op))
      return {};
    graph::Definition definition = cast<graph::Computation>(op).define();
    Values arguments;
    for (const graph::Access &access : definition.accesses) {
      arguments.push_back(read(access, point));
      if (!arguments.back())
        return {};
    }
    return g.map(definition.body, arguments, elementTypeOf(value));
  }

  Tensor lookUp(Tensor entries, const Extents &extents) {
    Coordinates at;
    for (const Extent &size : llvm::reverse(sizes))
      at.push_back((size - size.range().min).toIndex(g.getContext()));
    return g.view(entries, extents, at);
  }

  bool isTooLarge() const { return count > kMaxEntries; }
  const Extents &getSizes() const { return sizes; }

private:
  /// Returns all values of `size`. Each new size gets a new leading axis of the table. Once the
  /// table is too large, it returns only a placeholder.
  Tensor valuesOf(const Extent &size) {
    auto [least, most] = size.range();
    if (!size.isFixed() && !isTooLarge() && !llvm::is_contained(sizes, size)) {
      count *= std::min(most - least, kMaxEntries) + 1;
      sizes.push_back(size);
    }
    if (size.isFixed() || isTooLarge())
      return g.integer(least);
    Extents extents(llvm::find(sizes, size) - sizes.begin() + 1, 1);
    extents[0] = most - least + 1;
    return g.index(extents, g.axes(1)[0] + least, g.i64);
  }

  Tensor read(const graph::Access &access, ArrayRef<Index> point) {
    Coordinates at = space.simplify(compose(access.coordinates, point));
    if (!llvm::all_of(at, [](Index index) { return constantOf(index).has_value(); }))
      return {};
    if (llvm::all_of(boundsOf(at, extentsOf(access.source)),
                     [&](const Bound &bound) { return space.alwaysHolds(bound); }))
      return entriesOf(access.source, at);
    return access.fill ? g.scalar(access.fill) : Tensor();
  }

  graph::Builder &g;
  IndexSpace space;
  Extents sizes;
  int64_t count = 1;
  int visitsLeft = kMaxVisits;
};

} // namespace

Tensor tabulate(Tensor x) {
  if (x.extents().count() != 1)
    return {};
  graph::Builder &g = x.getBuilder();
  Table table(g);
  Tensor entries =
      table.entriesOf(x, Coordinates(x.rank(), getAffineConstantExpr(0, g.getContext())));
  return entries && !table.isTooLarge() ? table.lookUp(entries, x.extents()) : Tensor();
}

std::optional<IntegerTable> tabulateInteger(Tensor x) {
  graph::Builder &g = x.getBuilder();
  Table table(g);
  Tensor entries = table.entriesOf(x, {});
  if (!entries || table.isTooLarge())
    return std::nullopt;
  entries = g.cast(entries, g.i64);
  if (!graph::followsFromConstants(entries))
    return std::nullopt;
  return IntegerTable{table.getSizes(), graph::evaluateIntegers(entries)};
}

// For each divisor c, the ends of the table leave few choices for a. Each entry v then confines b,
// because c * v <= a * size + b < c * (v + 1).
std::optional<Extent> findFormula(const IntegerTable &table) {
  const Shape &values = table.values;
  if (llvm::all_equal(values))
    return values.front();
  if (table.sizes.size() != 1)
    return std::nullopt;
  Extent offset = table.sizes[0] - table.sizes[0].range().min;
  int64_t last = std::ssize(values) - 1, rise = values.back() - values.front();
  for (int64_t c = 1; c <= kMaxDivisor; ++c) {
    for (int64_t a = ceilDiv((rise - 1) * c, last); a * last <= (rise + 1) * c; ++a) {
      Interval b{INT64_MIN, INT64_MAX};
      for (int64_t i = 0; i <= last && b.min <= b.max; ++i)
        b = {std::max(b.min, c * values[i] - a * i),
             std::min(b.max, c * values[i] - a * i + c - 1)};
      // Kernels evaluate the dividend in 32 bits.
      if (b.min <= b.max && std::abs(a * last) + std::abs(b.min) < graph::kMaxElements / 2)
        return floorDiv(offset * a + b.min, c);
    }
  }
  return std::nullopt;
}

} // namespace pumice::onnx
