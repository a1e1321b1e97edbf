#ifndef PUMICE_LIB_IMPORT_IMPORTER_H
#define PUMICE_LIB_IMPORT_IMPORTER_H

#include "Node.h"

namespace pumice::onnx {

/// The kind of the graph.onnx op that stands for a sequence of its operands, until all is imported.
constexpr StringLiteral kSequence = "Sequence";

/// Whether a graph.onnx op of that kind defines the value.
bool isOfKind(Value value, StringRef kind);

/// Applies the rules to nodes, and collects what it finds no way to import.
class Importer : RewriterBase::Listener {
public:
  Importer(MLIRContext *context, int64_t opset, bool mayRoundDoubles)
      : rewriter(context, this), opset(opset), mayRoundDoubles(mayRoundDoubles) {}

  LogicalResult run(func::FuncOp model);

  /// Imports a copy of a subgraph at the insertion point, and gives its outputs.
  Values inlineGraph(Block &graph, ArrayRef<Value> inputs);

private:
  /// Thrown from a subgraph for what has been reported already.
  struct Abandoned {};

  void import(graph::OnnxOp op);
  void apply(graph::OnnxOp op);
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override;
  LogicalResult reportLacking(Location location) const;

  IRRewriter rewriter;
  int64_t opset;
  bool mayRoundDoubles;
  /// Whether the rule at hand has cast between f64 and other floats.
  bool hasCastDoubles = false;
  bool isRefused = false;
  std::map<std::string, SmallVector<Location>> lacking;
};

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_IMPORTER_H
