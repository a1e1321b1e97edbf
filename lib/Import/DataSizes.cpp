#include "DataSizes.h"

#include "Importer.h"
#include "SizeRanges.h"
#include "Tabulate.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/Indices/Symbols.h"

#include "llvm/Support/SaveAndRestore.h"

namespace pumice::onnx {
namespace {

using graph::MapOp;

/// What a read-back tells apart. Shifted to start at 0, it fills a variable's 31 bits.
constexpr Interval kReadable{-(1 << 30), (1 << 30) - 1};
/// Bounds that allow a result more elements than this are too loose to be preferred to the user's.
constexpr double kMaxVolume = 1 << 26;
/// No shape or list of parts is longer, and each entry may cost a read-back.
constexpr int64_t kMaxListLength = 1024;
/// How far back terms are collected, to see whether they cancel.
constexpr int kMaxTermDepth = 8;

bool isBounded(Interval range) { return range.min > kReadable.min && range.max < kReadable.max; }

Extent liesIn(const Extent &value, Interval range) {
  return min(isLess(range.min - 1, value), isLess(value, range.max + 1));
}

std::string describeMiss(const Extent &size, Interval range) {
  return llvm::formatv("a size would be {0}, outside {1}..{2}\n  give inputs that the model is "
                       "made for",
                       shown(size), range.min, range.max);
}

/// An integer as a known part, plus multiples of scalars.
struct Terms {
  void add(Value scalar, int64_t sign, int depth) {
    if (auto value = values.find(scalar); value != values.end()) {
      known = known + value->second * sign;
      return;
    }
    auto map = scalar.getDefiningOp<MapOp>();
    bool widens = graph::mapOf(scalar, Function::Cast) && elementTypeOf(scalar).isInteger(64) &&
                  elementTypeOf(map.getOperand(0)).isInteger(32);
    bool subtracts = !!graph::mapOf(scalar, Function::Sub);
    if (depth == kMaxTermDepth || !(widens || subtracts || graph::mapOf(scalar, Function::Add))) {
      factors[scalar] += sign;
      return;
    }
    for (auto [position, operand] : llvm::enumerate(map.getInputs()))
      add(operand, subtracts && position > 0 ? -sign : sign, depth + 1);
  }

  const DenseMap<Value, Extent> &values;
  Extent known;
  llvm::MapVector<Value, int64_t> factors;
};

unsigned numberOf(Index symbol) { return cast<AffineSymbolExpr>(symbol).getPosition(); }

SmallVector<graph::ReadSizeOp> findUnusedReads(ModuleOp module) {
  SmallVector<graph::ReadSizeOp> reads;
  module.walk([&](graph::ReadSizeOp read) { reads.push_back(read); });
  if (reads.empty())
    return reads;
  llvm::SetVector<Attribute> mentions;
  module.getBodyRegion().walk([&](Operation *op) {
    mentions.insert(op->getAttrDictionary());
    for (Type type : op->getResultTypes())
      mentions.insert(TypeAttr::get(type));
  });
  DenseSet<int64_t> used;
  for (Index variable :
       graph::variablesOf(ArrayAttr::get(module.getContext(), mentions.getArrayRef())))
    used.insert(numberOf(variable));
  llvm::erase_if(reads, [&](graph::ReadSizeOp read) {
    return used.contains(static_cast<int64_t>(read.getVariable()));
  });
  return reads;
}

} // namespace

bool isKnownInput(const Node &n, size_t position) {
  return !n.hasInput(position) || n.isConstant(position) || graph::sizesOf(n[position]);
}

DataSizes::DataSizes(const Node &n) : n(n), memory(n.getImporter().memory.sizes), g(n.g) {
  g.keepFp32();
}

Value DataSizes::extract(Value tensor, int64_t position) {
  // A conversion from float64 that is repeated here is not the rule's own.
  llvm::SaveAndRestore ignored(n.getImporter().hasCastDoubles);
  IndexSpace space(g.getContext());
  return memory.scalars.extract(g, tensor,
                                space.delinearize(space.constant(position), extentsOf(tensor)));
}

SmallVector<Tensor> DataSizes::scalarsOf(Tensor list) {
  int64_t length = fixed(list.extents().count(), "a number of axes");
  if (length > kMaxListLength)
    unsupported("with " + Twine(length) + " sizes that depend on data");
  return llvm::map_to_vector(llvm::seq(length),
                             [&](int64_t position) { return n.g.wrap(extract(list, position)); });
}

SmallVector<Tensor> DataSizes::integersOf(size_t position) {
  if (n[position].isFloat())
    refuse("input " + Twine(position) + " must hold integers");
  return scalarsOf(n.g.cast(n[position], n.g.i64));
}

/// Returns the scalar that is to be read next in order to know `scalar`, or null if it is known.
/// That is an earlier one if `scalar` depends on no other, and it has bounds.
Value DataSizes::findUnknown(Value scalar, Visited &visited) {
  if (memory.values.contains(scalar))
    return {};
  if (Value found = visited.lookup(scalar))
    return found;
  llvm::SmallSetVector<Value, 2> unknowns;
  auto map = scalar.getDefiningOp<MapOp>();
  if (std::optional<Extents> sizes = graph::sizesOf(scalar)) {
    memory.values[scalar] = sizes->front();
  } else if (map && llvm::any_of(map.getInputs(), graph::isFloat)) {
    tabulate(scalar);
  } else if (map) {
    for (Value operand : map.getInputs())
      if (Value unknown = findUnknown(operand, visited))
        unknowns.insert(unknown);
    if (std::optional<Extent> value = fold(map))
      memory.values[scalar] = *value;
  }
  if (memory.values.contains(scalar))
    return {};
  return visited[scalar] =
             unknowns.size() == 1 && isBounded(estimate(unknowns[0])) ? unknowns[0] : scalar;
}

/// Finds the formula, or else the range, of an integer that is computed from shapes through floats.
void DataSizes::tabulate(Value scalar) {
  if (memory.ranges.contains(scalar))
    return;
  llvm::SaveAndRestore ignored(n.getImporter().hasCastDoubles);
  std::optional<IntegerTable> table = tabulateInteger(g.wrap(scalar));
  if (!table)
    return;
  auto [least, most] = std::ranges::minmax(table->values);
  Interval range{std::clamp(least, kReadable.min, kReadable.max),
                 std::clamp(most, kReadable.min, kReadable.max)};
  memory.ranges[scalar] = range;
  if (std::optional<Extent> formula = isBounded(range) ? findFormula(*table) : std::nullopt)
    memory.values[scalar] = *formula;
}

/// Evaluates an op on integers if its operands are known, or if the unknown ones cancel, as in
/// (start + 8) - start.
std::optional<Extent> DataSizes::fold(MapOp map) {
  if (llvm::all_of(map.getInputs(), [&](Value input) { return memory.values.contains(input); })) {
    Values inputs = llvm::map_to_vector(map.getInputs(), [&](Value input) -> Value {
      return g.cast(g.integer(memory.values[input]), elementTypeOf(input));
    });
    if (map.getFunction() == Function::Bitcast)
      return std::nullopt;
    std::optional<Extents> sizes =
        graph::sizesOf(g.map(map.getFunction(), inputs, elementTypeOf(map)));
    return sizes ? std::optional(sizes->front()) : std::nullopt;
  }
  if (map.getFunction() != Function::Sub)
    return std::nullopt;
  Terms terms{memory.values};
  terms.add(map.getResult(), 1, 0);
  bool cancel = llvm::all_of(terms.factors, [](const auto &term) { return term.second == 0; });
  return cancel ? std::optional(terms.known) : std::nullopt;
}

Interval DataSizes::estimate(Value scalar) const {
  if (auto exact = memory.ranges.find(scalar); exact != memory.ranges.end())
    return exact->second;
  auto readable = [](double end) {
    return static_cast<int64_t>(std::clamp<double>(end, kReadable.min, kReadable.max));
  };
  graph::ElementRange range = SizeRanges().of(scalar);
  return {readable(range.min), readable(range.max)};
}

std::optional<Extent> DataSizes::known(Tensor integer) {
  Value scalar = extract(integer);
  Visited visited;
  return findUnknown(scalar, visited) ? std::nullopt : std::optional(memory.values[scalar]);
}

Interval DataSizes::rangeOf(Tensor integer) {
  std::optional<Extent> value = known(integer);
  return value ? value->range() : estimate(extract(integer));
}

bool DataSizes::hasBound(Tensor integer) { return rangeOf(integer).max < kReadable.max; }

/// Returns the scalar's value, which is saturated if it lies beyond kReadable.
Extent DataSizes::read(Value scalar) {
  while (true) {
    Visited visited;
    Value unknown = findUnknown(scalar, visited);
    if (!unknown)
      return memory.values[scalar];
    if (!memory.reads.contains(unknown))
      memory.reads[unknown] = g.readSize(unknown, kReadable);
    Extent value = memory.reads[unknown];
    Interval range = estimate(unknown);
    if (!isBounded(range))
      return value;
    memory.values[unknown] = enforce(value, {range});
  }
}

// A variable of its own gives the result a typical size, and keeps later extents short.
Extent DataSizes::clamp(const Extent &value, Interval range) {
  Extent clamped = min(max(value, range.min), range.max);
  MLIRContext *context = g.getContext();
  if (clamped == value || graph::followsFromInputs(graph::toAttr({clamped}, context)))
    return clamped;
  auto [entry, isNew] = memory.variables.try_emplace(clamped.toIndex(context));
  if (isNew) {
    // Symbols are never negative.
    auto [least, most] = clamped.range();
    int64_t lift = std::max<int64_t>(-least, 0);
    Extent variable = graph::addVariable(context, {least + lift, most + lift});
    g.getRewriter().create<graph::AssignOp>(g.getLocation(),
                                            graph::toAttr({clamped + lift}, context).getValue(),
                                            numberOf(variable.toIndex(context)));
    entry->second = variable - lift;
  }
  return entry->second;
}

Extent DataSizes::enforce(const Extent &size, const Limit &limit) {
  if (limit.isGiven)
    g.require(isLess(size, limit.range.max + 1), n.describeExcess("a size", size, limit.range.max));
  g.require(liesIn(size, limit.range), describeMiss(size, limit.range));
  return clamp(size, limit.range);
}

Extent DataSizes::readClamped(Tensor integer, Interval range) {
  Interval own = rangeOf(integer);
  return clamp(read(extract(integer)), {std::clamp(own.min, range.min, range.max),
                                        std::clamp(own.max, range.min, range.max)});
}

Extent DataSizes::readWithin(Tensor integer, Interval range, const Twine &rule) {
  Value scalar = extract(integer);
  Extent value = read(scalar);
  g.require(liesIn(value, range), rule + ", but is " + shown(value));
  Interval own = rangeOf(integer);
  Extent checked = enforce(value, {{std::clamp(own.min, range.min, range.max),
                                    std::clamp(own.max, range.min, range.max)}});
  return memory.values[scalar] = checked;
}

SmallVector<DataSizes::Limit> DataSizes::findLimits(ArrayRef<Tensor> integers,
                                                    std::optional<int64_t> ceiling) {
  SmallVector<Limit> limits;
  double volume = 1;
  bool isLoose = false;
  for (Tensor integer : integers) {
    Limit &limit = limits.emplace_back(Limit{rangeOf(integer)});
    int64_t &most = limit.range.max;
    if (most >= kReadable.max && !known(integer)) {
      limit.isGiven = !ceiling || n.maxSize().value_or(*ceiling) < *ceiling;
      most = limit.isGiven ? n.requireMaxSize("a size") : *ceiling;
      isLoose |= !limit.isGiven;
    }
    most = std::clamp<int64_t>(most, 0, ceiling.value_or(INT64_MAX));
    volume *= static_cast<double>(std::max<int64_t>(most, 1));
  }
  std::optional<int64_t> given = n.ownMaxSize();
  if (volume > kMaxVolume)
    given = isLoose ? n.requireMaxSize("a size") : n.maxSize();
  for (Limit &limit : limits) {
    if (given && *given < limit.range.max)
      limit = {{limit.range.min, *given}, /*isGiven=*/true};
    limit.range.min = std::clamp<int64_t>(limit.range.min, 0, limit.range.max);
  }
  auto multiply = [](double count, const Limit &limit) {
    return count * static_cast<double>(limit.range.max);
  };
  if (llvm::any_of(limits, [](const Limit &limit) { return limit.isGiven; }) &&
      std::accumulate(limits.begin(), limits.end(), 1.0, multiply) > graph::kMaxElements)
    refuse("its " + Twine(limits.size()) +
           " sizes together could give over 2^31 elements\n  give "
           "it a lower bound in max_sizes=, or fix the input with its sizes by values=");
  return limits;
}

Extents DataSizes::readSizes(ArrayRef<Tensor> integers, std::optional<int64_t> ceiling) {
  Extents sizes;
  SmallVector<Limit> limits = findLimits(integers, ceiling);
  for (auto [integer, limit] : llvm::zip_equal(integers, limits)) {
    Value scalar = extract(integer);
    Extent size = read(scalar);
    if (!graph::followsFromInputs(graph::toAttr({size}, g.getContext()))) {
      size = enforce(size, limit);
      memory.values[scalar] = size;
    }
    sizes.push_back(size);
  }
  return sizes;
}

Extent DataSizes::readCount(Tensor integer) {
  if (rangeOf(integer).min >= 0)
    return readSizes(integer)[0];
  Limit limit = findLimits(integer, {})[0];
  Extent count = max(read(extract(integer)), 0);
  bool isShape = graph::followsFromInputs(graph::toAttr({count}, g.getContext()));
  return isShape ? count : enforce(count, limit);
}

void limitOutputs(const Node &n, MutableArrayRef<Value> outputs, ArrayRef<Index> earlier) {
  int64_t most = *n.ownMaxSize();
  for (Value &output : outputs) {
    if (!output || !isa<RankedTensorType>(output.getType()))
      continue;
    Extents extents = extentsOf(output);
    for (Extent &extent : extents) {
      if (llvm::all_of(graph::variablesOf(graph::toAttr({extent}, n.g.getContext())),
                       [&](Index variable) { return llvm::is_contained(earlier, variable); }))
        continue;
      n.g.require(isLess(extent, most + 1), n.describeExcess("a size", extent, most));
      extent = min(extent, most);
    }
    output = n.g.view(output, extents, n.g.axes(rankOf(output)));
  }
}

void eraseUnusedReads(ModuleOp module) {
  // What was computed for one read-back may have been the only user of another.
  for (SmallVector<graph::ReadSizeOp> unused; !(unused = findUnusedReads(module)).empty();) {
    llvm::SetVector<func::FuncOp> functions;
    for (graph::ReadSizeOp read : unused) {
      functions.insert(read->getParentOfType<func::FuncOp>());
      read.erase();
    }
    for (func::FuncOp function : functions)
      graph::eraseDeadOps(function);
  }
}

} // namespace pumice::onnx
