#include "pumice/Kernel/Builder.h"

#include "pumice/Graph/Indices/Symbols.h"

namespace pumice::kernel {

Interval Builder::rangeOf(Value value) const {
  const Interval unknown{0, graph::kMaxElements};
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return {*constant, *constant};
  if (scf::ForOp loop = scf::getForInductionVarOwner(value)) {
    int64_t first = rangeOf(loop.getLowerBound()).min;
    return {first, std::max(first, rangeOf(loop.getUpperBound()).max - 1)};
  }
  if (!value.getDefiningOp())
    return unknown;
  if (auto size = value.getDefiningOp<SizeOp>())
    return {size.getMinAttr().getInt(), size.getMaxAttr().getInt()};
  LaunchAttr launch = launchOf(kernel);
  auto below = [](int64_t extent) { return Interval{0, extent - 1}; };
  int64_t threads = launch.getThreads(), subgroupSize = launch.getSubgroupSize();
  return TypeSwitch<Operation *, Interval>(value.getDefiningOp())
      .Case([&](LaneOp) { return below(kComponents); })
      .Case([&](ThreadIdOp) { return below(threads); })
      .Case([&](GroupIdOp id) { return below(launch.getGroupsAlong(id.getAxisAttr().getInt())); })
      .Case([&](SubgroupIdOp) { return below(threads / std::max<int64_t>(subgroupSize, 1)); })
      .Case([&](SubgroupThreadIdOp) { return subgroupSize ? below(subgroupSize) : unknown; })
      .Case([&](arith::MinUIOp op) {
        std::optional<int64_t> limit = getConstantIntValue(op.getRhs());
        return limit && *limit >= 0 ? Interval{0, *limit} : unknown;
      })
      .Default(unknown);
}

Index Builder::variable(Value value) {
  bool isComponent = value.getDefiningOp<LaneOp>();
  Index &known = isComponent ? componentVariable : variables[value];
  if (!known) {
    known = space.addVariable(rangeOf(value));
    values.push_back(value);
  }
  return known;
}

Index Builder::variableFor(Index symbol) {
  if (!sizes.contains(symbol)) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(&kernel.front());
    auto [min, max] = space.range(symbol);
    int64_t number = llvm::find(symbols, symbol) - symbols.begin();
    sizes[symbol] = variable(create<SizeOp>(builder.getIndexType(), number, min, max));
  }
  return sizes.at(symbol);
}

Index Builder::placeholder(int64_t extent) {
  values.emplace_back();
  return space.addVariable({0, extent - 1});
}

Index Builder::component() {
  if (componentVariable)
    return componentVariable;
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(&kernel.front());
  return variable(create<LaneOp>(builder.getIndexType()));
}

Index Builder::threadBySubgroup() {
  int64_t size = launchOf(kernel).getSubgroupSize();
  if (size == 0)
    return thread();
  Index first = subgroup() * size;
  return first + subgroupThread();
}

Index Builder::clamp(Index index, int64_t extent) {
  index = space.simplify(index);
  return space.range(index).within(extent) ? index : clamp(emit(index), extent);
}

Index Builder::clamp(Val index, int64_t extent) {
  return variable(binary<arith::MinUIOp>(index, static_cast<double>(extent - 1)));
}

Coordinates Builder::delinearize(Index position, const Extents &extents) {
  if (extents.areFixed())
    return space.delinearize(clamp(position, extents.count().bound()), extents);
  Coordinates coordinates = space.delinearize(position, extents);
  for (auto [coordinate, extent] : llvm::zip_equal(coordinates, extents))
    coordinate = extent.isFixed() ? clamp(coordinate, extent.bound())
                                  : clamp(emit(coordinate), extent.bound());
  return coordinates;
}

Coordinates Builder::atComponent(ArrayRef<Index> coordinates, int64_t position) {
  return space.simplify(substitute(coordinates, component(), space.constant(position)));
}

Val Builder::emit(Index index) { return emitSimplified(space.simplify(index)); }

Val Builder::emitSimplified(Index index) {
  if (std::optional<int64_t> value = constantOf(index))
    return constant(builder.getIndexType(), static_cast<double>(*value));
  if (isa<AffineSymbolExpr>(index))
    index = variableFor(index);
  if (auto variable = dyn_cast<AffineDimExpr>(index))
    return wrap(values[variable.getPosition()]);
  auto operation = cast<AffineBinaryOpExpr>(index);
  Val a = emitSimplified(operation.getLHS()), b = emitSimplified(operation.getRHS());
  if (index.getKind() == AffineExprKind::Add)
    return a + b;
  if (index.getKind() == AffineExprKind::Mul)
    return a * b;
  if (space.range(operation.getRHS()).min < 1)
    b = max(b, 1);
  // Index division rounds down, even for a negative dividend. So add enough multiples of the
  // divisor to make the dividend non-negative, divide unsigned, and subtract them from the
  // quotient.
  int64_t divisor = std::max<int64_t>(space.range(operation.getRHS()).min, 1);
  auto multiples = static_cast<double>(
      ceilDiv(std::max<int64_t>(-space.range(operation.getLHS()).min, 0), divisor));
  Val nonNegative = a + b * multiples;
  if (index.getKind() == AffineExprKind::Mod)
    return binary<arith::RemUIOp>(nonNegative, b);
  return binary<arith::DivUIOp>(nonNegative, b) - multiples;
}

bool Builder::isUniform(const Bound &bound, Index variable) const {
  return !dependsOn(space.simplify(floorDiv(bound.index, bound.extent)), variable);
}

Val Builder::holds(const Bound &bound) {
  if (space.alwaysHolds(bound))
    return constant(i1, 1);
  Val index = emit(bound.index);
  return lessUnsigned(index, emit(bound.extent));
}

Val Builder::mask(ArrayRef<Bound> bounds) {
  Val all;
  for (const Bound &bound : bounds) {
    if (space.alwaysHolds(bound))
      continue;
    auto inComponent = [&](int64_t position) {
      return holds({atComponent(bound.index, position)[0], bound.extent});
    };
    Val one = isUniform(bound, component()) ? inComponent(0) : vector(kComponents, inComponent);
    all = all ? all & one : one;
  }
  return all;
}

void Builder::launch(int64_t threads, const Extent &groups, int64_t subgroupSize, int64_t maxGroups,
                     function_ref<void(Index group)> body) {
  MLIRContext *context = builder.getContext();
  int64_t most = groups.bound(), height = ceilDiv(most, maxGroups), width = ceilDiv(most, height);
  AffineMapAttr needed;
  if (!groups.isFixed())
    needed = graph::renumberSymbols(graph::toAttr({groups}, context), symbols);
  kernel->setAttr(kLaunch,
                  LaunchAttr::get(context, threads, builder.getDenseI64ArrayAttr({width, height}),
                                  subgroupSize, needed));
  auto id = [&](int64_t axis) { return variable(create<GroupIdOp>(builder.getIndexType(), axis)); };
  Index row = height > 1 ? id(1) : space.constant(0);
  Index group = row * width + id(0);
  when(mask({{group, groups}}), [&] { body(clamp(group, most)); });
}

Vals Builder::loop(const Extent &count, ArrayRef<Val> values,
                   function_ref<Vals(Index, Vals)> body) {
  return loop(count.toIndex(space.getContext()), count.bound(), values, body);
}

Vals Builder::loop(Index count, int64_t most, ArrayRef<Val> values,
                   function_ref<Vals(Index, Vals)> body) {
  std::optional<int64_t> fixed = constantOf(space.simplify(count));
  if (most < 1 || (fixed && fixed <= 1))
    return unroll(std::clamp<int64_t>(fixed.value_or(0), 0, 1), values, body);
  // Clamping the count lets rangeOf() find the range of the induction variable.
  Val first = emit(space.constant(0)), end = emit(fixed ? count : clamp(emit(count), most + 1));
  auto op = create<scf::ForOp>(first, end, emit(space.constant(1)), SmallVector<Value>(values),
                               [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(op.getBody());
  Vals next = body(variable(op.getInductionVar()), wrapAll(op.getRegionIterArgs()));
  create<scf::YieldOp>(SmallVector<Value>(next.begin(), next.end()));
  return wrapAll(op.getResults());
}

Vals Builder::unroll(int64_t count, ArrayRef<Val> values, function_ref<Vals(Index, Vals)> body) {
  Vals current(values);
  for (int64_t step : llvm::seq(count))
    current = body(space.constant(step), current);
  return current;
}

void Builder::repeat(const Extent &count, function_ref<void(Index)> body) {
  loop(count, {}, [&](Index step, const Vals &) {
    body(step);
    return Vals();
  });
}

void Builder::flag(int64_t number, Val failed) {
  Val any = anyComponent(failed);
  FlagOp &last = lastFlags[{builder.getInsertionBlock(), number}];
  if (last) {
    any = wrap(last.getFailed()) | any;
    last.erase();
  }
  last = create<FlagOp>(number, any);
}

std::pair<AffineMap, SmallVector<Value>> Builder::toMap(ArrayRef<Index> coordinates) {
  Coordinates simplified = space.simplify(coordinates);
  for (Index &coordinate : simplified)
    coordinate = replaceSymbols(coordinate, [&](Index symbol) { return variableFor(symbol); });
  auto map = AffineMap::get(values.size(), 0, simplified, space.getContext());
  llvm::SmallBitVector unused = getUnusedDimsBitVector(map);
  SmallVector<Value> used;
  for (auto [position, value] : llvm::enumerate(values))
    if (!unused[position])
      used.push_back(value);
  return {compressDims(map, unused), used};
}

Val Builder::load(Value tensor, ArrayRef<Index> coordinates, TypedAttr fill) {
  Type type = arithmeticType(elementTypeOf(tensor));
  if (dependsOn(space.simplify(coordinates), component()))
    type = VectorType::get(kComponents, type);
  auto [map, operands] = toMap(coordinates);
  return wrap(create<LoadOp>(type, tensor, map, operands, fill ? toArithmetic(fill) : fill));
}

void Builder::store(Value tensor, ArrayRef<Index> coordinates, Val value) {
  auto [map, operands] = toMap(coordinates);
  create<StoreOp>(dependsOn(coordinates, component()) ? vec4(value) : value[0], tensor, map,
                  operands);
}

Value Builder::shared(Type element, int64_t count) {
  return create<SharedOp>(MemRefType::get(count, element));
}

Val Builder::read(Value buffer, Index position, Type type) {
  return wrap(create<BufferLoadOp>(type ? type : elementTypeOf(buffer), buffer, emit(position)));
}

void Builder::write(Value buffer, Index position, Val value) {
  create<BufferStoreOp>(value, buffer, emit(position));
}

} // namespace pumice::kernel
