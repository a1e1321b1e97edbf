#include "Queries.h"

#include "pumice/Graph/Indices/Symbols.h"

namespace pumice::graph {
namespace {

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

/// Returns w if the view reads rows from max(past - w, 0) on. It may be null.
std::optional<int64_t> findWindowOf(ViewOp view, int64_t axis, const Extent &past) {
  if (!view)
    return std::nullopt;
  IndexSpace space(view.getContext(), shapeOf(view));
  Index row = view.getMap().getResult(axis);
  Extent first(compose(row, Coordinates(rankOf(view), space.constant(0)))[0]);
  int64_t window = past.bound() - first.bound();
  bool goesOn = space.range(space.simplify(row - first)).min >= 0;
  if (first.isFixed() || window < 0 || !goesOn || first != max(past - window, 0))
    return std::nullopt;
  return window;
}

} // namespace

SmallVector<StringRef> portNames(ArrayAttr ports) {
  SmallVector<StringRef> names;
  for (Attribute facts : ports ? ports.getValue() : ArrayRef<Attribute>()) {
    auto name = cast<DictionaryAttr>(facts).getAs<StringAttr>(kPortName);
    names.push_back(name ? name.getValue() : "");
  }
  return names;
}

BlockArgument findInput(func::FuncOp function, StringRef name) {
  SmallVector<StringRef> names = portNames(function.getArgAttrsAttr());
  const StringRef *found = llvm::find(names, name);
  return found == names.end() ? BlockArgument() : function.getArgument(found - names.begin());
}

OpOperand *findOutput(func::FuncOp function, StringRef name) {
  SmallVector<StringRef> names = portNames(function.getResAttrsAttr());
  const StringRef *found = llvm::find(names, name);
  return found == names.end()
             ? nullptr
             : &function.front().getTerminator()->getOpOperand(found - names.begin());
}

OpOperand *findNext(BlockArgument input) {
  auto function = cast<func::FuncOp>(input.getOwner()->getParentOp());
  auto output = function.getArgAttrOfType<StringAttr>(input.getArgNumber(), kNext);
  return output && !output.empty() ? findOutput(function, output) : nullptr;
}

SmallVector<func::FuncOp> specializationsOf(ModuleOp module) {
  return llvm::filter_to_vector(module.getOps<func::FuncOp>(),
                                [](func::FuncOp function) { return function->hasAttr(kGuard); });
}

Shape capacitiesOf(BlockArgument state) {
  auto function = cast<func::FuncOp>(state.getOwner()->getParentOp());
  auto given = function.getArgAttrOfType<DenseI64ArrayAttr>(state.getArgNumber(), kCapacities);
  return given ? Shape(given.asArrayRef()) : Shape(rankOf(state), 0);
}

std::optional<int64_t> findLengthAxis(BlockArgument state) {
  Shape capacities = capacitiesOf(state);
  if (llvm::count(capacities, 0) != std::ssize(capacities) - 1)
    return std::nullopt;
  return llvm::max_element(capacities) - capacities.begin();
}

Value skipCopies(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumOperands() != 1 || op->getOperand(0).getType() != value.getType())
    return value;
  auto map = dyn_cast<MapOp>(op);
  bool isCopy = isa<ConcatOp, ReshapeOp>(op) || (map && map.getFunction() == Function::Cast);
  return isCopy ? skipCopies(op->getOperand(0)) : value;
}

SmallVector<Value> findAppended(BlockArgument state) {
  OpOperand *next = findNext(state);
  std::optional<int64_t> axis = findLengthAxis(state);
  SmallVector<Value> pieces;
  if (!next || !axis || !findPieces(next->get(), state, *axis, pieces))
    return {};
  return pieces;
}

std::optional<int64_t> findWindow(BlockArgument cache) {
  int64_t axis = *findLengthAxis(cache), window = 0;
  Extent past = extentsOf(cache)[axis];
  OpOperand *next = findNext(cache);
  // The tensors that have all rows of the cache: its copies, and those with new rows after them.
  SmallVector<Value> wholes = {cache};
  while (!wholes.empty()) {
    Value whole = wholes.pop_back_val();
    for (OpOperand &use : whole.getUses()) {
      Operation *user = use.getOwner();
      if (&use == next)
        continue;
      if (!isa<Computation>(user))
        return std::nullopt;
      auto concat = dyn_cast<ConcatOp>(user);
      bool extends =
          concat && std::cmp_equal(concat.getAxis(), axis) && use.getOperandNumber() == 0;
      if (extends || skipCopies(user->getResult(0)) == skipCopies(whole))
        wholes.push_back(user->getResult(0));
      else if (std::optional<int64_t> seen = findWindowOf(dyn_cast<ViewOp>(user), axis, past))
        window = std::max(window, *seen);
      else
        return std::nullopt;
    }
  }
  return window;
}

// It is the innermost of the axes that do not grow.
int64_t packedAxisOf(Value cache, AffineMap rows) {
  Shape shape(shapeOf(cache));
  int64_t last = 0;
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (hasSymbols(AffineMapAttr::get(rows.getSliceMap(axis, 1))))
      extent = 0;
    else
      last = static_cast<int64_t>(axis);
  }
  return *llvm::max_element(shape) > 1 ? innermostAxis(shape) : last;
}

} // namespace pumice::graph
