// What the rules that import ONNX nodes have to work with.

#ifndef PUMICE_LIB_IMPORT_NODE_H
#define PUMICE_LIB_IMPORT_NODE_H

#include "pumice/Graph/Builder.h"

namespace pumice::onnx {

using graph::Function;
using graph::Refusal;
using graph::Tensor;

/// The kind of the graph.onnx op that stands for an optional input that is left out.
constexpr StringLiteral kAbsent = "Absent";

/// Exporters write scales as constants of this TensorProto.DataType, and cast them before use. They
/// are imported as float32.
constexpr int64_t kFloat64 = 11;

/// The element type for a TensorProto.DataType, or null if Pumice has none.
Type elementType(MLIRContext *context, int64_t dataType);
std::string dataTypeName(int64_t dataType);

[[noreturn]] void refuse(const Twine &why);
[[noreturn]] void unsupported(const Twine &what);

/// An ONNX node whose inputs have been imported. Its accessors refuse what is missing or malformed.
class Node {
public:
  Node(graph::OnnxOp op, graph::Builder &g, int64_t opset) : g(g), opset(opset), op(op) {}

  graph::Builder &g;
  const int64_t opset;

  size_t inputCount() const { return op->getNumOperands(); }
  size_t outputCount() const { return op->getNumResults(); }
  bool hasInput(size_t position) const;
  Tensor operator[](size_t position) const;
  /// The input, which must have at least `rank` axes.
  Tensor input(size_t position, int64_t rank) const;
  SmallVector<Value> inputs() const;

  bool isConstant(size_t position) const;
  /// The elements of an input that has to be known at compile time.
  DenseElementsAttr constantInput(size_t position) const;
  Shape integerInput(size_t position) const;

  template <typename T>
  T attribute(StringRef name) const {
    DictionaryAttr settings = graph::OnnxOp(op).getSettingsAttr();
    return settings ? settings.getAs<T>(name) : T();
  }
  int64_t integer(StringRef name, std::optional<int64_t> fallback = {}) const;
  double real(StringRef name, double fallback) const;
  StringRef string(StringRef name, StringRef fallback) const;
  std::optional<Shape> integers(StringRef name) const;
  /// A list that later operator sets moved from an attribute to an input.
  std::optional<Shape> integers(StringRef name, size_t position) const;

private:
  graph::OnnxOp op;
};

/// Counts a negative axis from the end.
int64_t normalizeAxis(int64_t axis, int64_t rank);
Shape normalizeAxes(ArrayRef<int64_t> axes, int64_t rank);
/// The axes from `first` on.
Shape axesFrom(int64_t first, int64_t rank);
Shape withoutAxes(ArrayRef<int64_t> shape, ArrayRef<int64_t> axes);

/// A node's leading outputs.
struct Outputs : SmallVector<Value> {
  using SmallVector::SmallVector;
  Outputs(Tensor only) : SmallVector({only}) {}
};

using Rules = std::map<std::string, std::function<Outputs(const Node &)>, std::less<>>;

Rules elementwiseRules();
Rules shapeRules();
Rules reductionRules();
Rules productRules();

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_NODE_H
