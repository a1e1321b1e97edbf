// Searches for sizes that meet some conditions, by branch and bound:
//
// 1. Take the question, and the conditions that are linked to it through their variables.
// 2. Evaluate them in interval arithmetic, over a box that has a range for each variable.
// 3. Drop the box if a condition fails everywhere in it, and stop if all hold everywhere.
// 4. Otherwise halve the first range that has several values. The question's variables come first,
//    so that a contradiction shows before any other variable is split.

#include "pumice/Graph/Indices/SizeFacts.h"

#include "pumice/Graph/Indices/Symbols.h"

namespace pumice::graph {
namespace {

/// A search gives up after this many boxes. One variable takes about two for each of its bits.
constexpr int kMaxBoxes = 4096;

Coordinates variablesIn(ArrayRef<Index> indices) {
  return variablesOf(AffineMapAttr::get(toMap(0, indices, indices.front().getContext())));
}

bool isPoint(Interval range) { return range.min == range.max; }

Interval atCorners(Interval a, Interval b, auto apply) {
  auto [min, max] = std::minmax(
      {apply(a.min, b.min), apply(a.min, b.max), apply(a.max, b.min), apply(a.max, b.max)});
  return {min, max};
}

/// Evaluates expressions over a box. Unlike IndexSpace::range(), it looks into min and max symbols,
/// and is exact once each variable has one value.
class BoxEvaluator {
public:
  BoxEvaluator(ArrayRef<Index> variables, ArrayRef<Interval> box) {
    for (auto [variable, range] : llvm::zip_equal(variables, box))
      known[variable] = range;
  }

  Interval evaluate(Index index) {
    if (std::optional<int64_t> value = constantOf(index))
      return {*value, *value};
    if (auto binary = dyn_cast<AffineBinaryOpExpr>(index))
      return combine(index.getKind(), evaluate(binary.getLHS()), evaluate(binary.getRHS()));
    if (auto found = known.find(index); found != known.end())
      return found->second;
    SymbolAttr symbol = lookUpSymbol(index);
    AffineMap both = (symbol.getLargest() ? symbol.getLargest() : symbol.getSmallest()).getValue();
    Interval a = evaluate(both.getResult(0)), b = evaluate(both.getResult(1));
    Interval range = atCorners(a, b, [&](int64_t x, int64_t y) {
      return symbol.getLargest() ? std::max(x, y) : std::min(x, y);
    });
    return known[index] = {std::max(range.min, symbol.getMin()),
                           std::min(range.max, symbol.getMax())};
  }

private:
  static Interval combine(AffineExprKind kind, Interval a, Interval b) {
    if (kind == AffineExprKind::Add)
      return atCorners(a, b, std::plus());
    if (kind == AffineExprKind::Mul)
      return atCorners(a, b, std::multiplies());
    b = {std::max<int64_t>(b.min, 1), std::max<int64_t>(b.max, 1)};
    Interval quotient = atCorners(a, b, [](int64_t x, int64_t y) { return floorDiv(x, y); });
    if (kind != AffineExprKind::Mod)
      return quotient;
    if (isPoint(b) && isPoint(quotient))
      return {a.min - quotient.min * b.min, a.max - quotient.min * b.min};
    return {0, b.max - 1};
  }

  DenseMap<Index, Interval> known;
};

/// In rising order of hope.
enum class Truth { Never, Maybe, Always };

Truth differsFrom(Interval range, int64_t value) {
  if (value < range.min || value > range.max)
    return Truth::Always;
  return isPoint(range) ? Truth::Never : Truth::Maybe;
}

Truth equals(Interval range, int64_t value) {
  if (value < range.min || value > range.max)
    return Truth::Never;
  return isPoint(range) ? Truth::Always : Truth::Maybe;
}

/// Returns the conditions that are linked to `variables`, and adds their other variables to those.
Coordinates findLinked(ArrayRef<Index> conditions, llvm::SetVector<Index> &variables) {
  llvm::SetVector<Index> linked;
  auto uses = llvm::map_to_vector(conditions, [](Index each) { return variablesIn(each); });
  for (size_t next = 0; next < variables.size(); ++next)
    for (auto [condition, own] : llvm::zip_equal(conditions, uses))
      if (llvm::is_contained(own, variables[next]) && linked.insert(condition))
        variables.insert(own.begin(), own.end());
  return Coordinates(linked.begin(), linked.end());
}

} // namespace

void SizeFacts::addCacheLength(Index length) {
  for (Index variable : variablesIn(length))
    cacheLengths.insert(variable);
}

bool SizeFacts::followsCache(const Extent &extent) const {
  return !extent.isFixed() && llvm::any_of(variablesIn(extent.toIndex(nullptr)),
                                           [&](Index each) { return cacheLengths.contains(each); });
}

bool SizeFacts::mayStretch(const Extent &own, const Extent &other) {
  if (own == other || other == 1 || own.range().min > 1 || own.range().max < 1)
    return false;
  if (own.isFixed())
    return true;
  Index index = own.toIndex(nullptr);
  std::pair question(index, other.toIndex(index.getContext()));
  if (!answers.contains(question))
    answers[question] = search(question.first, question.second);
  return answers[question];
}

bool SizeFacts::reconsider() {
  bool matters = false;
  for (auto &[question, answer] : answers) {
    auto [own, other] = question;
    if (answer && !search(own, other)) {
      answer = false;
      matters |= followsFromInputs(AffineMapAttr::get(toMap(0, {own, other}, own.getContext())));
    }
  }
  return matters;
}

bool SizeFacts::search(Index own, Index other) const {
  llvm::SetVector<Index> variables;
  for (Index index : {own, other})
    for (Index variable : variablesIn(index))
      variables.insert(variable);
  Coordinates linked = findLinked(conditions.getArrayRef(), variables);

  IndexSpace space(own.getContext());
  SmallVector<SmallVector<Interval>> boxes;
  boxes.push_back(llvm::map_to_vector(variables, [&](Index each) { return space.range(each); }));
  for (int count = 0; count < kMaxBoxes && !boxes.empty(); ++count) {
    SmallVector<Interval> box = boxes.pop_back_val();
    BoxEvaluator at(variables.getArrayRef(), box);
    Truth truth = std::min(equals(at.evaluate(own), 1), differsFrom(at.evaluate(other), 1));
    for (size_t next = 0; next < linked.size() && truth != Truth::Never; ++next)
      truth = std::min(truth, differsFrom(at.evaluate(linked[next]), 0));
    if (truth == Truth::Never)
      continue;
    Interval *wide = llvm::find_if_not(box, isPoint);
    if (truth == Truth::Always || wide == box.end())
      return true;
    auto [least, most] = *wide;
    int64_t middle = least + (most - least) / 2;
    for (Interval half : {Interval{middle + 1, most}, Interval{least, middle}}) {
      *wide = half;
      boxes.push_back(box);
    }
  }
  return !boxes.empty();
}

} // namespace pumice::graph
