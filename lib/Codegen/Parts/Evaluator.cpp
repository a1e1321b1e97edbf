#include "Evaluator.h"

#include "Accumulator.h"
#include "Dequantize.h"
#include "pumice/Graph/Analysis/Epilogue.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Kernel/Narrow.h"

namespace pumice::codegen {

using namespace kernel;
using graph::Access;

namespace {

/// Builds a branch that computes `value` if the condition holds in any component, and otherwise
/// gives the scalar `fill`.
Val onlyIf(Val condition, function_ref<Val()> value, Val fill, bool isVec4) {
  ValBuilder &k = fill.getBuilder();
  auto widen = [&](Val each) { return isVec4 ? k.vec4(each) : each; };
  Val otherwise = widen(fill);
  return k.when(anyComponent(condition), otherwise, [&] { return Vals{widen(value())}; })[0];
}

/// Moves an access's padding behind the views that it reads. That works if the views have no
/// padding of their own, and leave each padded axis as it is.
std::optional<Access> padBehindViews(const Access &access) {
  graph::ResolvedAccess resolved = graph::resolveWhole(access.source);
  if (!resolved.paddings.empty())
    return std::nullopt;
  Access behind{resolved.source, resolved.coordinates, access.fill};
  for (int64_t axis : access.paddedAxes) {
    std::optional<int64_t> same = resolved.axisAlong(axis);
    if (!same || extentsOf(behind.source)[*same] != extentsOf(access.source)[axis])
      return std::nullopt;
    behind.paddedAxes.push_back(*same);
  }
  return behind;
}

} // namespace

Evaluator::Evaluator(kernel::Builder &k, graph::GroupOp group, ValueRange arguments,
                     const Preferences &preferences)
    : k(k), group(group), gates(graph::opsWithRole(group, graph::Role::Gate)), arguments(arguments),
      preferences(preferences), checks(k, group, arguments.take_back(group.getNumResults())) {}

Evaluator::Key Evaluator::keyOf(Value tensor, ArrayRef<Index> coordinates) const {
  Key key = {tensor.getAsOpaquePointer()};
  for (Index coordinate : coordinates)
    key.push_back(coordinate.getAsOpaquePointer());
  return key;
}

Value Evaluator::memoryOf(Value tensor) const {
  auto argument = dyn_cast<BlockArgument>(tensor);
  return argument ? arguments[argument.getArgNumber()] : Value();
}

Val Evaluator::at(Value tensor, ArrayRef<Index> coordinates) {
  if (Val value = bound.lookup(tensor))
    return value;
  Coordinates simplified = k.space.simplify(coordinates);
  Val &value = built[keyOf(tensor, simplified)];
  if (!value || !isVisible(value))
    value = compute(tensor, simplified);
  return value;
}

Coordinates Evaluator::applyStoreMap(ArrayRef<Index> point) {
  return group.getStoreMap() ? compose(group.getStoreMap()->getResults(), point)
                             : Coordinates(point);
}

Val Evaluator::resultAt(ArrayRef<Index> point) {
  // A gate makes two results from the anchor's vec4 (a, b, c, d). Its operands are (a, a, c, c) and
  // (b, b, d, d), so each result is computed twice, and both copies are stored at the same place.
  for (Operation *gate : gates) {
    Val whole = at(gate->getOperand(0), point);
    int64_t parity = *graph::parityOf(gate);
    bind(gate->getResult(0), k.vector(kComponents, [&](int64_t component) {
      return whole[component / 2 * 2 + parity];
    }));
  }
  Coordinates coordinates = applyStoreMap(point);
  // By the time that the other results are stored, the anchor may be bound to another vec4.
  for (Value other : group.getRoots().drop_front())
    built[keyOf(other, k.space.simplify(coordinates))] = at(other, coordinates);
  return at(group.getRoot(), coordinates);
}

void Evaluator::storeResult(ArrayRef<Index> point, Val value) {
  Coordinates coordinates = applyStoreMap(point);
  // A tile may overhang a convolution's result, and interleaving would bring those points back in.
  Val exists;
  if (group.getStoreMap())
    for (auto conv : group.getBody()->getOps<graph::ConvOp>())
      if (graph::roleOf(conv) == graph::Role::Anchor)
        exists = k.mask(boundsOf(k.space.simplify(point), shapeOf(conv)));
  k.when(exists ? exists[0] : exists, [&] {
    store(0, coordinates, value);
    for (auto [number, other] : llvm::enumerate(group.getRoots().drop_front()))
      store(static_cast<int64_t>(number) + 1, coordinates,
            built.at(keyOf(other, k.space.simplify(coordinates))));
  });
}

void Evaluator::store(int64_t result, ArrayRef<Index> coordinates, Val value) {
  Value memory = arguments[group.getNumOperands() + result];
  if (AffineMapAttr tie = graph::destinationOf(group->getResult(result)).map) {
    // A store does nothing outside its memory, but here it must stay inside the result's part of
    // that. Rows beyond the run's own land beyond the cache's new length, where nothing is in use.
    Val inside = k.mask(boundsOf(k.space.simplify(coordinates), shapeOf(group)));
    // Where the result has spare components, its destination has the same ones.
    k.when(inside ? inside[0] : inside,
           [&] { k.store(memory, compose(tie.getValue().getResults(), coordinates), value); });
  } else {
    k.store(memory, coordinates, value);
  }
  checks.checkResult(result, coordinates, value);
}

bool Evaluator::isVisible(Val value) const {
  return value.getParentRegion()->isAncestor(k.getOpBuilder().getInsertionBlock()->getParent());
}

Val Evaluator::compute(Value tensor, ArrayRef<Index> coordinates) {
  if (Value memory = memoryOf(tensor))
    return k.load(memory, coordinates);
  if (TypedAttr literal = graph::literalOf(tensor))
    return k.constant(literal);
  if (auto reader = readers.find(tensor); reader != readers.end())
    return reader->second(coordinates);
  if (auto packed = tensor.getDefiningOp<graph::DequantizeOp>())
    return wrapTo(elementTypeOf(tensor), decode(k, *this, packed, coordinates).value());
  if (auto packing = tensor.getDefiningOp<graph::QuantizeOp>())
    return encode(k, *this, packing, coordinates);
  graph::Definition definition = tensor.getDefiningOp<graph::Computation>().define();
  if (!definition.indices.empty())
    return indexAt(tensor, definition.indices, coordinates);
  if (!definition.reduction.empty())
    return reduceAlone(tensor, definition, coordinates);
  // A phone has no registers for reading every piece of a long concatenation, or of a tree of them.
  if (preferences.branchesToPieces && tensor.getDefiningOp<graph::ConcatOp>() &&
      (definition.accesses.size() > 2 || !extentsOf(tensor).areFixed()))
    return branchToPieces(tensor, definition, coordinates);
  Val result = bodyAt(definition, elementTypeOf(tensor), coordinates);
  checks.checkComputed(tensor, coordinates, result);
  // Without this mark, a driver may fold (x + c) - c to x. The sums of reductions do not get it, so
  // they can still become fused multiply-adds.
  return tensor.getDefiningOp<graph::MapOp>() ? exactly(result) : result;
}

Val Evaluator::reduceAlone(Value tensor, const graph::Definition &definition,
                           ArrayRef<Index> coordinates) {
  Type type = elementTypeOf(tensor);
  Combiner combiner{definition.combiner, type};
  Val identity = combiner.identity(k);
  Val start = dependsOn(coordinates, k.component()) ? k.vec4(identity) : identity;
  return k.loop(definition.reduction.count(), start, [&](Index term, const Vals &sum) -> Vals {
    auto point = joined<Coordinates>(coordinates, k.delinearize(term, definition.reduction));
    return {combiner(sum[0], bodyAt(definition, type, point))};
  })[0];
}

/// Evaluates a concatenation with a branch for each piece, so that a thread reads only the pieces
/// that hold one of its components. The pieces of nested ones follow each other too, since nested
/// branches would each hold a partial result in registers.
Val Evaluator::branchToPieces(Value tensor, const graph::Definition &definition,
                              ArrayRef<Index> coordinates) {
  auto whole = tensor.getDefiningOp<graph::ConcatOp>();
  auto axis = static_cast<int64_t>(whole.getAxis());
  Val result, fill = k.constant(graph::scalarAttr(elementTypeOf(tensor), -0.0));
  std::function<void(graph::ConcatOp, Index, Bounds)> addPieces;
  addPieces = [&](graph::ConcatOp concat, Index position, Bounds bounds) {
    Coordinates within(coordinates);
    Index offset = k.space.constant(0);
    for (Value input : concat.getInputs()) {
      Extent length = extentsOf(input)[axis];
      within[axis] = position - offset;
      bounds.push_back({within[axis], length});
      graph::ResolvedAccess behind = graph::resolveAccess(input, within);
      if (auto nested = behind.source.getDefiningOp<graph::ConcatOp>();
          nested && nested.getAxis() == whole.getAxis() && behind.paddings.empty() &&
          behind.coordinates == within) {
        addPieces(nested, within[axis], bounds);
      } else {
        Val inside = k.mask(bounds);
        auto readPiece = [&] { return select(inside, at(input, within), fill); };
        Val piece = inside ? onlyIf(inside, readPiece, fill, dependsOn(coordinates, k.component()))
                           : readPiece();
        result =
            result ? applyFunction(definition.body, elementTypeOf(tensor), {result, piece}) : piece;
      }
      bounds.pop_back();
      // An offset that varies is summed once, and not again in each coordinate that has it.
      offset = k.space.simplify(offset + length);
      if (!constantOf(offset))
        offset = k.clamp(k.emit(offset), shapeOf(concat)[axis] + 1);
    }
  };
  addPieces(whole, coordinates[axis], {});
  return result;
}

Val Evaluator::indexAt(Value tensor, ArrayRef<Index> indices, ArrayRef<Index> point) {
  if (dependsOn(compose(indices, point), k.component()) ||
      (indices.size() > 1 && dependsOn(point, k.component())))
    return k.vector(kComponents, [&](int64_t component) {
      return indexAt(tensor, indices, k.atComponent(point, component));
    });
  Type type = elementTypeOf(tensor);
  Val result;
  for (auto [position, index] : llvm::enumerate(compose(indices, point))) {
    // A number may need more bits than an index has.
    std::optional<int64_t> number = constantOf(index);
    Val value = number ? convertElement(k.constant(IntegerAttr::get(k.i64, *number)), k.i64, type)
                       : convertElement(k.emitWord(index), k.i32, type);
    if (result) {
      Val asked = k.emit(k.space.linearize(point, shapeOf(tensor)));
      value = select(equal(asked, static_cast<double>(position)), value, result);
    }
    result = value;
  }
  return result;
}

Val Evaluator::bodyAt(const graph::Definition &definition, Type type, ArrayRef<Index> point) {
  Vals elements;
  for (const Access &access : definition.accesses)
    elements.push_back(read(access, point));
  return applyMap(definition.body, elementTypeOf(definition.accesses.back().source), type,
                  elements);
}

Val Evaluator::read(const Access &access, ArrayRef<Index> point) {
  if (!access.gathers.empty())
    return gather(access, point);
  Coordinates coordinates = compose(access.coordinates, point);
  if (Val padded = preferences.samplesImages ? loadPadded(access, coordinates) : Val())
    return padded;
  Val value = at(access.source, coordinates);
  if (!access.fill)
    return value;
  return select(k.mask(access.paddedBounds(coordinates)), value, k.constant(access.fill));
}

void Evaluator::loadAhead(const Access &access, ArrayRef<Index> point) {
  SmallVector<std::pair<Value, Coordinates>> reached;
  auto reach = [&](const Access &next, ArrayRef<Index> from) {
    std::pair place(next.source, k.space.simplify(compose(next.coordinates, from)));
    if (next.gathers.empty() && !next.fill && !llvm::is_contained(reached, place))
      reached.push_back(place);
  };
  reach(access, point);
  for (size_t number = 0; number < reached.size(); ++number) {
    auto [tensor, coordinates] = reached[number];
    if (isa<BlockArgument>(tensor))
      at(tensor, coordinates);
    else if (auto op = tensor.getDefiningOp<graph::Computation>())
      if (graph::Definition definition = op.define(); definition.reduction.empty())
        for (const Access &next : definition.accesses)
          reach(next, coordinates);
  }
}

/// Builds a load that the sampler's zero border pads. It returns null unless the access pads an
/// image with zeros.
Val Evaluator::loadPadded(const Access &access, Coordinates coordinates) {
  auto fill = dyn_cast_if_present<FloatAttr>(access.fill);
  Value image = memoryOf(graph::resolveSource(access.source));
  if (!image || !Layout::of(image).isImage() || !fill || !fill.getValue().isPosZero())
    return {};
  std::optional<Access> behind = padBehindViews(access);
  if (!behind)
    return {};
  coordinates = k.space.simplify(compose(behind->coordinates, coordinates));
  if (llvm::any_of(behind->paddedAxes,
                   [&](int64_t axis) { return dependsOn(coordinates[axis], k.component()); }))
    return {};
  Extents extents = extentsOf(behind->source);
  // The image's border lies at the upper bounds. So a coordinate between the run's size and the
  // bound is moved out to the border.
  for (int64_t axis : behind->paddedAxes) {
    Index &coordinate = coordinates[axis];
    int64_t bound = extents[axis].bound();
    if (!extents[axis].isFixed())
      coordinate = k.clamp(select(k.mask(Bound{coordinate, extents[axis]}), k.emit(coordinate),
                                  static_cast<double>(bound)),
                           bound + 1);
  }
  return k.load(image, coordinates, fill);
}

Val Evaluator::gather(const Access &access, ArrayRef<Index> point) {
  Extents extents = extentsOf(access.source);
  Vals positions;
  for (const Access::Gather &gather : access.gathers) {
    Val index = at(gather.indices, compose(gather.coordinates, point));
    if (elementTypeOf(index) == k.i64)
      index = index.convert<arith::TruncIOp>(k.i32);
    Val extent = k.emit(extents[gather.axis]).convert<arith::IndexCastOp>(k.i32);
    positions.push_back(select(less(index, 0), index + extent, index));
  }

  auto element = [&](Coordinates coordinates, int64_t component) {
    Type indexType = k.getOpBuilder().getIndexType();
    for (auto [gather, position] : llvm::zip_equal(access.gathers, positions))
      coordinates[gather.axis] = k.clamp(position[component].convert<arith::IndexCastOp>(indexType),
                                         extents[gather.axis].bound());
    return at(access.source, coordinates);
  };
  Coordinates coordinates = compose(access.coordinates, point);
  if (std::ranges::none_of(positions, &Val::isVector))
    return element(coordinates, 0);
  return k.vector(kComponents, [&](int64_t component) {
    return element(k.atComponent(coordinates, component), component);
  });
}

void Evaluator::prepareEpilogue(ArrayRef<Value> reduced, ArrayRef<Index> coordinates) {
  DenseSet<Value> epilogue(llvm::from_range, reduced);
  auto isInEpilogue = [&](Value value) { return epilogue.contains(value); };
  for (auto op : group.getBody()->getOps<graph::MapOp>()) {
    if (llvm::none_of(op.getInputs(), isInEpilogue))
      continue;
    epilogue.insert(op);
    for (const Access &access : op.define().accesses)
      if (!isInEpilogue(access.source))
        read(access, coordinates);
  }
}

} // namespace pumice::codegen
