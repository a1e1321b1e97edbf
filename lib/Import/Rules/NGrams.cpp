// TfIdfVectorizer on integers. It compares each window of the words with each n-gram of the pool:
//
//   counts[row, gram] = sum over start of (words[row, start + j * step] == pool[gram, j] for all j)

#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Reductions.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

/// Each pair of a length and a step is a kernel of its own.
constexpr int64_t kMaxComparisons = 1024;

/// Counts in words of [rows, 1, length] the n-grams of [grams, n], as [rows, grams, 1].
Tensor countGrams(Tensor words, Tensor grams, int64_t step) {
  graph::Builder &g = words.getBuilder();
  int64_t n = grams.extent(1).bound();
  Extent starts = max(words.extent(2) - (n - 1) * step, 0);
  Tensor matches = g.scalar(g.i1, 1);
  for (int64_t j : llvm::seq(n))
    matches = min(matches, equal(g.slice(words, 2, j * step, starts), sliceAt(grams, 1, j)));
  return sum(toI32(matches), 2);
}

/// Returns the counts of the pool's n-grams in its own order, as [rows, grams].
Tensor countPool(const Node &n, Tensor words) {
  graph::Builder &g = n.g;
  Shape pool = required(n.integers("pool_int64s"), "pool_int64s");
  Shape starts = required(n.integers("ngram_counts"), "ngram_counts");
  int64_t shortest = n.integer("min_gram_length"), longest = n.integer("max_gram_length");
  int64_t skips = n.integer("max_skip_count");
  if (shortest < 1 || longest < shortest || longest > std::ssize(starts) || skips < 0)
    refuse("its lengths must ascend from 1 to those of the pool, and its skips from 0");
  skips = std::min(skips, words.extent(2).bound());
  if (longest * (skips + 1) > kMaxComparisons)
    unsupported("with more than " + Twine(kMaxComparisons) + " pairs of a length and a skip");
  starts.push_back(std::ssize(pool));

  Values counts;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    int64_t first = starts[length - 1], size = starts[length] - first;
    if (first < 0 || size < 0 || first + size > std::ssize(pool) || size % length != 0)
      refuse("'ngram_counts' does not divide the pool into whole n-grams");
    Tensor grams =
        g.reshape(g.integers(ArrayRef(pool).slice(first, size)), {size / length, length});
    Tensor total = filled(g, {words.extent(0), size / length, 1}, g.i32, 0);
    if (length >= shortest && length <= longest)
      for (int64_t skip = 0; skip <= (length == 1 ? 0 : skips); ++skip)
        total = total + countGrams(words, grams, skip + 1);
    counts.push_back(g.reshape(total, total.extents().part(0, 2)));
  }
  return g.concat(counts, 1);
}

enum class Mode { Counts, Weights, Both };

Tensor vectorize(const Node &n) {
  graph::Builder &g = n.g;
  Tensor input = n.input(0, 1);
  if (input.isFloat() || input.rank() > 2)
    refuse("it takes integers with one or two axes");
  Extent rows = input.rank() == 2 ? input.extent(0) : 1;
  Tensor counts = countPool(n, g.reshape(g.cast(input, g.i64), {rows, 1, input.extent(-1)}));

  // Several n-grams may count towards one column. Each round gathers one of them for each column.
  int64_t grams = counts.extent(1).bound();
  Shape columns = listOf(grams, n.integers("ngram_indexes"), "ngram_indexes");
  if (columns.empty() || *llvm::min_element(columns) < 0)
    refuse("'ngram_indexes' must have entries, and none that is negative");
  int64_t width = std::min(*llvm::max_element(columns), graph::kMaxElements) + 1;
  graph::checkExtents({rows, width});
  SmallVector<Shape> rounds;
  DenseMap<int64_t, size_t> used;
  for (auto [gram, column] : llvm::enumerate(columns)) {
    size_t round = used[column]++;
    if (round == rounds.size())
      rounds.emplace_back(width, grams);
    rounds[round][column] = static_cast<int64_t>(gram);
  }
  counts = g.pad(counts, {0, 0}, {0, 1}, graph::scalarAttr(g.i32, 0));

  using enum Mode;
  auto mode = n.choice<Mode>("mode", {{"TF", Counts}, {"IDF", Weights}, {"TFIDF", Both}});
  // The weights are in the pool's order. One more goes with the padding.
  auto weights = llvm::to_vector_of<float>(n.reals("weights"));
  if (mode == Counts || weights.empty())
    weights.assign(grams, 1);
  if (std::ssize(weights) != grams)
    refuse("'weights' has " + Twine(weights.size()) + " entries, but needs " + Twine(grams));
  weights.push_back(0);

  Tensor result = g.scalar(g.f32, 0);
  for (const Shape &sources : rounds) {
    Tensor found = g.take(counts, g.integers(sources), 1);
    Tensor factors = g.take(vectorOf(g, ArrayRef<float>(weights)), g.integers(sources), 0);
    result = mode == Weights ? select(equal(found, 0.0), result, factors)
                             : result + toF32(found) * factors;
  }
  return input.rank() == 2 ? result : g.reshape(result, {width});
}

Rules rules() { return {{"TfIdfVectorizer", vectorize}}; }

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
