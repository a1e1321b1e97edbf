// A rule takes a Node and builds its outputs from graph ops.
//
// Each file in Rules ends in the table of its operators, under their ONNX names, and exports
// nothing. What several rules share is in Formulas.

#ifndef PUMICE_LIB_IMPORT_NODE_H
#define PUMICE_LIB_IMPORT_NODE_H

#include "Checks.h"

namespace pumice::onnx {

/// The kind of the graph.onnx op that stands for an optional input that is left out.
constexpr StringLiteral kAbsent = "Absent";

/// A TensorProto.DataType. Doubles.h says what becomes of such tensors.
constexpr int64_t kFloat64 = 11;

/// Initializers of these types are imported as bytes, for the operators that dequantize them. Such
/// a node has the setting below if its first input is one.
constexpr int64_t kUint4 = 21, kInt4 = 22;
constexpr StringLiteral kHasNibbles = "pumice.nibbles";

/// The element type for a TensorProto.DataType, or null if Pumice has none.
Type elementType(MLIRContext *context, int64_t dataType);
std::string dataTypeName(int64_t dataType);

class Importer;

/// An ONNX node whose inputs have been imported. Its accessors refuse what is missing or malformed.
class Node {
public:
  Node(graph::OnnxOp op, graph::Builder &g, int64_t opset, Importer &importer)
      : g(g), opset(opset), op(op), importer(importer) {}

  /// A copy would not note what is read through it.
  Node(const Node &) = delete;
  Node &operator=(const Node &) = delete;

  graph::Builder &g;
  const int64_t opset;

  // Outputs

  size_t outputCount() const { return op->getNumResults(); }
  /// Whether anything reads this output.
  bool needsOutput(size_t position) const;
  /// Whether a node of this kind reads an output.
  bool isReadBy(StringRef kind) const;

  // Inputs

  size_t inputCount() const { return op->getNumOperands(); }
  bool hasInput(size_t position) const;
  /// The input as it is, which may be a sequence or left out.
  Value operand(size_t position) const;
  Tensor operator[](size_t position) const;
  Values inputs() const;
  /// Null if it is left out.
  Tensor optionalInput(size_t position) const;
  /// The input, which must have at least `rank` axes.
  Tensor input(size_t position, int64_t rank) const;
  /// The input, which must have exactly `rank` axes.
  Tensor inputOfRank(size_t position, int64_t rank) const;
  /// The input, which must have these extents in every run.
  Tensor inputOfExtents(size_t position, const Extents &extents) const;
  /// An input of one element, as a scalar.
  Tensor scalarInput(size_t position) const;

  // The elements of inputs that the host has to know

  bool isConstant(size_t position) const;
  Shape integerInput(size_t position) const;
  SmallVector<double> realInput(size_t position) const;
  /// These may also follow from the shapes of tensors.
  Extents sizesInput(size_t position) const;
  Extent sizeInput(size_t position) const;

  // Attributes. The importer refuses a node that has one which its rule did not ask for.

  template <typename T>
  T attribute(StringRef name) const {
    return cast_if_present<T>(readAttribute(name, [](Attribute value) { return isa<T>(value); }));
  }
  int64_t integer(StringRef name, std::optional<int64_t> fallback = {}) const;
  bool flag(StringRef name, bool fallback = false) const { return integer(name, fallback) != 0; }
  double real(StringRef name, double fallback) const;
  StringRef string(StringRef name, StringRef fallback) const;
  /// What a string stands for. The first choice is the default.
  template <typename T>
  T choice(StringRef name, std::initializer_list<std::pair<StringRef, T>> choices) const {
    auto spellings = llvm::to_vector_of<StringRef>(llvm::make_first_range(choices));
    return choices.begin()[positionOfChoice(name, spellings)].second;
  }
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

  bool hasRead(StringRef attribute) const { return attributesRead.contains(attribute); }

private:
  Attribute readAttribute(StringRef name, function_ref<bool(Attribute)> hasType) const;
  DenseElementsAttr constantInput(size_t position) const;
  size_t positionOfChoice(StringRef name, ArrayRef<StringRef> spellings) const;

  graph::OnnxOp op;
  Importer &importer;
  mutable llvm::StringSet<> attributesRead;
};

/// A node's leading outputs. One that nothing needs may be null.
struct Outputs : SmallVector<Value> {
  using SmallVector::SmallVector;
  Outputs(Tensor only) : SmallVector({only}) {}
};

using Rules = std::map<std::string, std::function<Outputs(const Node &)>, std::less<>>;

/// Each file in Rules enters its operators by defining one of these. No two may have the same one.
struct RuleTable {
  explicit RuleTable(Rules (*rules)()) noexcept;
};

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_NODE_H
