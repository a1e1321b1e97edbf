// The part of state that must be done around the import, because the import settles all extents:
//
//   @main(%ids: [1, seq], %past: [past])  ->  @decode(%ids: [1, 1], %past: [past] {graph.next})
//                                             @main(%ids: [1, seq], %past: [past] {graph.next})

#include "Queries.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Support/Diagnostics.h"

namespace pumice::graph {
namespace {

/// An error at an argument's own location would be reported as that of a node.
Location nowhere(Operation *op) { return UnknownLoc::get(op->getContext()); }

LogicalResult requirePort(func::FuncOp model, ArrayAttr ports, StringRef role, StringRef name) {
  SmallVector<StringRef> names = portNames(ports);
  if (llvm::is_contained(names, name))
    return success();
  return emitError(nowhere(model)) << "there is no " << role << " '" << name << "' to keep as state"
                                   << "\n  the model has '" << llvm::join(names, "', '") << "'";
}

/// Replaces the arguments' extents. Those that stay get their variables' present bounds.
void retype(func::FuncOp function, function_ref<Extent(const Extent &)> replacement) {
  for (BlockArgument input : function.getArguments()) {
    Extents extents = extentsOf(input);
    llvm::transform(extents, extents.begin(), replacement);
    input.setType(tensorType(extents, elementTypeOf(input)));
  }
  function.setType(FunctionType::get(function.getContext(), function.front().getArgumentTypes(),
                                     function.getResultTypes()));
}

LogicalResult boundLength(func::FuncOp model, const Extent &length, bool grows) {
  int64_t rows = length.bound();
  if (!isa<AffineSymbolExpr>(length.toIndex(model.getContext())))
    return emitError(nowhere(model))
           << "the length of a cache, '" << length.str() << "', starts at 0 and is not an input"
           << "\n  leave out its multiple_of";
  if (rows < 2)
    return emitError(nowhere(model))
           << "the state cannot grow: '" << length.str() << "' is at most " << rows
           << "\n  give it the size of the context as its bound";
  redefineVariable(length.toIndex(model.getContext()), {0, grows ? rows - 1 : rows});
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

/// Turns `source` into a version of `model` for the runs in which `variable` is `value`.
func::FuncOp specialize(func::FuncOp model, OwningOpRef<func::FuncOp> source, StringRef name,
                        const Extent &variable, int64_t value) {
  func::FuncOp copy = source.release();
  copy.setName(name);
  copy->setAttr(kGuard, toAttr({isEqual(variable, value)}, model.getContext()));
  retype(copy, [&](const Extent &extent) { return extent == variable ? value : extent; });
  OpBuilder(model).insert(copy);
  return copy;
}

} // namespace

LogicalResult markState(func::FuncOp model, const std::map<std::string, std::string> &outputs) {
  llvm::StringSet<> taken;
  std::optional<Extent> length;
  bool grows = false;
  for (const auto &[input, output] : outputs) {
    bool isWritten = !output.empty();
    if (failed(isWritten ? requirePort(model, model.getResAttrsAttr(), "output", output)
                         : requirePort(model, model.getArgAttrsAttr(), "input", input)))
      return failure();
    if (isWritten && !taken.insert(output).second)
      return emitError(nowhere(model)) << "output '" << output << "' is the next value of two "
                                       << "states\n  give each input an output of its own";
    // keep-state adds the argument for a state that is only written.
    BlockArgument argument = findInput(model, input);
    if (!argument)
      continue;
    model.setArgAttr(argument.getArgNumber(), kNext, StringAttr::get(model.getContext(), output));

    Extents extents = extentsOf(argument);
    for (const Extent &open : llvm::make_filter_range(extents, std::not_fn(&Extent::isFixed))) {
      if (length && (open != *length || llvm::count(extents, open) > 1))
        return emitUnsupported(nowhere(model))
               << "the state has the open dimensions '" << length->str() << "' and '" << open.str()
               << "', the latter in '" << input << "'\n  give the length of the past one Dim in "
               << "all of the state, and each other dimension a size";
      length = open;
      grows |= isWritten;
    }
  }
  return length ? boundLength(model, *length, grows) : success();
}

func::FuncOp addDecodeSpecialization(func::FuncOp model, OwningOpRef<func::FuncOp> source) {
  MLIRContext *context = model.getContext();
  std::optional<Extent> growth = findGrowth(model);
  Index symbol = growth ? growth->toIndex(context) : Index();
  if (!symbol || !isa<AffineSymbolExpr>(symbol) || !lookUpSymbol(symbol).getName())
    return nullptr;
  // The general case is scheduled for the bound, because all chunks of a prompt but the last are
  // full.
  Interval range = growth->range();
  redefineVariable(symbol, range, range.max);
  // A size that is read back would be another variable in each function, but a port has only one.
  if (range.min > 1 || !followsFromInputs(TypeAttr::get(model.getFunctionType())))
    return nullptr;

  // It goes before the model, so that weights are packed for its kernels, which do little but read
  // them.
  return specialize(model, std::move(source), "decode", *growth, 1);
}

} // namespace pumice::graph
