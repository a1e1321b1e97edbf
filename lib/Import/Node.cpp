#include "Importer.h"

#include "pumice/Graph/Constants/Constants.h"

#include "llvm/Support/SaveAndRestore.h"

namespace pumice::onnx {

/// Indexed by TensorProto.DataType: the name in messages, and in MLIR if Pumice has the type.
constexpr std::pair<const char *, const char *> kDataTypes[] = {
    {"undefined", {}},   {"float32", "f32"}, {"uint8", "ui8"},   {"int8", "i8"},
    {"uint16", "ui16"},  {"int16", "i16"},   {"int32", "i32"},   {"int64", "i64"},
    {"string", {}},      {"bool", "i1"},     {"float16", "f16"}, {"float64", "f64"},
    {"uint32", "ui32"},  {"uint64", "ui64"}, {"complex64", {}},  {"complex128", {}},
    {"bfloat16", "bf16"}};

Type elementType(MLIRContext *context, int64_t dataType) {
  bool isKnown = dataType >= 0 && dataType < std::ssize(kDataTypes) && kDataTypes[dataType].second;
  return isKnown ? parseType(kDataTypes[dataType].second, context) : Type();
}

std::string dataTypeName(int64_t dataType) {
  if (dataType == kUint4 || dataType == kInt4)
    return dataType == kInt4 ? "int4" : "uint4";
  if (dataType >= 0 && dataType < std::ssize(kDataTypes))
    return kDataTypes[dataType].first;
  return "ONNX data type " + std::to_string(dataType);
}

bool Node::needsOutput(size_t position) const {
  return position < outputCount() && !op->getResult(position).use_empty();
}

bool Node::isReadBy(StringRef kind) const {
  return llvm::any_of(op->getUsers(), [&](Operation *user) {
    auto node = dyn_cast<graph::OnnxOp>(user);
    return node && node.getKind() == kind;
  });
}

bool Node::hasInput(size_t position) const {
  return position < inputCount() && !isa<NoneType>(op->getOperand(position).getType());
}

Value Node::operand(size_t position) const {
  if (position >= inputCount())
    refuse("input " + Twine(position) + " is missing");
  return op->getOperand(position);
}

Tensor Node::operator[](size_t position) const {
  if (!hasInput(position))
    refuse("input " + Twine(position) + " is missing");
  return g.wrap(op->getOperand(position));
}

Values Node::inputs() const {
  Values all = {(*this)[0]};
  while (all.size() < inputCount())
    all.push_back((*this)[all.size()]);
  return all;
}

Tensor Node::optionalInput(size_t position) const {
  return hasInput(position) ? (*this)[position] : Tensor();
}

Tensor Node::input(size_t position, int64_t rank) const {
  Tensor tensor = (*this)[position];
  if (rankOf(tensor) < rank)
    refuse("input " + Twine(position) + " has the shape " + shown(tensor.extents()) +
           ", but needs at least " + Twine(rank) + " axes");
  return tensor;
}

Tensor Node::inputOfRank(size_t position, int64_t rank) const {
  return ranked((*this)[position], rank, "input " + Twine(position));
}

Tensor Node::inputOfExtents(size_t position, const Extents &extents) const {
  return shaped(inputOfRank(position, std::ssize(extents)), extents, "input " + Twine(position));
}

Tensor Node::scalarInput(size_t position) const {
  if ((*this)[position].extents().count() != 1)
    refuse("input " + Twine(position) + " must have one element");
  return g.reshape((*this)[position], {});
}

bool Node::isConstant(size_t position) const { return graph::isConstant((*this)[position]); }

Tensor Node::constantInput(size_t position) const {
  if (!isConstant(position))
    unsupported("with input " + Twine(position) + " known only at run time");
  return (*this)[position];
}

Shape Node::integerInput(size_t position) const {
  Tensor constant = constantInput(position);
  if (constant.isFloat())
    refuse("input " + Twine(position) + " must hold integers");
  return graph::evaluateIntegers(constant);
}

SmallVector<double> Node::realInput(size_t position) const {
  if (!(*this)[position].isFloat())
    return llvm::to_vector_of<double>(integerInput(position));
  return llvm::map_to_vector(graph::evaluateConstant(constantInput(position)).getValues<APFloat>(),
                             [](const APFloat &value) { return value.convertToDouble(); });
}

Extents Node::sizesInput(size_t position) const {
  if (std::optional<Extents> sizes = graph::sizesOf((*this)[position]))
    return *sizes;
  if (isConstant(position))
    return Extents(integerInput(position));
  DataSizes data(*this);
  return data.readSizes(data.integersOf(position));
}

Extent Node::sizeInput(size_t position) const {
  if (!scalarInput(position).isFloat())
    return sizesInput(position)[0];
  if (!isConstant(position))
    return DataSizes(*this).readSizes(g.cast(scalarInput(position), g.i64))[0];
  double size = realInput(position)[0];
  if (std::isnan(size) || std::abs(size) > graph::kMaxElements)
    refuse("input " + Twine(position) + " is no size");
  return static_cast<int64_t>(size);
}

const CompileOptions &Node::options() const { return importer.options; }

std::optional<int64_t> Node::ownMaxSize() const {
  for (StringRef name : graph::nodeNames(op->getLoc()))
    if (auto given = options().maxSizes.find(name.str()); given != options().maxSizes.end())
      return given->second;
  return std::nullopt;
}

std::optional<int64_t> Node::maxSize() const {
  std::optional<int64_t> own = ownMaxSize();
  return own ? own : options().maxSize;
}

int64_t Node::requireMaxSize(const Twine &what) const {
  if (!maxSize())
    unsupported("with " + what + kHasNoBound);
  return *maxSize();
}

std::string Node::describeExcess(const Twine &what, const Extent &size, int64_t bound) const {
  return (what + " would be " + shown(size) + ", but max_sizes= allows only " + Twine(bound) +
          "\n  compile the model with a larger bound")
      .str();
}

Attribute Node::readAttribute(StringRef name, function_ref<bool(Attribute)> hasType) const {
  attributesRead.insert(name);
  DictionaryAttr settings = graph::OnnxOp(op).getSettingsAttr();
  Attribute value = settings ? settings.get(name) : Attribute();
  if (!value || hasType(value))
    return value;
  // An empty list arrives without its element type, so treat it as absent.
  if (auto list = dyn_cast<DenseArrayAttr>(value); list && list.empty())
    return {};
  refuse("the attribute '" + name + "' has the wrong type");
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

size_t Node::positionOfChoice(StringRef name, ArrayRef<StringRef> spellings) const {
  StringRef chosen = string(name, spellings.front());
  const StringRef *found = llvm::find(spellings, chosen);
  if (found == spellings.end())
    refuse("'" + name + "' must be '" + llvm::join(spellings.drop_back(), "', '") + "' or '" +
           spellings.back() + "', not '" + chosen + "'");
  return found - spellings.begin();
}

SmallVector<StringRef> Node::strings(StringRef name) const {
  auto values = attribute<ArrayAttr>(name);
  return values ? llvm::to_vector(values.getAsValueRange<StringAttr>()) : SmallVector<StringRef>();
}

SmallVector<double> Node::reals(StringRef name) const {
  auto values = attribute<DenseF32ArrayAttr>(name);
  return values ? llvm::to_vector_of<double>(values.asArrayRef()) : SmallVector<double>();
}

Type Node::type(StringRef name, Type fallback) const {
  int64_t dataType = fallback ? integer(name, 0) : integer(name);
  Type named = dataType == 0 ? fallback : elementType(g.getContext(), dataType);
  if (!named)
    unsupported("to " + dataTypeName(dataType));
  return named;
}

std::optional<Shape> Node::integers(StringRef name) const {
  if (auto values = attribute<DenseI64ArrayAttr>(name))
    return Shape(values.asArrayRef());
  return std::nullopt;
}

std::optional<Shape> Node::integers(StringRef name, size_t position) const {
  return hasInput(position) ? integerInput(position) : integers(name);
}

std::optional<Extents> Node::sizes(StringRef name, size_t position) const {
  if (hasInput(position))
    return sizesInput(position);
  return integers(name);
}

const Extents &Node::iterations() const { return importer.iterations; }

uint32_t Node::newStream() const { return importer.streams++; }

Values Node::inlineGraph(StringRef name, ArrayRef<Value> inputs, const Extent &iteration) const {
  auto region = static_cast<uint64_t>(integer(name));
  if (region >= op->getNumRegions())
    refuse("the attribute '" + name + "' must be a graph");
  llvm::SaveAndRestore outer(importer.iterations);
  importer.iterations.push_back(iteration);
  return importer.inlineGraph(op->getRegion(region).front(), inputs);
}

} // namespace pumice::onnx
