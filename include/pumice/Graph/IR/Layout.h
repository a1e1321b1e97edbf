#ifndef PUMICE_GRAPH_IR_LAYOUT_H
#define PUMICE_GRAPH_IR_LAYOUT_H

#include "pumice/Graph/IR/Graph.h"
#include "schema/Target_generated.h"

namespace pumice {

/// Elements are stored, and mostly computed, four at a time, as the components of a vec4. In an
/// image, a vec4 is one texel.
constexpr int64_t kComponents = 4;
/// The widest load, of 16 bytes, holds this many f16.
constexpr int64_t kHalvesPerVector = 8;

/// Maps a tensor's coordinates to memory. It depends only on the upper bounds of the extents.
///
/// A *dense* layout is a row-major buffer. Any other cuts the `packed` axis into texels, whose
/// spare components are zero, and stores the axes in `order`, outermost first. An axis that fits
/// one texel may be left out of the order. A buffer holds the texels in that order; an image deals
/// the ordered axes [..., a, b, c, d] out to its coordinates:
///
///   scope                    width           height   layers
///   global.texture           d               c        the rest
///   global.texture-nhwc      c * d           b        the rest
///   global.texture-weight    all but first   first    1
///
/// In a buffer, a `block` of texels along the packed axis may stay together, innermost. With blocks
/// of 8, a K x N matrix in the order [0, 1] is stored as [K / 32][N][32].
class Layout {
public:
  using Scope = schema::Scope;

  /// Reads a tensor's encoding or a memref's memory space. A type without one is dense.
  static Layout of(Type type);
  static Layout of(Value value) { return of(value.getType()); }
  /// Whether a tensor's type has been given a layout.
  static bool isAssigned(Value tensor);
  static LogicalResult verify(Type type, Operation *user);

  static Layout dense(ArrayRef<int64_t> shape, Type storage);
  /// A buffer with the packed axis innermost, and `outermost`, if given, outermost.
  static Layout packedAlong(ArrayRef<int64_t> shape, Type storage, int64_t axis,
                            std::optional<int64_t> outermost = {});

  Layout inScope(Scope newScope) const;
  /// Returns this layout with the axes in logical order, and the same axis packed.
  Layout inLogicalOrder() const;
  /// Returns this layout with two positions of `order` exchanged.
  Layout withSwapped(size_t first, size_t second) const;
  /// Returns this layout in blocks of so many texels, with the axis `across` just outside a block.
  Layout inBlocks(int64_t texels, int64_t across) const;

  graph::LayoutAttr toAttr() const;
  /// Puts this layout on a tensor's type.
  void applyTo(Value tensor) const;

  bool operator==(const Layout &) const = default;

  Scope getScope() const { return scope; }
  Type getStorage() const { return storage; }
  bool isDense() const { return !packed; }
  bool isImage() const { return scope != Scope::Buffer; }
  /// The axis along which elements are adjacent: -1 for a scalar.
  int64_t getContiguousAxis() const { return packed.value_or(graph::innermostAxis(shape)); }
  ArrayRef<int64_t> getOrder() const { return order; }
  int64_t getBlock() const { return block; }

  /// The extents of the ordered axes, with the packed one counted in blocks. A block of several
  /// texels is one more extent.
  Shape getStoredShape() const;
  int64_t getElementBytes() const { return graph::elementBytes(storage); }
  int64_t getTexelCount() const;
  int64_t getByteSize() const { return getTexelCount() * kComponents * getElementBytes(); }
  /// Returns the image's layers, height and width.
  Shape getImageShape() const;
  /// Whether the axis is outermost in an image's width or height. A coordinate beyond either of its
  /// ends then lies outside the image, and not in another row.
  bool endsAtBorder(int64_t axis) const;

  /// The element's position in the stored order.
  Index offsetOf(const IndexSpace &space, ArrayRef<Index> coordinates) const;

  struct Address {
    /// The texel's position in a buffer, or its layer, y and x in an image.
    Coordinates texel;
    Index component;
  };
  Address addressOf(const IndexSpace &space, ArrayRef<Index> coordinates) const;

private:
  Coordinates storedCoordinates(ArrayRef<Index> coordinates) const;
  /// Splits a list with one entry for each ordered axis into the parts for layer, y and x.
  template <typename T>
  std::array<ArrayRef<T>, 3> dealOut(ArrayRef<T> stored) const;

  Shape shape;
  Type storage;
  Scope scope = Scope::Buffer;
  Shape order;
  std::optional<int64_t> packed;
  int64_t block = 1;
};

} // namespace pumice

#endif // PUMICE_GRAPH_IR_LAYOUT_H
