#include "pumice/Import/Translate.h"

#include "Node.h"
#include "pumice/Graph/Constants.h"
#include "pumice/Graph/Symbols.h"
#include "pumice/Passes.h"

namespace pumice {
namespace {

using onnx::refuse;

class Translator {
public:
  explicit Translator(MLIRContext *context) : builder(context) {}

  void translate(const OnnxModel &model, ModuleOp module) {
    builder.setInsertionPointToEnd(module.getBody());
    auto main =
        builder.create<func::FuncOp>(module.getLoc(), "main", builder.getFunctionType({}, {}));
    main->setAttr(kOnnxOpset, builder.getI64IntegerAttr(model.opset));
    builder.setInsertionPointToEnd(main.addEntryBlock());

    for (const OnnxInput &input : model.graph.inputs) {
      current = input.name;
      Type element = onnx::elementType(builder.getContext(), input.elementType);
      if (element && input.elementType != onnx::kFloat64) {
        (void)main.insertArgument(main.getNumArguments(), tensorType(extentsOf(input), element),
                                  portName(input.name), locate(input.name));
        values[input.name] = main.getArguments().back();
      } else {
        values[input.name] = create(input.name, unknownKind(input.elementType)).getResult(0);
      }
    }
    SmallVector<Value> outputs = addBody(model.graph);
    builder.create<func::ReturnOp>(module.getLoc(), outputs);
    main.setFunctionType(builder.getFunctionType(main.getArgumentTypes(), ValueRange(outputs)));
    main.setAllResultAttrs(
        llvm::map_to_vector(model.graph.outputs, [&](StringRef name) { return portName(name); }));
  }

  /// What is being translated.
  std::string current;

private:
  Extents extentsOf(const OnnxInput &input) {
    auto extentOf = llvm::makeVisitor([](int64_t size) -> Extent { return size; },
                                      [&](const OnnxDimension &open) {
                                        auto [entry, isNew] = dimensions.try_emplace(open.name);
                                        if (isNew)
                                          entry->second =
                                              graph::addVariable(builder.getContext(),
                                                                 {open.min, open.max}, open.name);
                                        return entry->second;
                                      });
    Extents extents;
    for (const auto &dimension : input.shape)
      extents.push_back(std::visit(extentOf, dimension));
    graph::checkExtents(extents);
    return extents;
  }

  /// Adds the initializers and the nodes, and gives the outputs.
  SmallVector<Value> addBody(const OnnxGraph &body) {
    for (const auto &[name, tensor] : body.initializers) {
      current = name;
      if (ElementsAttr elements = elementsOf(tensor))
        values[name] = builder.create<graph::ConstantOp>(builder.getUnknownLoc(), elements);
      else
        values[name] = create(name, unknownKind(tensor.elementType)).getResult(0);
    }
    for (const OnnxNode &node : body.nodes)
      addNode(node);
    return lookUp(body.outputs);
  }

  void addSubgraph(const OnnxGraph &body, Region &region) {
    OpBuilder::InsertionGuard guard(builder);
    Block *block = builder.createBlock(&region);
    scopes.push_back(std::exchange(values, {}));
    for (const OnnxInput &input : body.inputs)
      values[input.name] = block->addArgument(builder.getNoneType(), locate(input.name));
    SmallVector<Value> outputs = addBody(body);
    builder.create<graph::YieldOp>(region.getLoc(), outputs);
    values = scopes.pop_back_val();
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

  /// Null for a type that Pumice lacks.
  ElementsAttr elementsOf(const OnnxTensor &tensor) {
    graph::checkExtents(ArrayRef(tensor.shape));
    Type element = onnx::elementType(builder.getContext(), tensor.elementType);
    if (!element)
      return {};
    auto type = RankedTensorType::get(tensor.shape, element);
    bool isDouble = tensor.elementType == onnx::kFloat64;
    int64_t bytes = isDouble ? int64_t{sizeof(double)} : Layout::of(type).getElementBytes();
    if (std::ssize(tensor.data) != product(tensor.shape) * bytes)
      refuse("its " + Twine(tensor.data.size()) + " bytes do not fill its shape");
    if (!isDouble)
      return graph::constantFromBytes(type, tensor.data);
    const auto *doubles = reinterpret_cast<const double *>(tensor.data.data());
    std::vector<float> floats(doubles, doubles + product(tensor.shape));
    return DenseElementsAttr::get(type, ArrayRef(floats));
  }

  /// A tensor of a type that Pumice lacks becomes an unknown op, and is listed with the others.
  static std::string unknownKind(int dataType) {
    return "tensor of " + onnx::dataTypeName(dataType);
  }

  void addNode(const OnnxNode &node) {
    current = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    std::string kind = node.opType;
    SmallVector<const OnnxGraph *> graphs;
    auto convert = llvm::makeVisitor(
        [&](int64_t value) -> Attribute { return builder.getI64IntegerAttr(value); },
        [&](float value) -> Attribute { return builder.getF32FloatAttr(value); },
        [&](const std::string &value) -> Attribute { return builder.getStringAttr(value); },
        [&](const std::vector<int64_t> &all) -> Attribute {
          return builder.getDenseI64ArrayAttr(all);
        },
        [&](const std::vector<float> &all) -> Attribute {
          return builder.getDenseF32ArrayAttr(all);
        },
        [&](const std::vector<std::string> &all) -> Attribute {
          return builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(all));
        },
        [&](const std::shared_ptr<OnnxGraph> &graph) -> Attribute {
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
      settings.emplace_back(name, std::visit(convert, value));
    auto op =
        create(current, kind, lookUp(node.inputs), node.outputs.size(), settings, graphs.size());
    for (auto [graph, region] : llvm::zip_equal(graphs, op.getGraphs()))
      addSubgraph(*graph, region);
    for (auto [name, result] : llvm::zip_equal(node.outputs, op.getResults()))
      values[name] = result;
  }

  SmallVector<Value> lookUp(ArrayRef<std::string> names) {
    return llvm::map_to_vector(names, [&](StringRef name) -> Value {
      if (name.empty())
        return create("", onnx::kAbsent).getResult(0);
      Value value = values.lookup(name);
      for (const auto &scope : llvm::reverse(scopes))
        value = value ? value : scope.lookup(name);
      if (!value)
        refuse("nothing defines the tensor '" + name + "'");
      return value;
    });
  }

  OpBuilder builder;
  /// The tensors of the graph at hand, and of those around it.
  llvm::StringMap<Value> values;
  SmallVector<llvm::StringMap<Value>> scopes;
  llvm::StringMap<Extent> dimensions;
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
