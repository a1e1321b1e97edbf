#include "pumice/Import/Translate.h"
#include "pumice/Graph/IR/AttributeNames.h"

#include "Node.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Support/Diagnostics.h"

#include "llvm/ADT/ScopedHashTable.h"

namespace pumice {
namespace {

using onnx::refuse;

/// The ONNX front end gives this attribute to the nodes that convert a camera frame.
constexpr const char *kOneKernel = "pumice.one_kernel";

void checkBytes(const OnnxTensor &tensor, int64_t needed) {
  if (std::ssize(tensor.data) != needed)
    refuse("its " + Twine(tensor.data.size()) + " bytes do not fill its shape");
}

class Translator {
public:
  explicit Translator(MLIRContext *context) : builder(context) {}

  void translate(const OnnxModel &model, ModuleOp module) {
    builder.setInsertionPointToEnd(module.getBody());
    auto main =
        builder.create<func::FuncOp>(module.getLoc(), "main", builder.getFunctionType({}, {}));
    main->setAttr(graph::kOnnxOpset, builder.getI64IntegerAttr(model.opset));
    Block *entry = main.addEntryBlock();
    builder.setInsertionPointToEnd(entry);

    llvm::ScopedHashTableScope scope(values);
    SmallVector<DictionaryAttr> inputNames;
    for (const OnnxInput &input : model.graph.inputs) {
      current = input.name;
      Type element = onnx::elementType(builder.getContext(), input.elementType);
      if (!element) {
        values.insert(input.name, create(input.name, unknownKind(input.elementType)).getResult(0));
        continue;
      }
      NamedAttrList facts(portName(input.name));
      Type stored = element.isF64() ? builder.getI64Type() : element;
      Value value = entry->addArgument(tensorType(extentsOf(input), stored), locate(input.name));
      if (element.isF64()) {
        facts.set(graph::kPortHoldsDoubles, builder.getUnitAttr());
        NamedAttribute to("to", builder.getI64IntegerAttr(onnx::kFloat64));
        value = create(input.name, "BitCast", value, 1, to).getResult(0);
      }
      values.insert(input.name, value);
      inputNames.push_back(facts.getDictionary(builder.getContext()));
    }
    SmallVector<Value> outputs = addBody(model.graph);
    builder.create<func::ReturnOp>(module.getLoc(), outputs);
    for (Value unknown : llvm::make_first_range(widened))
      if (unknown.use_empty())
        unknown.getDefiningOp()->erase();
    main.setFunctionType(builder.getFunctionType(entry->getArgumentTypes(), ValueRange(outputs)));
    main.setAllArgAttrs(inputNames);
    main.setAllResultAttrs(
        llvm::map_to_vector(model.graph.outputs, [&](StringRef name) { return portName(name); }));
  }

  /// The name of the input, initializer or node being translated, for error messages.
  std::string current;

private:
  static Extent extentOf(int64_t size) { return size; }

  Extent extentOf(const OnnxDimension &open) {
    auto [entry, isNew] = dimensions.try_emplace(open.name);
    if (isNew)
      entry->second = graph::addDimension(builder.getContext(), {open.min, open.max}, open.name,
                                          open.multipleOf);
    return entry->second;
  }

  Extents extentsOf(const OnnxInput &input) {
    Extents extents;
    for (const auto &dimension : input.shape)
      extents.push_back(std::visit([&](const auto &size) { return extentOf(size); }, dimension));
    graph::checkExtents(extents);
    return extents;
  }

  /// Adds a graph's initializers and nodes, and returns its outputs.
  SmallVector<Value> addBody(const OnnxGraph &body) {
    for (const auto &[name, tensor] : body.initializers) {
      current = name;
      ElementsAttr elements = elementsOf(tensor);
      Value value;
      // f64 is valid in graph ops only during import, so this stays an ONNX node until then.
      if (elements && tensor.elementType == onnx::kFloat64)
        value = create(name, "Constant", {}, 1, NamedAttribute("value", elements)).getResult(0);
      else if (elements)
        value = builder.create<graph::ConstantOp>(builder.getUnknownLoc(), elements);
      else
        value = create(name, unknownKind(tensor.elementType)).getResult(0);
      values.insert(name, value);
      if (tensor.elementType == onnx::kUint4 || tensor.elementType == onnx::kInt4)
        widened[value] = widen(tensor);
    }
    for (const OnnxNode &node : body.nodes)
      addNode(node);
    return lookUp(body.outputs);
  }

  void addSubgraph(const OnnxGraph &body, Region &region) {
    OpBuilder::InsertionGuard guard(builder);
    Block *block = builder.createBlock(&region);
    llvm::ScopedHashTableScope scope(values);
    for (const OnnxInput &input : body.inputs)
      values.insert(input.name, block->addArgument(builder.getNoneType(), locate(input.name)));
    SmallVector<Value> outputs = addBody(body);
    builder.create<graph::YieldOp>(region.getLoc(), outputs);
  }

  Location locate(StringRef name) { return NameLoc::get(builder.getStringAttr(name)); }

  DictionaryAttr portName(StringRef name) {
    return builder.getDictionaryAttr({{graph::kPortName, builder.getStringAttr(name)}});
  }

  graph::OnnxOp create(StringRef name, const Twine &kind, ValueRange inputs = {},
                       size_t outputs = 1, ArrayRef<NamedAttribute> settings = {},
                       size_t graphs = 0) {
    return builder.create<graph::OnnxOp>(
        locate(name), SmallVector<Type>(outputs, builder.getNoneType()),
        builder.getStringAttr(kind), inputs,
        settings.empty() ? nullptr : builder.getDictionaryAttr(settings), graphs);
  }

  /// Returns null for an element type that Pumice does not support.
  ElementsAttr elementsOf(const OnnxTensor &tensor) {
    graph::checkExtents(ArrayRef(tensor.shape));
    Type element = onnx::elementType(builder.getContext(), tensor.elementType);
    if (!element)
      return {};
    auto type = RankedTensorType::get(tensor.shape, element);
    checkBytes(tensor, product(tensor.shape) * graph::elementBytes(element));
    return graph::constantFromBytes(type, tensor.data);
  }

  /// Returns an int4 or uint4 tensor as a lazy tensor with one byte for each element.
  Value widen(const OnnxTensor &tensor) {
    int64_t count = product(tensor.shape);
    checkBytes(tensor, ceilDiv(count, 2));
    IRRewriter rewriter(builder);
    graph::Builder g(rewriter, {builder.getUnknownLoc()});
    bool isSigned = tensor.elementType == onnx::kInt4;
    Type byte = builder.getIntegerType(8, /*isSigned=*/false);
    graph::Tensor pairs = g.constant(
        graph::constantFromBytes(RankedTensorType::get(ceilDiv(count, 2), byte), tensor.data));
    // Flipping the sign bit adds 8 to a signed value, which a zero point of 8 then undoes.
    if (isSigned)
      pairs = graph::apply(graph::Function::BitXor, {pairs, double{0x88}});
    return g.reshape(g.dequantize(pairs, g.scalar(byte, 1), g.scalar(byte, isSigned ? 8 : 0),
                                  {4, 0, {1}}, {count}, isSigned ? builder.getI8Type() : byte),
                     ArrayRef(tensor.shape));
  }

  /// Returns whether an operator gets 4-bit tensors widened to bytes. Any other operator would
  /// treat them as real 8-bit tensors, so it sees an unsupported type.
  static bool takesNibbles(StringRef kind) {
    return kind.ends_with("DequantizeLinear") || kind == "com.microsoft.GatherBlockQuantized";
  }

  /// A tensor of an unsupported type becomes an op of this kind, so that it is reported together
  /// with the unsupported operators.
  static std::string unknownKind(int dataType) {
    return "tensor of " + onnx::dataTypeName(dataType);
  }

  void addNode(const OnnxNode &node) {
    current = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    std::string kind = node.opType;
    SmallVector<const OnnxGraph *> graphs;
    auto convert = llvm::makeVisitor(
        [&](int64_t value) { return builder.getI64IntegerAttr(value); },
        [&](float value) { return builder.getF32FloatAttr(value); },
        [&](const std::string &value) { return builder.getStringAttr(value); },
        [&](const std::vector<int64_t> &all) { return builder.getDenseI64ArrayAttr(all); },
        [&](const std::vector<float> &all) { return builder.getDenseF32ArrayAttr(all); },
        [&](const std::vector<std::string> &all) {
          return builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(all));
        },
        [&](const std::shared_ptr<OnnxGraph> &graph) {
          graphs.push_back(graph.get());
          return builder.getI64IntegerAttr(std::ssize(graphs) - 1);
        },
        [&](const OnnxTensor &tensor) -> Attribute {
          if (ElementsAttr elements = elementsOf(tensor))
            return elements;
          kind = unknownKind(tensor.elementType);
          return builder.getUnitAttr();
        });
    SmallVector<NamedAttribute> settings;
    for (const auto &[name, value] : node.attributes)
      if (name != kOneKernel)
        settings.emplace_back(name, std::visit<Attribute>(convert, value));
    SmallVector<Value> inputs = lookUp(node.inputs);
    if (takesNibbles(kind) && !inputs.empty() && widened.contains(inputs[0])) {
      settings.emplace_back(onnx::kHasNibbles, builder.getI64IntegerAttr(1));
      for (Value &input : inputs)
        input = widened.lookup_or(input, input);
    }
    auto op = create(current, kind, inputs, node.outputs.size(), settings, graphs.size());
    graph::setInOneKernel(op, node.attributes.contains(kOneKernel));
    for (auto [graph, region] : llvm::zip_equal(graphs, op.getGraphs()))
      addSubgraph(*graph, region);
    for (auto [name, result] : llvm::zip_equal(node.outputs, op.getResults()))
      values.insert(name, result);
  }

  SmallVector<Value> lookUp(ArrayRef<std::string> names) {
    return llvm::map_to_vector(names, [&](StringRef name) -> Value {
      if (name.empty())
        return create("", onnx::kAbsent).getResult(0);
      Value value = values.lookup(name);
      if (!value)
        refuse("nothing defines the tensor '" + name + "'");
      return value;
    });
  }

  OpBuilder builder;
  /// The tensors of the current graph, and of the graphs that enclose it.
  llvm::ScopedHashTable<StringRef, Value> values;
  llvm::StringMap<Extent> dimensions;
  /// Maps the placeholder op of each 4-bit tensor to its widened form.
  DenseMap<Value, Value> widened;
};

} // namespace

OwningOpRef<ModuleOp> translateOnnx(const OnnxModel &model, MLIRContext *context) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(context));
  Translator translator(context);
  try {
    translator.translate(model, *module);
  } catch (const graph::Refusal &refusal) {
    Location location = NameLoc::get(StringAttr::get(context, translator.current));
    (refusal.unsupported ? emitUnsupported(location) : emitError(location)) << refusal.message;
    return nullptr;
  }
  graph::storeSymbols(*module);
  return module;
}

} // namespace pumice
