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
  updateSignature(function);
}

/// Whether the output comes from an operator that makes a cache longer.
bool isExtended(OpOperand *output) {
  auto node = output ? output->get().getDefiningOp<OnnxOp>() : nullptr;
  if (node && (node.getKind() == "Identity" || node.getKind() == "Cast"))
    return isExtended(&node->getOpOperand(0));
  return node && (node.getKind() == "Concat" || node.getKind().contains("Attention"));
}

/// Decides which of the states' open dimensions are lengths, and gives those their ranges.
LogicalResult boundLengths(func::FuncOp model) {
  SmallVector<BlockArgument> states;
  Extents ofInputs;
  for (BlockArgument argument : model.getArguments()) {
    if (model.getArgAttr(argument.getArgNumber(), kNext))
      states.push_back(argument);
    else
      llvm::append_range(ofInputs, extentsOf(argument));
  }
  // A cache's only open dimension is its length, even if a mask has it too.
  Extents lengths, growing;
  for (BlockArgument state : states) {
    Extents open(llvm::filter_to_vector(extentsOf(state), std::not_fn(&Extent::isFixed)));
    bool grows = isExtended(findNext(state));
    for (const Extent &extent : open) {
      if (!llvm::is_contained(ofInputs, extent) || (grows && open.size() == 1)) {
        lengths.push_back(extent);
        growing.append(grows ? 1 : 0, extent);
      }
    }
  }
  bool mayAddNone = llvm::any_of(ofInputs, [&](const Extent &extent) {
    return extent.range().min == 0 && !llvm::is_contained(lengths, extent);
  });

  SmallVector<std::pair<Index, Interval>> ranges;
  for (const Extent &length : lengths) {
    int64_t rows = length.bound();
    if (rows < 2)
      return emitError(nowhere(model))
             << "the state cannot grow: '" << length.str() << "' is at most " << rows
             << "\n  give it the size of the context as its bound";
    if (!isa<AffineSymbolExpr>(length.toIndex(model.getContext())))
      return emitUnsupported(nowhere(model)) << "a state's length cannot be " << length.str()
                                             << "\n  give it a plain Dim, without multiple_of";
    bool surelyGrows = !mayAddNone && llvm::is_contained(growing, length);
    ranges.push_back({length.toIndex(model.getContext()), {0, surelyGrows ? rows - 1 : rows}});
  }
  for (BlockArgument state : states) {
    Shape capacities = llvm::map_to_vector(extentsOf(state), [&](const Extent &extent) {
      return llvm::is_contained(lengths, extent) ? extent.bound() : 0;
    });
    model.setArgAttr(state.getArgNumber(), kCapacities,
                     DenseI64ArrayAttr::get(model.getContext(), capacities));
  }
  for (auto [variable, range] : ranges)
    redefineVariable(variable, range);
  retype(model, [](const Extent &extent) { return extent; });
  return success();
}

/// By how many rows the first cache grows in a run.
std::optional<Extent> findGrowth(func::FuncOp model) {
  for (BlockArgument input : model.getArguments()) {
    OpOperand *next = findNext(input);
    std::optional<int64_t> axis = findLengthAxis(input);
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
    if (argument)
      model.setArgAttr(argument.getArgNumber(), kNext, StringAttr::get(model.getContext(), output));
  }
  return outputs.empty() ? success() : boundLengths(model);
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
