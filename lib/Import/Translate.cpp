#include "pumice/Import/Translate.h"

#include "Node.h"
#include "pumice/Graph/Constants.h"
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

    for (const auto &[name, input] : model.inputs) {
      current = name;
      if (RankedTensorType type = typeOf(input)) {
        (void)main.insertArgument(main.getNumArguments(), type, portName(name), locate(name));
        values[name] = main.getArguments().back();
      } else {
        values[name] = create(name, unknownKind(input)).getResult(0);
      }
    }
    for (const auto &[name, tensor] : model.initializers) {
      current = name;
      if (ElementsAttr elements = elementsOf(tensor))
        values[name] = builder.create<graph::ConstantOp>(builder.getUnknownLoc(), elements);
      else
        values[name] = create(name, unknownKind(tensor)).getResult(0);
    }
    for (const OnnxNode &node : model.nodes)
      addNode(node);

    SmallVector<Value> outputs = lookUp(model.outputs);
    builder.create<func::ReturnOp>(module.getLoc(), outputs);
    main.setFunctionType(builder.getFunctionType(main.getArgumentTypes(), ValueRange(outputs)));
    main.setAllResultAttrs(
        llvm::map_to_vector(model.outputs, [&](StringRef name) { return portName(name); }));
  }

  /// What is being translated.
  std::string current;

private:
  Location locate(StringRef name) { return NameLoc::get(builder.getStringAttr(name)); }

  DictionaryAttr portName(StringRef name) {
    return builder.getDictionaryAttr({{graph::kPortName, builder.getStringAttr(name)}});
  }

  graph::OnnxOp create(StringRef name, const Twine &kind, ValueRange inputs = {},
                       size_t outputs = 1, ArrayRef<NamedAttribute> settings = {}) {
    return builder.create<graph::OnnxOp>(
        locate(name), SmallVector<Type>(outputs, builder.getNoneType()),
        builder.getStringAttr(kind), inputs,
        settings.empty() ? nullptr : builder.getDictionaryAttr(settings));
  }

  RankedTensorType typeOf(const OnnxTensor &tensor) {
    graph::checkShape(tensor.shape);
    Type element = onnx::elementType(builder.getContext(), tensor.elementType);
    return element ? RankedTensorType::get(tensor.shape, element) : nullptr;
  }

  /// Null for a type that Pumice lacks.
  ElementsAttr elementsOf(const OnnxTensor &tensor) {
    RankedTensorType type = typeOf(tensor);
    if (!type && tensor.elementType != onnx::kFloat64)
      return {};
    int64_t bytes = type ? Layout::of(type).getElementBytes() : int64_t{sizeof(double)};
    if (std::ssize(tensor.data) != product(tensor.shape) * bytes)
      refuse("its " + Twine(tensor.data.size()) + " bytes do not fill its shape");
    if (type)
      return graph::constantFromBytes(type, tensor.data);
    const auto *doubles = reinterpret_cast<const double *>(tensor.data.data());
    std::vector<float> floats(doubles, doubles + product(tensor.shape));
    return DenseElementsAttr::get(RankedTensorType::get(tensor.shape, builder.getF32Type()),
                                  ArrayRef(floats));
  }

  /// A tensor of a type that Pumice lacks becomes an unknown op, and is listed with the others.
  static std::string unknownKind(const OnnxTensor &tensor) {
    return "tensor of " + onnx::dataTypeName(tensor.elementType);
  }

  void addNode(const OnnxNode &node) {
    current = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    std::string kind = node.opType;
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
        [&](const OnnxTensor &tensor) -> Attribute {
          if (ElementsAttr elements = elementsOf(tensor))
            return elements;
          kind = unknownKind(tensor);
          return builder.getUnitAttr();
        });
    SmallVector<NamedAttribute> settings;
    for (const auto &[name, value] : node.attributes)
      settings.emplace_back(name, std::visit(convert, value));
    auto op = create(current, kind, lookUp(node.inputs), node.outputs.size(), settings);
    for (auto [name, result] : llvm::zip_equal(node.outputs, op.getResults()))
      values[name] = result;
  }

  SmallVector<Value> lookUp(ArrayRef<std::string> names) {
    return llvm::map_to_vector(names, [&](StringRef name) -> Value {
      if (name.empty())
        return create("", onnx::kAbsent).getResult(0);
      if (!values.contains(name))
        refuse("nothing defines the tensor '" + name + "'");
      return values.lookup(name);
    });
  }

  OpBuilder builder;
  llvm::StringMap<Value> values;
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
  return module;
}

} // namespace pumice
