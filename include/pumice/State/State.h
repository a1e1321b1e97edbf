// How inputs and outputs become tensors that stay on the device:
//
//   import-onnx   marks the inputs, and imports the decode specialization
//   keep-state    replaces those inputs and outputs by graph.state, append and carry
//   place-state   gives each state one layout for the model and its specializations
//
// The kernels that make new rows then store them straight into the caches. See destinationOf().
//
// A state with an open dimension is a cache, which grows along it. That dimension is the length of
// the past. In a model that appends to its caches, its bound is one less than their capacity,
// because a run that finds them full never starts.
//
// A specialization is a copy of the model with one open dimension fixed, and a guard that says when
// it applies. The decode specialization fixes the number of new rows at 1.

#ifndef PUMICE_STATE_STATE_H
#define PUMICE_STATE_STATE_H

#include "pumice/Graph/IR/AttributeNames.h"
#include "pumice/Graph/IR/Graph.h"
#include "pumice/Options.h"

namespace pumice::graph {

/// In the order in which their guards are tried.
SmallVector<func::FuncOp> specializationsOf(ModuleOp module);

/// Marks the inputs of a model that is yet to be imported, and gives the length its range.
LogicalResult markState(func::FuncOp model, const std::map<std::string, std::string> &outputs);

/// If the caches of the imported model grow by an open dimension that can be 1, turns `source` into
/// the decode specialization, which is then still to be imported. `source` is a copy of the model
/// from before its import. Otherwise returns null.
func::FuncOp addDecodeSpecialization(func::FuncOp model, OwningOpRef<func::FuncOp> source);

/// One entry point while it is compiled. Each has a module of its own, in one context.
struct EntryModule {
  std::string name;
  OwningOpRef<ModuleOp> module;
  CompileOptions options;
};

/// After import-onnx, checks that each state has a reader and a writer, and that all entry points
/// agree on its type.
LogicalResult checkStates(ArrayRef<EntryModule> entries);

/// After place-state, gives each state the same layout in all entry points: that of the writer
/// with the widest storage type.
void shareStateLayouts(ArrayRef<EntryModule> entries);

} // namespace pumice::graph

#endif // PUMICE_STATE_STATE_H
