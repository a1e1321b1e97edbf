#include "pumice/Graph/IR/Layout.h"

#include "core/Scope.h"

namespace pumice {
namespace {

/// In the order of schema::Scope.
ArrayRef<StringRef> scopeNames() {
  static const auto names =
      llvm::map_to_vector(schema::EnumValuesScope(),
                          [](schema::Scope scope) -> StringRef { return getScopeName(scope); });
  return names;
}

Attribute annotationOf(Type type) {
  if (auto memref = dyn_cast<MemRefType>(type))
    return memref.getMemorySpace();
  Attribute encoding = cast<RankedTensorType>(type).getEncoding();
  auto varying = dyn_cast_if_present<graph::ExtentsAttr>(encoding);
  return varying ? varying.getLayout() : encoding;
}

} // namespace

Layout Layout::of(Type type) {
  auto shaped = cast<ShapedType>(type);
  Layout layout = dense(shaped.getShape(), shaped.getElementType());
  auto attr = dyn_cast_if_present<graph::LayoutAttr>(annotationOf(type));
  if (!attr)
    return layout;
  layout.scope =
      static_cast<Scope>(llvm::find(scopeNames(), attr.getScope()) - scopeNames().begin());
  layout.block = attr.getBlock();
  if (attr.getStorage())
    layout.storage = attr.getStorage();
  if (layout.isImage() || attr.getOrder() || attr.getPacked())
    layout.packed = attr.getPacked().value_or(shaped.getRank() - 1);
  if (attr.getOrder())
    layout.order = Shape(attr.getOrder().asArrayRef());
  else if (shaped.getRank() > 0 && layout.packed == shaped.getRank() - 1 &&
           layout.shape.back() <= kComponents)
    layout.order.pop_back();
  return layout;
}

bool Layout::isAssigned(Value tensor) { return !!annotationOf(tensor.getType()); }

LogicalResult Layout::verify(Type type, Operation *user) {
  Attribute annotation = annotationOf(type);
  if (!annotation)
    return success();
  auto refuse = [&](const Twine &why) { return user->emitError() << type << " " << why; };
  auto attr = dyn_cast<graph::LayoutAttr>(annotation);
  if (!attr || !llvm::is_contained(scopeNames(), attr.getScope()))
    return refuse("needs a #graph.layout with one of the scopes " + llvm::join(scopeNames(), ", "));

  Layout layout = of(type);
  Type element = getElementTypeOrSelf(type);
  bool isSampled = layout.storage.isF32() || layout.storage.isF16();
  if (layout.storage != element && !(isa<FloatType>(element) && isSampled))
    return refuse("cannot be stored in that type: only f32 and f16 stand in for other floats");
  if (layout.isImage() && !isSampled)
    return refuse("cannot be an image, which holds f32 or f16");
  if (layout.block < 1 || (layout.block > 1 && (layout.isImage() || !attr.getOrder())))
    return refuse("can have blocks only in a buffer with an order");
  if (layout.isDense())
    return success();

  int64_t rank = std::ssize(layout.shape), axis = *layout.packed;
  if (axis < 0 || axis >= rank)
    return refuse("has no such axis to pack");
  Shape axes = layout.order;
  if (!llvm::is_contained(axes, axis) && layout.shape[axis] <= kComponents)
    axes.push_back(axis);
  if (!std::ranges::is_permutation(axes, llvm::to_vector(llvm::seq(rank))))
    return refuse("needs an order that names each axis once");
  return success();
}

Layout Layout::dense(ArrayRef<int64_t> shape, Type storage) {
  Layout layout;
  layout.shape = Shape(shape);
  layout.storage = storage;
  llvm::append_range(layout.order, llvm::seq(std::ssize(shape)));
  return layout;
}

Layout Layout::packedAlong(ArrayRef<int64_t> shape, Type storage, int64_t axis,
                           std::optional<int64_t> outermost) {
  Layout layout = dense(shape, storage);
  if (shape.empty())
    return layout;
  layout.packed = axis;
  auto place = [&](int64_t each) { return each == axis ? 2 : each == outermost ? 0 : 1; };
  std::ranges::stable_sort(layout.order, {}, place);
  return layout;
}

Layout Layout::inScope(Scope newScope) const {
  Layout layout = *this;
  layout.scope = newScope;
  return layout;
}

Layout Layout::inLogicalOrder() const {
  Layout layout = *this;
  llvm::sort(layout.order);
  return layout;
}

Layout Layout::withSwapped(size_t first, size_t second) const {
  Layout layout = *this;
  std::swap(layout.order[first], layout.order[second]);
  return layout;
}

Layout Layout::inBlocks(int64_t texels, int64_t across) const {
  Layout layout = *this;
  layout.block = texels;
  std::ranges::stable_partition(layout.order, [&](int64_t axis) { return axis != across; });
  return layout;
}

graph::LayoutAttr Layout::toAttr() const {
  MLIRContext *context = storage.getContext();
  return graph::LayoutAttr::get(context, getScopeName(scope),
                                packed ? DenseI64ArrayAttr::get(context, order) : nullptr, packed,
                                storage, block);
}

void Layout::applyTo(Value tensor) const {
  Attribute encoding = cast<RankedTensorType>(tensor.getType()).getEncoding();
  if (auto varying = dyn_cast_if_present<graph::ExtentsAttr>(encoding))
    encoding = graph::ExtentsAttr::get(tensor.getContext(), varying.getMap(), toAttr());
  else
    encoding = toAttr();
  tensor.setType(RankedTensorType::get(shape, elementTypeOf(tensor), encoding));
}

Shape Layout::getStoredShape() const {
  Shape stored = llvm::map_to_vector(order, [&](int64_t axis) {
    return axis == packed ? ceilDiv(shape[axis], block * kComponents) : shape[axis];
  });
  if (block > 1)
    stored.push_back(block);
  return stored;
}

int64_t Layout::getTexelCount() const {
  return isDense() ? ceilDiv(product(shape), kComponents) : product(getStoredShape());
}

template <typename T>
std::array<ArrayRef<T>, 3> Layout::dealOut(ArrayRef<T> stored) const {
  size_t width = scope == Scope::Texture ? 1 : scope == Scope::TextureNhwc ? 2 : stored.size() - 1;
  ArrayRef<T> x = stored.take_back(width), rest = stored.drop_back(x.size());
  ArrayRef<T> y = rest.take_back(1);
  return {rest.drop_back(y.size()), y, x};
}

Shape Layout::getImageShape() const {
  Shape stored = getStoredShape();
  return llvm::map_to_vector(dealOut<int64_t>(stored), product);
}

bool Layout::endsAtBorder(int64_t axis) const {
  auto [layers, y, x] = dealOut<int64_t>(order);
  return isImage() && ((!y.empty() && y.front() == axis) || (!x.empty() && x.front() == axis));
}

Coordinates Layout::storedCoordinates(ArrayRef<Index> coordinates) const {
  Coordinates stored = llvm::map_to_vector(order, [&](int64_t axis) {
    return axis == packed ? coordinates[axis].floorDiv(block * kComponents) : coordinates[axis];
  });
  if (block > 1)
    stored.push_back(coordinates[*packed].floorDiv(kComponents) % block);
  return stored;
}

Index Layout::offsetOf(const IndexSpace &space, ArrayRef<Index> coordinates) const {
  Index position = space.linearize(storedCoordinates(coordinates), getStoredShape());
  return isDense() ? position
                   : space.simplify(position * kComponents + coordinates[*packed] % kComponents);
}

Layout::Address Layout::addressOf(const IndexSpace &space, ArrayRef<Index> coordinates) const {
  Coordinates stored = storedCoordinates(coordinates);
  Shape extents = getStoredShape();
  if (isDense()) {
    Index offset = space.linearize(stored, extents);
    return {{space.simplify(offset.floorDiv(kComponents))}, space.simplify(offset % kComponents)};
  }
  Address address{{}, space.simplify(coordinates[*packed] % kComponents)};
  if (!isImage())
    address.texel.push_back(space.linearize(stored, extents));
  else
    for (auto [axes, shape] : llvm::zip(dealOut<Index>(stored), dealOut<int64_t>(extents)))
      address.texel.push_back(space.linearize(axes, shape));
  return address;
}

} // namespace pumice
