// Takes the states out of a function's inputs and outputs:
//
//   return f(%h)                 ->  carry f(state) to state
//   return concat(%past, %rows)  ->  view(append %rows to state at [..., i + past, ...])
//   append transpose(reshape(x)) ->  append x, at a map that undoes both
//
// A cache has a fixed shape, and its readers see a view of the rows that are in use. A state that
// the function only reads, or returns unchanged, gets neither a carry nor an append.

#include "Queries.h"
#include "pumice/Graph/IR/Attributes.h"
#include "pumice/Graph/IR/Layout.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/State/Passes.h"

namespace pumice {
namespace {

using namespace graph;

/// Returns the value behind any copies. Exporters leave those around a concatenation.
Value skipCopies(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumOperands() != 1 || op->getOperand(0).getType() != value.getType())
    return value;
  auto map = dyn_cast<MapOp>(op);
  bool isCopy = isa<ConcatOp, ReshapeOp>(op) || (map && map.getFunction() == Function::Cast);
  return isCopy ? skipCopies(op->getOperand(0)) : value;
}

/// Whether `whole` starts with `past`. If so, what follows that is added to `pieces`.
bool findPieces(Value whole, Value past, int64_t axis, SmallVector<Value> &pieces) {
  whole = skipCopies(whole);
  auto concat = whole.getDefiningOp<ConcatOp>();
  if (!concat || std::cmp_not_equal(concat.getAxis(), axis) ||
      !findPieces(concat.getOperand(0), past, axis, pieces))
    return whole == past;
  llvm::append_range(pieces, concat.getInputs().drop_front());
  return true;
}

/// The coordinates in a reshape's or a transposition's result, over the axes of its operand.
Coordinates invert(Operation *view) {
  Value input = view->getOperand(0);
  Coordinates axes = axisVariables(view->getContext(), rankOf(input));
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return llvm::map_to_vector(transpose.getOrder(), [&](int64_t axis) { return axes[axis]; });
  OwningOpRef<ReshapeOp> back =
      OpBuilder(view->getContext())
          .create<ReshapeOp>(view->getLoc(), input.getType(), view->getResult(0));
  return back->define().accesses[0].coordinates;
}

/// Whether each aligned group of four elements along the rows' last axis lands in one vec4 of the
/// cache, in order.
bool keepsTexels(Value rows, ArrayRef<Index> at, const Layout &cache) {
  Shape texels(shapeOf(rows));
  if (texels.empty() || extentsOf(rows).back() % kComponents != 0)
    return false;
  texels.back() /= kComponents;
  IndexSpace space(rows.getContext(), texels);
  Index last = getAffineDimExpr(texels.size() - 1, rows.getContext());
  Index component = space.addVariable({0, kComponents - 1});
  Layout::Address address =
      cache.addressOf(space, substitute(at, last, last * kComponents + component));
  return address.component == component && !dependsOn(address.texel, component);
}

/// Folds the reshapes and transpositions before an append into its map. A product can then write
/// its result into a cache of heads, with no copy in between.
void absorbViews(AppendOp append) {
  MLIRContext *context = append.getContext();
  Value rows = append.getRows(), cache = append.getState();
  Coordinates at(append.getMap()->getResults());
  Layout layout = Layout::packedAlong(shapeOf(cache), elementTypeOf(cache),
                                      packedAxisOf(cache, *append.getMap()));
  Value best = rows;
  while (isa_and_present<ReshapeOp, TransposeOp>(rows.getDefiningOp()) && rows.hasOneUse()) {
    Coordinates inverse = invert(rows.getDefiningOp());
    rows = rows.getDefiningOp()->getOperand(0);
    if (toMap(rankOf(rows), inverse, context).getNumSymbols() > 0)
      break;
    at = compose(at, inverse);
    if (rows.hasOneUse() && keepsTexels(rows, at, layout)) {
      best = rows;
      append.setMap(toMap(rankOf(rows), at, context));
    }
  }
  append.getRowsMutable().set(best);
}

class StateKeeper {
public:
  explicit StateKeeper(func::FuncOp function)
      : function(function), builder(function.getContext()) {}

  LogicalResult run(const std::map<std::string, std::string> &states) {
    for (const auto &[name, output] : states)
      if (!findInput(function, name))
        addUnreadInput(name, output);

    Operation *exit = function.front().getTerminator();
    llvm::BitVector inputs(function.getNumArguments()), outputs(function.getNumResults());
    for (BlockArgument input : function.getArguments()) {
      if (!function.getArgAttr(input.getArgNumber(), kNext))
        continue;
      OpOperand *next = findNext(input);
      std::optional<int64_t> axis = findOpenAxis(input);
      if (sizeOf(input) == 0)
        return complain(input) << "has no elements\n  give the dimension that grows a Dim";
      if (failed(!axis  ? keepFixed(input, next)
                 : next ? keepCache(input, next->get(), *axis)
                        : readCache(input, *axis)))
        return failure();
      inputs.set(input.getArgNumber());
      if (next)
        outputs.set(next->getOperandNumber());
    }
    if (inputs.none())
      return success();
    exit->eraseOperands(outputs);
    (void)function.eraseResults(outputs);
    (void)function.eraseArguments(inputs);
    eraseDeadOps(function);
    llvm::for_each(function.getOps<AppendOp>(), absorbViews);
    eraseDeadOps(function);
    return success();
  }

private:
  /// A state that the function only writes is like one whose input it ignores.
  void addUnreadInput(StringRef name, StringRef output) {
    OpOperand *next = findOutput(function, output);
    if (!next)
      return;
    DictionaryAttr marks = builder.getDictionaryAttr(
        {{kPortName, builder.getStringAttr(name)}, {kNext, builder.getStringAttr(output)}});
    (void)function.insertArgument(function.getNumArguments(), next->get().getType(), marks,
                                  builder.getUnknownLoc());
  }

  StringAttr nameOf(BlockArgument input, StringRef role = kPortName) {
    auto name = function.getArgAttrOfType<StringAttr>(input.getArgNumber(), role);
    return name ? name : builder.getStringAttr("input" + Twine(input.getArgNumber()));
  }

  InFlightDiagnostic complain(BlockArgument input) {
    return emitError(builder.getUnknownLoc()) << "the state '" << nameOf(input).getValue() << "' ";
  }

  Value addState(BlockArgument input, ArrayRef<int64_t> shape) {
    builder.setInsertionPointToStart(&function.front());
    return builder.create<StateOp>(input.getLoc(), tensorType(shape, elementTypeOf(input)),
                                   nameOf(input));
  }

  Value reshape(Value value, const Extents &extents) {
    if (extentsOf(value) == extents)
      return value;
    return originOfTensor(value).create<ReshapeOp>(
        builder, tensorType(extents, elementTypeOf(value)), value);
  }

  // A scalar is kept as a vector, since only that can be packed.
  LogicalResult keepFixed(BlockArgument input, OpOperand *next) {
    if (next && next->get().getType() != input.getType())
      return complain(input) << "is " << elementTypeOf(input) << extentsOf(input).str() << ", but '"
                             << nameOf(input, kNext).getValue() << "' is "
                             << elementTypeOf(next->get()) << extentsOf(next->get()).str()
                             << "\n  pair it with an output of its own type, or give the "
                             << "dimension that grows a Dim";
    bool changes = next && skipCopies(next->get()) != input;
    Value state = addState(input, rankOf(input) == 0 ? Shape{1} : Shape(shapeOf(input)));
    input.replaceAllUsesWith(reshape(state, extentsOf(input)));
    if (!changes)
      return success();
    builder.setInsertionPoint(next->getOwner());
    builder.create<CarryOp>(next->get().getLoc(), reshape(next->get(), extentsOf(state)), state);
    return success();
  }

  // A cache is packed along another axis than the one that grows, so a vector gets a second one.
  Value addCache(BlockArgument past, int64_t axis, int64_t capacity) {
    Shape shape(shapeOf(past));
    shape[axis] = capacity;
    shape.resize(std::max<size_t>(shape.size(), 2), 1);
    return addState(past, shape);
  }

  LogicalResult readCache(BlockArgument past, int64_t axis) {
    Extent length = extentsOf(past)[axis];
    past.replaceAllUsesWith(viewLike(past, addCache(past, axis, length.bound())));
    return noteLength(past, {length, length});
  }

  LogicalResult keepCache(BlockArgument past, Value next, int64_t axis) {
    SmallVector<Value> pieces;
    Extent length = extentsOf(past)[axis];
    if (!findPieces(next, past, axis, pieces) || pieces.empty())
      return complain(past) << "has the open dimension '" << length.str() << "', but '"
                            << nameOf(past, kNext).getValue() << "' does not add rows to its end"
                            << "\n  make that output a Concat of the input and the new rows, or "
                            << "give the dimension a size";
    Value present = skipCopies(next);
    if (failed(noteLength(past, {length, extentsOf(present)[axis]})))
      return failure();

    Value cache = addCache(past, axis, length.bound() + 1), before = viewLike(past, cache);
    ArrayRef<int64_t> shape = shapeOf(cache);
    builder.setInsertionPointAfterValue(present);
    Extents added = extentsOf(present);
    added[axis] = added[axis] - length;
    Value rows = pieces[0];
    if (pieces.size() > 1)
      rows = originOfTensor(present).create<ConcatOp>(
          builder, tensorType(added, elementTypeOf(past)), pieces, axis);
    added.resize(shape.size(), 1);
    Coordinates at = axisVariables(builder.getContext(), std::ssize(shape));
    at[axis] = at[axis] + length;
    auto map = AffineMapAttr::get(toMap(std::ssize(shape), at, builder.getContext()));
    Value grown = builder.create<AppendOp>(present.getLoc(), cache.getType(), reshape(rows, added),
                                           cache, map);
    present.replaceAllUsesWith(viewLike(present, grown));
    past.replaceAllUsesWith(before);
    return success();
  }

  Value viewLike(Value tensor, Value cache) {
    Coordinates at = axisVariables(builder.getContext(), rankOf(tensor));
    at.resize(rankOf(cache), builder.getAffineConstantExpr(0));
    return originOfTensor(tensor).create<ViewOp>(builder, tensor.getType(), cache,
                                                 toMap(rankOf(tensor), at, builder.getContext()),
                                                 TypedAttr());
  }

  LogicalResult noteLength(BlockArgument past, const Extents &beforeAndAfter) {
    AffineMapAttr length = toAttr(beforeAndAfter, builder.getContext());
    Attribute known = function->getAttr(kLength);
    if (!isa<AffineSymbolExpr>(length.getValue().getResult(0)) || !followsFromInputs(length) ||
        (known && known != length))
      return complain(past) << "grows to " << beforeAndAfter[1].str() << " rows\n  all caches must "
                            << "grow alike, and by what the inputs' shapes settle";
    function->setAttr(kLength, length);
    return success();
  }

  func::FuncOp function;
  OpBuilder builder;
};

} // namespace

LogicalResult keepState(ModuleOp module, const CompileOptions &options) {
  auto keep = [&](func::FuncOp function) {
    return succeeded(StateKeeper(function).run(options.state));
  };
  return success(keep(getModel(module)) && llvm::all_of(specializationsOf(module), keep));
}

} // namespace pumice
