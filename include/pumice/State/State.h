// How inputs and outputs become tensors that stay on the device:
//
//   import-onnx   marks the inputs, and imports the decode specialization
//   keep-state    replaces those inputs and outputs by graph.state, append and carry
//   place-state   gives each state one layout for the model and its specializations
//
// The kernels that make new rows then store them straight into the caches. See destinationOf().
//
// An open dimension of a state is a *length*, which starts at 0, unless it is a size that the state
// has in common with an input. A state that gains rows along its only length is a cache. If every
// run surely adds some, the length's bound is one less than the capacity, because a run that finds
// the cache full never starts. Any other state is stored at its bounds, and replaced as a whole.
//
// A cache whose readers all see only its last rows is a ring: row i is stored at i modulo the size
// of that window plus the most rows that a run adds. So no run overwrites a row that it may read.
//
// A specialization is a copy of the model with one open dimension fixed, and a guard that says when
// it applies. The decode specialization fixes the number of new rows at 1.

#ifndef PUMICE_STATE_STATE_H
#define PUMICE_STATE_STATE_H

#include "pumice/Graph/IR/AttributeNames.h"
#include "pumice/Graph/IR/Graph.h"
#include "pumice/Options.h"

namespace pumice::graph {

/// What all entry points together settle about a state.
struct StateFacts {
  /// Those of the model's input, over the function's own symbols.
  Extents extents;
  /// For each axis, a number that is equal for the dimensions that must be, or -1 if it is fixed.
  Shape counters;
  /// For each axis that is a length, the most rows that it can have, and 0 for any other.
  Shape capacities;
  /// For a ring, how many rows it stores, and how many of the earlier ones a run reads. Otherwise
  /// 0.
  int64_t ringRows = 0, window = 0;

  /// Returns empty facts if checkStates() has not run.
  static StateFacts of(func::FuncOp function, StringRef name);
  void record(func::FuncOp function, StringRef name) const;
};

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
/// agree on its type. Then records the facts about it.
LogicalResult checkStates(ArrayRef<EntryModule> entries);

/// After place-state, gives each state the same layout in all entry points: that of the writer
/// with the widest storage type.
void shareStateLayouts(ArrayRef<EntryModule> entries);

} // namespace pumice::graph

#endif // PUMICE_STATE_STATE_H
