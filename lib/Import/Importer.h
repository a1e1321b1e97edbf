#ifndef PUMICE_LIB_IMPORT_IMPORTER_H
#define PUMICE_LIB_IMPORT_IMPORTER_H

#include "DataSizes.h"
#include "Masks.h"
#include "pumice/Graph/IR/Unbounded.h"
#include "pumice/Graph/Indices/SizeFacts.h"
#include "pumice/Options.h"

namespace pumice::onnx {

/// The kind of the graph.onnx op that represents a sequence of its operands during import.
constexpr StringLiteral kSequence = "Sequence";

/// Returns whether a graph.onnx op of this kind defines `value`.
bool isOfKind(Value value, StringRef kind);

/// Applies the rules to nodes, and collects the unsupported ones to report them together.
class Importer : RewriterBase::Listener {
public:
  Importer(MLIRContext *context, int64_t opset, const CompileOptions &options,
           graph::SizeFacts &facts)
      : options(options), rewriter(context, this), facts(facts), opset(opset) {}

  const CompileOptions &options;
  /// What rules keep for later nodes. What they add within a subgraph is forgotten at its end.
  struct Memory {
    SizeMemory sizes;
    MaskMemory masks;
    /// The tensors behind the results of Fourier transforms.
    DenseSet<Value> spectra;
    /// The bytes behind each dequantized tensor, with its scale and its zero point.
    DenseMap<std::tuple<Value, Attribute, Attribute>, Value> bytes;
  } memory;
  /// Whether the current rule has cast between f64 and another float type.
  bool hasCastDoubles = false;

  LogicalResult run(func::FuncOp model);

  /// Imports a copy of a subgraph at the insertion point, and returns its outputs.
  Values inlineGraph(Block &graph, ArrayRef<Value> inputs);

  /// Node.h describes these two.
  Extents iterations;
  uint32_t streams = 0;

private:
  /// Thrown out of a subgraph after an error that has already been recorded.
  struct Abandoned {};

  void import(graph::OnnxOp op);
  void apply(graph::OnnxOp op);
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override;
  LogicalResult reportUnsupported(Location location) const;

  IRRewriter rewriter;
  graph::SizeFacts &facts;
  int64_t opset;
  std::map<std::string, SmallVector<Location>> unsupportedNodes;
};

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_IMPORTER_H
