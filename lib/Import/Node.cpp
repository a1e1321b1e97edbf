#include "Node.h"

#include "pumice/Graph/Constants.h"

namespace pumice::onnx {

Type elementType(MLIRContext *context, int64_t dataType) {
  mlir::Builder b(context);
  return llvm::StringSwitch<Type>(dataTypeName(dataType))
      .Case("float32", b.getF32Type())
      .Case("float16", b.getF16Type())
      .Case("int64", b.getI64Type())
      .Case("int32", b.getI32Type())
      .Case("int16", b.getI16Type())
      .Case("int8", b.getI8Type())
      .Case("uint16", b.getIntegerType(16, /*isSigned=*/false))
      .Case("uint8", b.getIntegerType(8, /*isSigned=*/false))
      .Case("bool", b.getI1Type())
      .Default({});
}

std::string dataTypeName(int64_t dataType) {
  // In the order of TensorProto.DataType.
  static constexpr std::array kNames = {"undefined",  "float32", "uint8",  "int8",   "uint16",
                                        "int16",      "int32",   "int64",  "string", "bool",
                                        "float16",    "float64", "uint32", "uint64", "complex64",
                                        "complex128", "bfloat16"};
  if (dataType >= 0 && dataType < std::ssize(kNames))
    return kNames[dataType];
  return "ONNX data type " + std::to_string(dataType);
}

void refuse(const Twine &why) { throw Refusal{why.str()}; }
void unsupported(const Twine &what) { throw Refusal{what.str(), /*unsupported=*/true}; }

bool Node::hasInput(size_t position) const {
  return position < inputCount() && !isa<NoneType>(op->getOperand(position).getType());
}

Tensor Node::operator[](size_t position) const {
  if (!hasInput(position))
    refuse("input " + Twine(position) + " is missing");
  return g.wrap(op->getOperand(position));
}

Tensor Node::input(size_t position, int64_t rank) const {
  Tensor tensor = (*this)[position];
  if (rankOf(tensor) < rank)
    refuse("input " + Twine(position) + " has the shape " + toString(shapeOf(tensor)) +
           ", but needs at least " + Twine(rank) + " axes");
  return tensor;
}

SmallVector<Value> Node::inputs() const {
  SmallVector<Value> all = {(*this)[0]};
  while (all.size() < inputCount())
    all.push_back((*this)[all.size()]);
  return all;
}

bool Node::isConstant(size_t position) const { return graph::isConstant((*this)[position]); }

DenseElementsAttr Node::constantInput(size_t position) const {
  if (!isConstant(position))
    unsupported("with input " + Twine(position) + " known only at run time");
  return graph::evaluateConstant((*this)[position]);
}

Shape Node::integerInput(size_t position) const {
  auto elements = dyn_cast<DenseIntElementsAttr>(constantInput(position));
  if (!elements)
    refuse("input " + Twine(position) + " must hold integers");
  return llvm::map_to_vector(elements, [](const APInt &value) { return value.getSExtValue(); });
}

int64_t Node::integer(StringRef name, std::optional<int64_t> fallback) const {
  if (auto value = attribute<IntegerAttr>(name))
    return value.getInt();
  if (!fallback)
    refuse("the attribute '" + name + "' is missing");
  return *fallback;
}

double Node::real(StringRef name, double fallback) const {
  auto value = attribute<FloatAttr>(name);
  return value ? value.getValueAsDouble() : fallback;
}

StringRef Node::string(StringRef name, StringRef fallback) const {
  auto value = attribute<StringAttr>(name);
  return value ? value.getValue() : fallback;
}

std::optional<Shape> Node::integers(StringRef name) const {
  if (auto values = attribute<DenseI64ArrayAttr>(name))
    return Shape(values.asArrayRef());
  return std::nullopt;
}

std::optional<Shape> Node::integers(StringRef name, size_t position) const {
  return hasInput(position) ? integerInput(position) : integers(name);
}

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    refuse("there is no axis " + Twine(axis) + " among " + Twine(rank));
  return axis < 0 ? axis + rank : axis;
}

Shape normalizeAxes(ArrayRef<int64_t> axes, int64_t rank) {
  Shape normalized;
  for (int64_t axis : axes) {
    if (llvm::is_contained(normalized, normalizeAxis(axis, rank)))
      refuse("the axes " + toString(axes) + " name one axis twice");
    normalized.push_back(normalizeAxis(axis, rank));
  }
  return normalized;
}

Shape axesFrom(int64_t first, int64_t rank) { return llvm::to_vector(llvm::seq(first, rank)); }

Shape withoutAxes(ArrayRef<int64_t> shape, ArrayRef<int64_t> axes) {
  Shape rest;
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (!llvm::is_contained(axes, static_cast<int64_t>(axis)))
      rest.push_back(extent);
  return rest;
}

} // namespace pumice::onnx
