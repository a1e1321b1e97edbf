// What the rules that import ONNX nodes have to work with.

#ifndef PUMICE_LIB_IMPORT_NODE_H
#define PUMICE_LIB_IMPORT_NODE_H

#include "pumice/Graph/Builder.h"

namespace pumice::onnx {

using graph::Function;
using graph::Refusal;
using graph::Tensor;
using graph::Values;

/// These give bounds. A rule must go by a tensor's extents, or insist that they are `fixed`.
void shapeOf(Value) = delete;
void sizeOf(Value) = delete;

/// The kind of the graph.onnx op that stands for an optional input that is left out.
constexpr StringLiteral kAbsent = "Absent";

/// Within a model, tensors of this TensorProto.DataType are imported as float32.
constexpr int64_t kFloat64 = 11;

/// The element type for a TensorProto.DataType, or null if Pumice has none.
Type elementType(MLIRContext *context, int64_t dataType);
std::string dataTypeName(int64_t dataType);

[[noreturn]] void refuse(const Twine &why);
[[noreturn]] void unsupported(const Twine &what);

/// The value of an extent that must not vary. `what` names it, as in "a number of channels".
int64_t fixed(const Extent &extent, const Twine &what);
Shape fixed(const Extents &extents, const Twine &what);

class Importer;

/// An ONNX node whose inputs have been imported. Its accessors refuse what is missing or malformed.
class Node {
public:
  Node(graph::OnnxOp op, graph::Builder &g, int64_t opset, Importer &importer)
      : g(g), opset(opset), op(op), importer(importer) {}

  graph::Builder &g;
  const int64_t opset;

  size_t inputCount() const { return op->getNumOperands(); }
  size_t outputCount() const { return op->getNumResults(); }
  bool hasInput(size_t position) const;
  /// Whether anything reads this output.
  bool needsOutput(size_t position) const;
  /// The input as it is, which may be a sequence or left out.
  Value operand(size_t position) const { return op->getOperand(position); }
  Tensor operator[](size_t position) const;
  /// The input, which must have at least `rank` axes.
  Tensor input(size_t position, int64_t rank) const;
  Values inputs() const;

  bool isConstant(size_t position) const;
  /// The elements of an input that has to be known at compile time.
  DenseElementsAttr constantInput(size_t position) const;
  Shape integerInput(size_t position) const;
  SmallVector<double> realInput(size_t position) const;
  /// The elements of an input that may also follow from the shapes of tensors.
  Extents sizesInput(size_t position) const;

  template <typename T>
  T attribute(StringRef name) const {
    DictionaryAttr settings = graph::OnnxOp(op).getSettingsAttr();
    return settings ? settings.getAs<T>(name) : T();
  }
  int64_t integer(StringRef name, std::optional<int64_t> fallback = {}) const;
  double real(StringRef name, double fallback) const;
  StringRef string(StringRef name, StringRef fallback) const;
  SmallVector<StringRef> strings(StringRef name) const;
  SmallVector<double> reals(StringRef name) const;
  /// The element type that an attribute names.
  Type type(StringRef name, Type fallback = {}) const;
  std::optional<Shape> integers(StringRef name) const;
  /// A list that later operator sets moved from an attribute to an input.
  std::optional<Shape> integers(StringRef name, size_t position) const;
  std::optional<Extents> sizes(StringRef name, size_t position) const;

  /// Imports the graph in an attribute, at the builder's place, and gives its outputs.
  Values inlineGraph(StringRef name, ArrayRef<Value> inputs) const;

private:
  graph::OnnxOp op;
  Importer &importer;
};

/// Counts a negative axis from the end.
int64_t normalizeAxis(int64_t axis, int64_t rank);
Shape normalizeAxes(ArrayRef<int64_t> axes, int64_t rank);
/// The axes from `first` on.
Shape axesFrom(int64_t first, int64_t rank);
Extents withoutAxes(const Extents &extents, ArrayRef<int64_t> axes);
/// Lays a vector along one axis of `rank`, so that it broadcasts along the others.
Tensor alongAxis(Tensor vector, int64_t axis, int64_t rank);

/// A node's leading outputs. One that nothing needs may be null.
struct Outputs : SmallVector<Value> {
  using SmallVector::SmallVector;
  Outputs(Tensor only) : SmallVector({only}) {}
};

using Rules = std::map<std::string, std::function<Outputs(const Node &)>, std::less<>>;

/// A file of rules enters them by defining one of these. A later name may not repeat an earlier
/// one.
struct RuleTable {
  explicit RuleTable(Rules (*rules)()) noexcept;
};

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_NODE_H
