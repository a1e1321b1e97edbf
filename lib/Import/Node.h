// A rule imports one ONNX operator: it takes a Node, and builds its outputs from graph ops.
//
// Each file in Rules ends with a table of its operators, under their ONNX names, and exports
// nothing. Code that several rules share is in Formulas.

#ifndef PUMICE_LIB_IMPORT_NODE_H
#define PUMICE_LIB_IMPORT_NODE_H

#include "Checks.h"

namespace pumice {
struct CompileOptions;
} // namespace pumice

namespace pumice::onnx {

/// The kind of the graph.onnx op that represents an omitted optional input.
constexpr StringLiteral kAbsent = "Absent";

/// The TensorProto.DataType of float64. Doubles.h describes how such tensors are handled.
constexpr int64_t kFloat64 = 11;

/// Initializers of these types are imported as bytes, but only for operators that dequantize them.
/// A node whose first input is one gets the attribute kHasNibbles.
constexpr int64_t kUint4 = 21, kInt4 = 22;
constexpr StringLiteral kHasNibbles = "pumice.nibbles";

/// Returns the element type for a TensorProto.DataType, or null if Pumice has none.
Type elementType(MLIRContext *context, int64_t dataType);
std::string dataTypeName(int64_t dataType);

class Importer;

/// An ONNX node whose inputs have been imported. Its accessors refuse what is missing or malformed.
class Node {
public:
  Node(graph::OnnxOp op, graph::Builder &g, int64_t opset, Importer &importer)
      : g(g), opset(opset), op(op), importer(importer) {}

  /// Copying is disabled, because attributes read through a copy would not be recorded.
  Node(const Node &) = delete;
  Node &operator=(const Node &) = delete;

  graph::Builder &g;
  const int64_t opset;

  // Outputs

  size_t outputCount() const { return op->getNumResults(); }
  /// Returns whether this output has any users.
  bool needsOutput(size_t position) const;
  /// Returns whether a node of this kind uses any output.
  bool isReadBy(StringRef kind) const;

  // Inputs

  size_t inputCount() const { return op->getNumOperands(); }
  bool hasInput(size_t position) const;
  /// Returns the raw input, which may be a sequence or omitted.
  Value operand(size_t position) const;
  Tensor operator[](size_t position) const;
  Values inputs() const;
  /// Returns null if the input is omitted.
  Tensor optionalInput(size_t position) const;
  /// Returns an input that must have at least `rank` axes.
  Tensor input(size_t position, int64_t rank) const;
  /// Returns an input that must have exactly `rank` axes.
  Tensor inputOfRank(size_t position, int64_t rank) const;
  /// Returns an input that must have these extents in every run.
  Tensor inputOfExtents(size_t position, const Extents &extents) const;
  /// Returns an input that must have one element, reshaped to a scalar.
  Tensor scalarInput(size_t position) const;

  // The values of inputs that must be known at compile time

  bool isConstant(size_t position) const;
  Shape integerInput(size_t position) const;
  SmallVector<double> realInput(size_t position) const;
  /// These also accept values that are computed from the shapes of tensors.
  Extents sizesInput(size_t position) const;
  Extent sizeInput(size_t position) const;

  // Sizes that depend on data

  /// Returns the bound that the user gave for this node, or else for all nodes.
  std::optional<int64_t> maxSize() const;
  /// Returns the bound that the user gave for this very node.
  std::optional<int64_t> ownMaxSize() const;
  /// Returns maxSize(). Without one, it reports the node as unsupported, and asks for max_sizes=.
  /// `what` names the size, as in "a number of iterations".
  int64_t requireMaxSize(const Twine &what) const;
  /// Returns the message for a run in which `size` passes the user's bound.
  std::string describeExcess(const Twine &what, const Extent &size, int64_t bound) const;
  const CompileOptions &options() const;
  Importer &getImporter() const { return importer; }

  // Attributes. The importer refuses a node that has an attribute which its rule did not read.

  template <typename T>
  T attribute(StringRef name) const {
    return cast_if_present<T>(readAttribute(name, [](Attribute value) { return isa<T>(value); }));
  }
  int64_t integer(StringRef name, std::optional<int64_t> fallback = {}) const;
  bool flag(StringRef name, bool fallback = false) const { return integer(name, fallback) != 0; }
  double real(StringRef name, double fallback) const;
  StringRef string(StringRef name, StringRef fallback) const;
  /// Returns the value that `choices` pairs with a string attribute. The first choice is the
  /// default.
  template <typename T>
  T choice(StringRef name, std::initializer_list<std::pair<StringRef, T>> choices) const {
    auto spellings = llvm::to_vector_of<StringRef>(llvm::make_first_range(choices));
    return choices.begin()[positionOfChoice(name, spellings)].second;
  }
  SmallVector<StringRef> strings(StringRef name) const;
  SmallVector<double> reals(StringRef name) const;
  /// Returns the element type that an attribute names.
  Type type(StringRef name, Type fallback = {}) const;
  std::optional<Shape> integers(StringRef name) const;
  /// Returns a list that is an attribute in older operator sets, and an input in newer ones.
  std::optional<Shape> integers(StringRef name, size_t position) const;
  std::optional<Extents> sizes(StringRef name, size_t position) const;

  /// Imports the subgraph in an attribute at the builder's insertion point, and returns its
  /// outputs. Each `iteration` of a body draws other random numbers.
  Values inlineGraph(StringRef name, ArrayRef<Value> inputs, const Extent &iteration = 0) const;
  /// Returns the present iteration of each subgraph around the node, outermost first.
  const Extents &iterations() const;
  /// Returns a number that differs in each call, for a stream of random numbers.
  uint32_t newStream() const;

  bool hasRead(StringRef attribute) const { return attributesRead.contains(attribute); }

private:
  Attribute readAttribute(StringRef name, function_ref<bool(Attribute)> hasType) const;
  Tensor constantInput(size_t position) const;
  size_t positionOfChoice(StringRef name, ArrayRef<StringRef> spellings) const;

  graph::OnnxOp op;
  Importer &importer;
  mutable llvm::StringSet<> attributesRead;
};

/// A rule's results. Unused outputs may be null, or left off the end.
struct Outputs : SmallVector<Value> {
  using SmallVector::SmallVector;
  Outputs(Tensor only) : SmallVector({only}) {}
};

using Rules = std::map<std::string, std::function<Outputs(const Node &)>, std::less<>>;

/// Each file in Rules registers its operators by defining one of these. An operator may be
/// registered only once.
struct RuleTable {
  explicit RuleTable(Rules (*rules)()) noexcept;
};

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_NODE_H
