// How inputs and outputs become tensors that stay on the device:
//
//   import-onnx   marks the inputs, and imports the model once more as @step, for one new row
//   keep-state    replaces those inputs and outputs by graph.state, append and carry
//   place-state   gives each state one layout for both functions
//   tie-appends   has the kernels that make new rows write them into the caches
//
// A state with an open dimension is a cache, which grows along it. That dimension is the length of
// the past. It ends one short of the caches' rows, since a run that finds them full never starts.

#ifndef PUMICE_STATE_STATE_H
#define PUMICE_STATE_STATE_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// On a model with caches, two extents: their length before a run, and after it.
constexpr StringLiteral kLength = "graph.length";

/// On @step, an extent that is 1 in the runs in which it stands in for the model, and else 0.
constexpr StringLiteral kGuard = "graph.guard";

/// Null if the module has none.
inline func::FuncOp getStep(ModuleOp module) {
  auto step = module.lookupSymbol<func::FuncOp>("step");
  return step && step->hasAttr(kGuard) ? step : nullptr;
}

/// Marks the inputs of a model that is yet to be imported, and gives the length its range.
LogicalResult markState(func::FuncOp model, const std::map<std::string, std::string> &outputs);

/// If the caches of the imported model grow by an open dimension that can be 1, makes @step of
/// `source`, which is a copy of the model from before its import. Gives null if they do not.
func::FuncOp addStep(func::FuncOp model, OwningOpRef<func::FuncOp> source);

} // namespace pumice::graph

#endif // PUMICE_STATE_STATE_H
