// Dispatches kernels that have a thread for each point of a grid. No thread waits for another, so
// every target runs them.

#ifndef PUMICE_LIB_CODEGEN_SORTSCAN_DISPATCHER_H
#define PUMICE_LIB_CODEGEN_SORTSCAN_DISPATCHER_H

#include "pumice/Kernel/Builder.h"
#include "pumice/Options.h"
#include "pumice/SortScan/SortScan.h"

namespace pumice::sort_scan {

using graph::Values;
using kernel::Val;
using kernel::Vals;

/// One of a kernel's dense tensors. Coordinates out of range are clamped.
class Buffer {
public:
  /// The shape may differ from the argument's by axes of length 1.
  Buffer(kernel::Builder &k, Value argument, ArrayRef<int64_t> shape)
      : k(&k), argument(argument), shape(shape) {}

  Val load(ArrayRef<Val> at) const { return k->load(argument, toCoordinates(at)); }
  void store(ArrayRef<Val> at, Val value) const { k->store(argument, toCoordinates(at), value); }

private:
  Coordinates toCoordinates(ArrayRef<Val> at) const;

  kernel::Builder *k;
  Value argument;
  Shape shape;
};

/// What a kernel's body is built from. Positions and sizes are i32.
struct Thread {
  kernel::Builder &k;
  /// In the grid.
  Vals at;
  Vals sizes;
  SmallVector<Buffer> inputs, results;

  Val number(int64_t value) const { return k.constant(k.i32, static_cast<double>(value)); }
  /// Threads `values` through `count` steps, which is from 0 to `most`.
  Vals loop(Val count, int64_t most, ArrayRef<Val> values,
            function_ref<Vals(Val step, const Vals &)> body) const;
};

/// Launches that differ only in their tensors and in the symbols of their extents share a kernel,
/// so the body must depend on nothing but this.
struct Launch {
  std::string name;
  Extents grid;
  Extents sizes;
  Values inputs;
  SmallVector<Type> results;
};

class Dispatcher {
public:
  Dispatcher(ModuleOp module, const CompileOptions &options)
      : symbols(module), maxGroups(options.target.limits->workgroupCount) {}

  SmallVector<Tensor> run(graph::Builder &g, const Launch &launch,
                          function_ref<void(const Thread &)> body);

private:
  void define(func::FuncOp function, const Launch &launch,
              function_ref<void(const Thread &)> body) const;

  SymbolTable symbols;
  int64_t maxGroups;
  /// By name, the tensors' types as launched and as stored, and the ranges of the extents.
  std::map<std::tuple<std::string, const void *, const void *, Shape>, func::FuncOp> kernels;
};

// The ops, as dispatches and graph ops.

Tensor expandScan(Dispatcher &dispatcher, Function combiner, Tensor input, Value segments = {});
Sorted expandSort(Dispatcher &dispatcher, Tensor keys, const Extent &count);
Tensor expandSearch(Dispatcher &dispatcher, Tensor ascending, const Extent &count);
Tensor expandSuppress(Dispatcher &dispatcher, Tensor boxes, Tensor limits, Tensor most);

} // namespace pumice::sort_scan

#endif // PUMICE_LIB_CODEGEN_SORTSCAN_DISPATCHER_H
