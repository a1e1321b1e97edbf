// Has the kernel that makes a cache's new rows write them to their place in it:
//
//   kernel.store %v, %rows[%i, %j]     ->  if in range: kernel.store %v, %cache[%i + %past, %j]
//   append dispatch(...) to %c at map  ->  append dispatch(...) to %c
//
// So no generator knows of caches. Rows that a kernel writes beyond a run's own land beyond the
// new length, where there is garbage anyway.

#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Kernel/Builder.h"
#include "pumice/Kernel/Passes.h"

namespace pumice {
namespace {

using namespace graph;

/// Those that are yet to be tied.
SmallVector<AppendOp> appendsOf(DispatchOp dispatch) {
  SmallVector<AppendOp> appends;
  for (Operation *user : dispatch->getUsers())
    if (auto append = dyn_cast<AppendOp>(user); append && append.getMap())
      appends.push_back(append);
  return appends;
}

unsigned argumentOf(AppendOp append) {
  auto rows = cast<OpResult>(append.getRows());
  return rows.getOwner()->getNumOperands() + rows.getResultNumber();
}

void addSizes(DispatchOp dispatch, AppendOp append) {
  Coordinates sizes(dispatch.getSizes() ? dispatch.getSizes()->getResults() : ArrayRef<Index>());
  llvm::SetVector<Index> needed;
  collectSymbols(append.getMapAttr(), needed);
  for (Index symbol : needed)
    if (!llvm::is_contained(sizes, symbol))
      sizes.push_back(symbol);
  dispatch.setSizes(toMap(0, sizes, dispatch.getContext()));
}

/// Dispatches of one kernel go on sharing it if this is equal.
Attribute describeAppends(DispatchOp dispatch) {
  mlir::Builder b(dispatch.getContext());
  SmallVector<Attribute> key = {dispatch.getKernelAttr()};
  for (AppendOp append : appendsOf(dispatch))
    key.append({b.getI64IntegerAttr(argumentOf(append)), append.getMapAttr(),
                TypeAttr::get(append.getType()), dispatch.getSizesAttr()});
  return b.getArrayAttr(key);
}

LogicalResult redirectStores(func::FuncOp function, ArrayRef<Index> sizes, AppendOp append) {
  BlockArgument tensor = function.getArgument(argumentOf(append));
  if (!llvm::all_of(tensor.getUsers(), llvm::IsaPred<kernel::StoreOp>))
    return append.emitOpError("needs rows that their kernel writes with kernel.store alone");
  tensor.setType(MemRefType::get(shapeOf(append), elementTypeOf(append), AffineMap(),
                                 Layout::of(append).toAttr()));
  OpBuilder builder(function.getContext());
  function.setType(builder.getFunctionType(function.front().getArgumentTypes(), {}));

  kernel::Builder k(builder, function, sizes);
  for (Operation *user : llvm::to_vector(tensor.getUsers())) {
    auto store = cast<kernel::StoreOp>(user);
    builder.setInsertionPoint(store);
    Coordinates variables =
        llvm::map_to_vector(store.getVariables(), [&](Value value) { return k.variable(value); });
    Coordinates at = k.space.simplify(compose(store.getMap().getResults(), variables));
    // Where components are spare, the cache has the same ones.
    kernel::Val inside = k.mask(boundsOf(at, shapeOf(append.getRows())));
    k.when(inside ? inside[0] : inside, [&] {
      k.store(tensor, compose(append.getMap()->getResults(), at), k.wrap(store.getValue()));
    });
    store.erase();
  }
  return success();
}

} // namespace

LogicalResult tieAppends(ModuleOp module, const CompileOptions &) {
  SmallVector<DispatchOp> dispatches;
  for (func::FuncOp function : graphsOf(module))
    llvm::append_range(dispatches, function.getOps<DispatchOp>());

  // All the copies of a kernel are made before any of them changes.
  SymbolTable symbols(module);
  DenseSet<Operation *> taken;
  llvm::MapVector<Attribute, std::pair<func::FuncOp, DispatchOp>> variants;
  for (DispatchOp dispatch : dispatches) {
    for (AppendOp append : appendsOf(dispatch))
      addSizes(dispatch, append);
    auto original = symbols.lookup<func::FuncOp>(dispatch.getKernel());
    auto [entry, isNew] = variants.try_emplace(describeAppends(dispatch), original, dispatch);
    func::FuncOp &function = entry->second.first;
    if (isNew && !taken.insert(original).second) {
      function = original.clone();
      symbols.insert(function, original->getIterator());
    }
    dispatch.setKernel(function.getName());
  }
  for (auto [function, dispatch] : llvm::make_second_range(variants))
    for (AppendOp append : appendsOf(dispatch))
      if (failed(redirectStores(function, dispatch.getSizes()->getResults(), append)))
        return failure();

  for (DispatchOp dispatch : dispatches) {
    for (AppendOp append : appendsOf(dispatch)) {
      append.getRows().setType(append.getType());
      append.removeMapAttr();
    }
  }
  return success();
}

} // namespace pumice
