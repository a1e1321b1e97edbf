// Builds and dispatches kernels that have one thread for each point of a grid. No thread waits for
// another, so these kernels run on every target.

#ifndef PUMICE_LIB_CODEGEN_SORTSCAN_DISPATCHER_H
#define PUMICE_LIB_CODEGEN_SORTSCAN_DISPATCHER_H

#include "pumice/Kernel/Builder.h"
#include "pumice/Options.h"
#include "pumice/SortScan/SortScan.h"

namespace pumice::sort_scan {

using graph::Values;
using kernel::Val;
using kernel::Vals;

/// A dense tensor argument of a kernel. Coordinates that are out of range are clamped.
class Buffer {
public:
  /// `shape` may differ from the argument's shape by axes of length 1.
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

/// The values that a kernel's body can use. Coordinates and sizes are i32.
struct Thread {
  kernel::Builder &k;
  /// The thread's coordinates in the grid.
  Vals at;
  Vals sizes;
  SmallVector<Buffer> inputs, results;

  Val number(int64_t value) const { return k.constant(k.i32, static_cast<double>(value)); }
  /// Builds a loop of `count` iterations that carries `values`. `count` must be from 0 to `most`.
  Vals loop(Val count, int64_t most, ArrayRef<Val> values,
            function_ref<Vals(Val step, const Vals &)> body) const;
};

/// Describes one dispatch. Launches that differ only in their tensors and in the symbols of their
/// extents share a kernel, so the kernel's body must depend on nothing outside this struct.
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

  SymbolTable &getSymbols() { return symbols; }

private:
  void define(func::FuncOp function, const Launch &launch,
              function_ref<void(const Thread &)> body) const;

  SymbolTable symbols;
  int64_t maxGroups;
  /// The kernels built so far. The key is the name, the tensors' types as launched and as stored,
  /// and the ranges of the extents.
  std::map<std::tuple<std::string, const void *, const void *, Shape>, func::FuncOp> kernels;
};

// Each of these expands one op into dispatches and graph ops.

/// With `wantsLast`, the input must be one row. A second result is then the first one's last
/// element, or 0 if there is none.
SmallVector<Tensor> expandScan(Dispatcher &dispatcher, Function combiner, Tensor input,
                               bool wantsLast = false);
Tensor expandCombine(Dispatcher &dispatcher, graph::Builder &g, CombineOp op);
Sorted expandSort(Dispatcher &dispatcher, Tensor keys, const Extent &count);
Tensor expandSearch(Dispatcher &dispatcher, Tensor ascending, const Extent &count);
Tensor expandSuppress(Dispatcher &dispatcher, Tensor boxes, Tensor limits, Tensor most);
/// Its threads do wait for each other, so it adds a kernel of its own to `symbols`.
Tensor expandRecur(graph::Builder &g, RecurOp op, SymbolTable &symbols,
                   const CompileOptions &options);

} // namespace pumice::sort_scan

#endif // PUMICE_LIB_CODEGEN_SORTSCAN_DISPATCHER_H
