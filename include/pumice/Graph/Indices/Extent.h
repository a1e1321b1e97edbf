// Extents are tensor sizes that may differ from run to run.
//
// A tensor is laid out for the upper bounds of its extents, which are the shape in its type.
// Kernels visit only the elements within the current extents, and the rest of the memory is
// undefined.

#ifndef PUMICE_GRAPH_INDICES_EXTENT_H
#define PUMICE_GRAPH_INDICES_EXTENT_H

#include "pumice/Support/MLIR.h"

namespace pumice {

/// An integer expression over variables and symbols. Division rounds down and remainders are never
/// negative, as in MLIR's affine maps.
using Index = AffineExpr;
using Coordinates = SmallVector<Index>;

/// A range of integers that includes both ends.
struct Interval {
  int64_t min = 0;
  int64_t max = 0;

  bool within(int64_t extent) const { return min >= 0 && max < extent; }
};

/// A constant, or an expression over symbols. It is kept in a normal form, so two extents that
/// compare equal are equal in every run. Two that compare unequal may still be equal.
class Extent {
public:
  Extent(int64_t number = 0) : number(number) {}
  /// `index` may contain symbols, but no variables of an IndexSpace.
  explicit Extent(Index index);

  bool isFixed() const { return !expression; }
  Interval range() const;
  /// Returns the largest possible value. For a fixed extent, that is its value.
  int64_t bound() const { return range().max; }
  Index toIndex(MLIRContext *context) const;
  /// Returns text such as "batch * 4".
  std::string str() const;

  bool operator==(const Extent &) const = default;

  friend Extent operator+(const Extent &a, const Extent &b) { return a.with(Kind::Add, b); }
  friend Extent operator-(const Extent &a, const Extent &b) { return a + b * -1; }
  friend Extent operator-(const Extent &a) { return a * -1; }
  friend Extent operator*(const Extent &a, const Extent &b) { return a.with(Kind::Mul, b); }
  /// A divisor below 1 counts as 1.
  friend Extent floorDiv(const Extent &a, const Extent &b) { return a.with(Kind::FloorDiv, b); }
  friend Extent operator%(const Extent &a, const Extent &b) { return a.with(Kind::Mod, b); }
  friend Extent ceilDiv(const Extent &a, const Extent &b) { return floorDiv(a + b - 1, b); }
  friend Extent roundUp(const Extent &a, const Extent &b) { return ceilDiv(a, b) * b; }

  /// min and max may add a symbol to the table, so code that runs in parallel must not call them.
  friend Extent min(const Extent &a, const Extent &b) { return a.extreme(b, /*isMax=*/false); }
  friend Extent max(const Extent &a, const Extent &b) { return a.extreme(b, /*isMax=*/true); }
  /// Comparisons return an extent that is 1 if they hold and 0 otherwise.
  friend Extent isLess(const Extent &a, const Extent &b) { return a.isBelow(b); }
  friend Extent isEqual(const Extent &a, const Extent &b) { return a.isSameAs(b); }

  friend Index operator+(Index a, const Extent &b) { return a + b.toIndex(a.getContext()); }
  friend Index operator-(Index a, const Extent &b) { return a - b.toIndex(a.getContext()); }
  friend Index operator*(Index a, const Extent &b) { return a * b.toIndex(a.getContext()); }
  friend Index operator%(Index a, const Extent &b) { return a % b.toIndex(a.getContext()); }
  friend Index floorDiv(Index a, const Extent &b) { return a.floorDiv(b.toIndex(a.getContext())); }

private:
  using Kind = AffineExprKind;

  Extent with(Kind kind, const Extent &other) const;
  Extent extreme(const Extent &other, bool isMax) const;
  Extent isBelow(const Extent &other) const;
  Extent isSameAs(const Extent &other) const;

  int64_t number = 0;
  Index expression;
};

struct Extents : SmallVector<Extent, 4> {
  using SmallVector::SmallVector;
  Extents() = default;
  Extents(const Shape &shape) : SmallVector(shape.begin(), shape.end()) {}
  Extents(ArrayRef<int64_t> shape) : SmallVector(shape.begin(), shape.end()) {}
  Extents(ArrayRef<Extent> extents) : SmallVector(extents.begin(), extents.end()) {}

  /// Returns the extents from axis `first` up to, but not including, axis `end`.
  Extents part(size_t first, size_t end = SIZE_MAX) const;
  /// Returns a copy with another extent along one axis. A negative axis counts from the end.
  Extents with(int64_t axis, const Extent &extent) const;
  /// Returns the number of elements.
  Extent count() const;
  bool areFixed() const;
  Shape bounds() const;
  /// Returns text such as "[batch, 3, 224, 224]".
  std::string str() const;
};

/// Returns the elements of two or three lists, end to end. Each may also be a single element.
template <typename List = Extents, typename Part = ArrayRef<typename List::value_type>>
List joined(std::type_identity_t<Part> first, std::type_identity_t<Part> second,
            std::type_identity_t<Part> third = {}) {
  auto all = llvm::concat<const typename List::value_type>(first, second, third);
  return List(all.begin(), all.end());
}

Extents extentsOf(Type type);
inline Extents extentsOf(Value value) { return extentsOf(value.getType()); }
RankedTensorType tensorType(const Extents &extents, Type element);

} // namespace pumice

#endif // PUMICE_GRAPH_INDICES_EXTENT_H
