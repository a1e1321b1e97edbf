// Takes the states out of a function's inputs and outputs:
//
//   return f(%h)                 ->  carry f(state) to state
//   return concat(%past, %rows)  ->  view(append %rows to state at [..., i + past, ...])
//   append transpose(reshape(x)) ->  append x, at a map that undoes both
//
// A state has a fixed shape, and its readers see a view of the part that is in use. A state that
// the function only reads, or returns unchanged, gets neither a carry nor an append.

#include "Queries.h"
#include "pumice/Graph/IR/Attributes.h"
#include "pumice/Graph/IR/Layout.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/State/Passes.h"

namespace pumice {
namespace {

using namespace graph;

/// The coordinates in a reshape's or a transposition's result, over the axes of its operand.
Coordinates invert(Operation *view) {
  Value input = view->getOperand(0);
  Coordinates axes = axisVariables(view->getContext(), rankOf(input));
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return applyPermutation(axes, transpose.getOrder());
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
      if (sizeOf(input) == 0)
        return complain(input) << "has no elements\n  give the dimension that grows a Dim";
      if (failed(extentsOf(input).areFixed() ? keepFixed(input, next) : keepOpen(input, next)))
        return failure();
      inputs.set(input.getArgNumber());
      if (next)
        outputs.set(next->getOperandNumber());
    }
    if (inputs.none())
      return success();
    if (!lengths.empty())
      function->setAttr(kLength, toAttr(lengths, builder.getContext()));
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

  LogicalResult keepOpen(BlockArgument past, OpOperand *next) {
    Value present = next ? skipCopies(next->get()) : past;
    if (failed(noteLengths(past, present)))
      return failure();
    Shape shape(shapeOf(past));
    for (auto [size, capacity] : llvm::zip_equal(shape, capacitiesOf(past)))
      size = std::max(size, capacity);
    if (int64_t rows = StateFacts::of(function, nameOf(past)).ringRows)
      shape[*findLengthAxis(past)] = rows;
    // A cache is packed along another axis than the one that grows, so a vector gets a second one.
    shape.resize(std::max<size_t>(shape.size(), 2), 1);
    Value state = addState(past, shape), before = viewLike(past, state, past);

    if (SmallVector<Value> pieces = findAppended(past); !pieces.empty())
      append(past, present, pieces, state);
    else if (present != past)
      replace(*next, state);
    past.replaceAllUsesWith(before);
    return success();
  }

  void append(BlockArgument past, Value present, ArrayRef<Value> pieces, Value cache) {
    int64_t axis = *findLengthAxis(past);
    Extent length = extentsOf(past)[axis];
    builder.setInsertionPointAfterValue(present);
    Extents added = extentsOf(present);
    added[axis] = added[axis] - length;
    Value rows = pieces[0];
    if (pieces.size() > 1)
      rows = originOfTensor(present).create<ConcatOp>(
          builder, tensorType(added, elementTypeOf(past)), pieces, axis);
    added.resize(rankOf(cache), 1);
    Coordinates at = axisVariables(builder.getContext(), rankOf(cache));
    at[axis] = at[axis] + length;
    auto map = AffineMapAttr::get(toMap(rankOf(cache), wrap(at, past), builder.getContext()));
    Value grown = builder.create<AppendOp>(present.getLoc(), cache.getType(), reshape(rows, added),
                                           cache, map);
    present.replaceAllUsesWith(viewLike(present, grown, past));
  }

  /// Carries the next value over, padded to the state's shape.
  void replace(OpOperand &next, Value state) {
    Value value = next.get();
    builder.setInsertionPoint(next.getOwner());
    Coordinates at = axisVariables(builder.getContext(), rankOf(value));
    Value padded = originOfTensor(value).create<ViewOp>(
        builder, state.getType(), value, toMap(rankOf(state), at, builder.getContext()),
        scalarAttr(elementTypeOf(value), 0));
    builder.create<CarryOp>(value.getLoc(), padded, state);
  }

  /// Turns a cache's coordinates into those of its memory, which differ in a ring.
  Coordinates wrap(Coordinates at, BlockArgument past) {
    if (int64_t rows = StateFacts::of(function, nameOf(past)).ringRows)
      at[*findLengthAxis(past)] = at[*findLengthAxis(past)] % rows;
    return at;
  }

  Value viewLike(Value tensor, Value state, BlockArgument past) {
    Coordinates at = axisVariables(builder.getContext(), rankOf(tensor));
    at.resize(rankOf(state), builder.getAffineConstantExpr(0));
    AffineMap map = toMap(rankOf(tensor), wrap(at, past), builder.getContext());
    return originOfTensor(tensor).create<ViewOp>(builder, tensor.getType(), state, map,
                                                 TypedAttr());
  }

  /// Notes the size that each open dimension has after a run.
  LogicalResult noteLengths(BlockArgument past, Value present) {
    Extents before = extentsOf(past), after = extentsOf(present);
    Shape capacities = capacitiesOf(past);
    bool fits = elementTypeOf(present) == elementTypeOf(past) && after.size() == before.size();
    for (size_t axis = 0; fits && axis < before.size(); ++axis)
      fits = capacities[axis] > 0 || after[axis] == before[axis];
    if (!fits)
      return complain(past) << "is " << elementTypeOf(past) << before.str() << ", but '"
                            << nameOf(past, kNext).getValue() << "' is " << elementTypeOf(present)
                            << after.str() << "\n  pair it with an output that differs only in "
                            << "dimensions that no other input has";

    for (auto [old, next] : llvm::zip_equal(before, after)) {
      if (old.isFixed())
        continue;
      size_t known = 0;
      while (known < lengths.size() && lengths[known] != old)
        known += 2;
      if (known == lengths.size())
        lengths.append({old, next});
      if (!isa<AffineSymbolExpr>(old.toIndex(builder.getContext())) || lengths[known + 1] != next ||
          !followsFromInputs(toAttr({next}, builder.getContext())))
        return complain(past) << "grows to " << next.str() << " rows\n  all caches with the "
                              << "dimension '" << old.str() << "' must grow alike, and by what the "
                              << "inputs' shapes settle";
    }
    return success();
  }

  /// The pairs of kLength.
  Extents lengths;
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
