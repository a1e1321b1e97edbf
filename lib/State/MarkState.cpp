// What state needs done around the import, which settles all extents:
//
//   @main(%ids: [1, seq], %past: [past])  ->  @step(%ids: [1, 1],   %past: [past] {graph.next})
//                                             @main(%ids: [1, seq], %past: [past] {graph.next})

#include "Queries.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Support/Diagnostics.h"

namespace pumice::graph {
namespace {

/// Unlike an argument's own, it does not pass for a node's.
Location nowhere(Operation *op) { return UnknownLoc::get(op->getContext()); }

LogicalResult requirePort(func::FuncOp model, ArrayAttr ports, StringRef role, StringRef name) {
  SmallVector<StringRef> names = portNames(ports);
  if (llvm::is_contained(names, name))
    return success();
  return emitError(nowhere(model)) << "there is no " << role << " '" << name << "' to keep as state"
                                   << "\n  the model has '" << llvm::join(names, "', '") << "'";
}

/// Gives each argument other extents, or at least their present bounds.
void retype(func::FuncOp function, function_ref<Extent(const Extent &)> replacement) {
  for (BlockArgument input : function.getArguments()) {
    Extents extents = extentsOf(input);
    llvm::transform(extents, extents.begin(), replacement);
    input.setType(tensorType(extents, elementTypeOf(input)));
  }
  function.setType(FunctionType::get(function.getContext(), function.front().getArgumentTypes(),
                                     function.getResultTypes()));
}

LogicalResult boundLength(func::FuncOp model, const Extent &length) {
  int64_t rows = length.bound();
  if (rows < 2)
    return emitError(nowhere(model))
           << "the state cannot grow: '" << length.str() << "' is at most " << rows
           << "\n  give it the size of the context as its bound";
  redefineVariable(length.toIndex(model.getContext()), {0, rows - 1});
  retype(model, [](const Extent &extent) { return extent; });
  return success();
}

/// By how many rows the first cache grows in a run.
std::optional<Extent> findGrowth(func::FuncOp model) {
  for (BlockArgument input : model.getArguments()) {
    OpOperand *next = findNext(input);
    std::optional<int64_t> axis = findOpenAxis(input);
    if (next && axis && rankOf(next->get()) == rankOf(input))
      return extentsOf(next->get())[*axis] - extentsOf(input)[*axis];
  }
  return std::nullopt;
}

} // namespace

LogicalResult markState(func::FuncOp model, const std::map<std::string, std::string> &outputs) {
  SmallVector<StringRef> inputs = portNames(model.getArgAttrsAttr());
  llvm::StringSet<> taken;
  std::optional<Extent> length;
  for (const auto &[input, output] : outputs) {
    if (failed(requirePort(model, model.getArgAttrsAttr(), "input", input)) ||
        failed(requirePort(model, model.getResAttrsAttr(), "output", output)))
      return failure();
    if (!taken.insert(output).second)
      return emitError(nowhere(model)) << "output '" << output << "' is the next value of two "
                                       << "states\n  give each input an output of its own";
    unsigned number = llvm::find(inputs, input) - inputs.begin();
    model.setArgAttr(number, kNext, StringAttr::get(model.getContext(), output));

    Extents extents = extentsOf(model.getArgument(number));
    for (const Extent &open : llvm::make_filter_range(extents, std::not_fn(&Extent::isFixed))) {
      if (length && (open != *length || llvm::count(extents, open) > 1))
        return emitUnsupported(nowhere(model))
               << "the state has the open dimensions '" << length->str() << "' and '" << open.str()
               << "', the latter in '" << input << "'\n  give the length of the past one Dim in "
               << "all of the state, and each other dimension a size";
      length = open;
    }
  }
  return length ? boundLength(model, *length) : success();
}

func::FuncOp addStep(func::FuncOp model, OwningOpRef<func::FuncOp> source) {
  MLIRContext *context = model.getContext();
  std::optional<Extent> growth = findGrowth(model);
  Index symbol = growth ? growth->toIndex(context) : Index();
  if (!symbol || !isa<AffineSymbolExpr>(symbol) || !lookUpSymbol(symbol).getName())
    return nullptr;
  // All chunks of a prompt but the last are full.
  Interval range = growth->range();
  redefineVariable(symbol, range, range.max);
  // A size that is read back would be another variable in each function, but a port has only one.
  if (range.min > 1 || !followsFromInputs(TypeAttr::get(model.getFunctionType())))
    return nullptr;

  func::FuncOp step = source.release();
  step.setName("step");
  step->setAttr(kGuard, toAttr({isEqual(*growth, 1)}, context));
  retype(step, [&](const Extent &extent) { return extent == *growth ? 1 : extent; });
  // It goes first, so that weights are packed for the kernels that do little but read them.
  OpBuilder(model).insert(step);
  return step;
}

} // namespace pumice::graph
