#include "Dispatcher.h"

#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Indices/Symbols.h"

namespace pumice::sort_scan {
namespace {

using namespace kernel;

/// The workgroup size. It is a whole number of subgroups on most GPUs, and every device allows it.
constexpr int64_t kThreads = 64;

Val asIndex(Val word) {
  return word.convert<arith::IndexCastOp>(IndexType::get(word.getContext()));
}

Val asWord(Val index) { return index.convert<arith::IndexCastOp>(index.getBuilder().i32); }

/// Returns the dense buffer that already holds a tensor's elements, or else the tensor. That is an
/// input or a dispatch's result, behind reshapes that only add or remove axes of length 1, and a
/// conversion from f16, which a load does anyway.
Value storedForm(Value tensor) {
  auto longAxes = [](Value value) {
    return llvm::filter_to_vector(extentsOf(value), [](const Extent &each) { return each != 1; });
  };
  Value source = tensor;
  if (auto cast = graph::mapOf(tensor, Function::Cast);
      cast && elementTypeOf(tensor).isF32() && elementTypeOf(cast.getOperand(0)).isF16())
    source = cast.getOperand(0);
  if (auto reshape = source.getDefiningOp<graph::ReshapeOp>())
    source = reshape.getInput();
  bool isStored = isa<BlockArgument>(source) || source.getDefiningOp<graph::DispatchOp>();
  return isStored && longAxes(source) == longAxes(tensor) ? source : tensor;
}

/// Returns no operations, and the bytes of all the tensors.
Extents costOf(ValueRange inputs, ArrayRef<Type> results) {
  Extent bytes = 0;
  for (Type type : joined<SmallVector<Type>>(llvm::to_vector(inputs.getTypes()), results))
    bytes = bytes + extentsOf(type).count() * graph::elementBytes(getElementTypeOrSelf(type));
  return {0, bytes};
}

FunctionType signatureOf(ValueRange inputs, ArrayRef<Type> results, MLIRContext *context) {
  auto types = joined<SmallVector<Type>>(llvm::to_vector(inputs.getTypes()), results);
  for (Type &type : types)
    type = MemRefType::get(cast<ShapedType>(type).getShape(), getElementTypeOrSelf(type));
  return FunctionType::get(context, types, {});
}

} // namespace

Coordinates Buffer::toCoordinates(ArrayRef<Val> at) const {
  Coordinates coordinates;
  for (auto [position, extent] : llvm::zip_equal(at, shape))
    coordinates.push_back(k->clamp(asIndex(position), extent));
  if (shapeOf(argument).equals(shape))
    return coordinates;
  return k->space.delinearize(k->space.linearize(coordinates, shape), shapeOf(argument));
}

Vals Thread::loop(Val count, int64_t most, ArrayRef<Val> values,
                  function_ref<Vals(Val, const Vals &)> body) const {
  return k.loop(k.variable(asIndex(count)), most, values, [&](Index step, const Vals &current) {
    return body(asWord(k.emit(step)), current);
  });
}

SmallVector<Tensor> Dispatcher::run(graph::Builder &g, const Launch &launch,
                                    function_ref<void(const Thread &)> body) {
  Shape ranges;
  Extents varying;
  for (const Extent &extent : llvm::concat<const Extent>(launch.grid, launch.sizes)) {
    ranges.append({extent.isFixed() ? extent.bound() : 0, extent.bound()});
    if (!extent.isFixed())
      varying.push_back(extent);
  }
  Values inputs = llvm::map_to_vector(launch.inputs, storedForm);
  FunctionType launched = signatureOf(launch.inputs, launch.results, g.getContext());
  FunctionType signature = signatureOf(inputs, launch.results, g.getContext());
  func::FuncOp &function =
      kernels[{launch.name, launched.getAsOpaquePointer(), signature.getAsOpaquePointer(), ranges}];
  if (!function) {
    function = func::FuncOp::create(g.getLocation(), launch.name, signature);
    symbols.insert(function, symbols.lookup("main")->getIterator());
    define(function, launch, body);
  }
  auto dispatch = g.getRewriter().create<graph::DispatchOp>(
      g.getLocation(), launch.results, function.getName(), inputs,
      varying.empty() ? AffineMapAttr() : graph::toAttr(varying, g.getContext()),
      graph::toAttr(costOf(inputs, launch.results), g.getContext()), ArrayAttr());
  return llvm::map_to_vector(dispatch.getResults(), [&](Value result) { return g.wrap(result); });
}

void Dispatcher::define(func::FuncOp function, const Launch &launch,
                        function_ref<void(const Thread &)> body) const {
  // Give each dynamic extent a fresh variable, which becomes one of the kernel's sizes. Dispatches
  // with different expressions for it can then share the kernel.
  MLIRContext *context = function.getContext();
  Extents grid = launch.grid, sizes = launch.sizes;
  Coordinates variables;
  for (Extent &extent : llvm::concat<Extent>(grid, sizes)) {
    if (!extent.isFixed()) {
      extent = graph::addVariable(context, {0, extent.bound()});
      variables.push_back(extent.toIndex(context));
    }
  }

  OpBuilder builder = OpBuilder::atBlockEnd(function.addEntryBlock());
  kernel::Builder k(builder, function, variables);
  Thread thread{k, Vals(grid.size()), {}, {}, {}};
  for (auto [input, argument] : llvm::zip(launch.inputs, function.getArguments()))
    thread.inputs.emplace_back(k, argument, shapeOf(input));
  for (BlockArgument argument : function.getArguments().drop_front(launch.inputs.size()))
    thread.results.emplace_back(k, argument, shapeOf(argument));

  k.launch(kThreads, ceilDiv(grid.count(), kThreads), 0, maxGroups, [&](Index group) {
    Index id = group * kThreads + k.thread();
    k.when(k.mask({{id, grid.count()}}), [&] {
      for (auto [word, coordinate] : llvm::zip_equal(thread.at, k.delinearize(id, grid)))
        word = asWord(k.emit(coordinate));
      for (const Extent &size : sizes)
        thread.sizes.push_back(asWord(k.emit(size)));
      body(thread);
    });
  });
  k.create<func::ReturnOp>();
}

} // namespace pumice::sort_scan
