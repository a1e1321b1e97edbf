// Imports Einsum by contracting two operands at a time:
//
//   einsum("bqhd,bkhd->bhqk", q, k)  ->  matmul(transpose(q), transpose(k))
//
// 1. Take each operand's diagonals, and drop its axes of length 1.
// 2. Greedily pick the pair of operands with the smallest result.
// 3. Sort their labels into batch, M, N and K, and build a matmul. Repeat until one operand is
//    left.
// 4. Sum over the labels that the output lacks, and transpose to its order.

#include "../Formulas/Elements.h"
#include "../Formulas/Reductions.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

/// A subscript letter. An axis of an ellipsis is a negative number, which counts from its end.
using Label = int64_t;
using Labels = SmallVector<Label>;

/// The search for the cheapest contraction tries every pair among this many operands.
constexpr size_t kMaxSearched = 12;

/// A tensor with a distinct label on each axis.
struct Term {
  Tensor tensor;
  Labels labels;

  bool has(Label label) const { return llvm::is_contained(labels, label); }
  int64_t axisOf(Label label) const { return llvm::find(labels, label) - labels.begin(); }
  Extents extentsOf(ArrayRef<Label> wanted) const {
    Extents extents;
    for (Label label : wanted)
      extents.push_back(has(label) ? tensor.extent(axisOf(label)) : 1);
    return extents;
  }

  /// Returns the tensor with its axes in the order `wanted`, which must include all its labels. Any
  /// other label gets an extent of 1.
  Tensor arranged(ArrayRef<Label> wanted) const {
    Shape order;
    for (Label label : wanted)
      if (has(label))
        order.push_back(axisOf(label));
    graph::Builder &g = tensor.getBuilder();
    return g.reshape(g.transpose(tensor, order), extentsOf(wanted));
  }

  /// Sums over the axes that are not kept.
  Term reducedTo(ArrayRef<Label> kept) const {
    Shape axes;
    Labels rest;
    for (Label label : labels) {
      if (llvm::is_contained(kept, label))
        rest.push_back(label);
      else
        axes.push_back(axisOf(label));
    }
    return {tensor.getBuilder().reshape(sum(tensor, axes), extentsOf(rest)), rest};
  }
};

int64_t countLetters(StringRef subscripts) { return llvm::count_if(subscripts, llvm::isAlpha); }

Labels parseSubscripts(StringRef subscripts, int64_t ellipsisAxes) {
  auto [before, after] = subscripts.split("...");
  if (!llvm::all_of(before, llvm::isAlpha) || !llvm::all_of(after, llvm::isAlpha))
    refuse("the subscripts '" + subscripts + "' must be letters, with one '...' at most");
  Labels labels(before.begin(), before.end());
  if (subscripts.contains("..."))
    llvm::append_range(labels, llvm::seq<Label>(-ellipsisAxes, 0));
  labels.append(after.begin(), after.end());
  return labels;
}

class Einsum {
public:
  explicit Einsum(const Node &n) : g(n.g) {
    std::string equation = n.string("equation", "").str();
    std::erase(equation, ' ');
    auto [left, right] = StringRef(equation).split("->");
    SmallVector<StringRef> operands;
    left.split(operands, ',');
    if (operands.size() != n.inputCount())
      refuse("the equation '" + equation + "' is not one for " + Twine(n.inputCount()) + " inputs");

    int64_t ellipsisAxes = 0;
    SmallVector<Labels> labels;
    for (auto [position, subscripts] : llvm::enumerate(operands)) {
      int64_t unnamed = std::max<int64_t>(n[position].rank() - countLetters(subscripts), 0);
      addExtents(n[position], labels.emplace_back(parseSubscripts(subscripts, unnamed)),
                 subscripts);
      ellipsisAxes = std::max(ellipsisAxes, unnamed);
    }
    for (auto [position, own] : llvm::enumerate(labels))
      addTerm(n[position], own);

    // Without an arrow, the output has the letters that appear exactly once, in ASCII order.
    std::string implicit = "...";
    for (char letter = 'A'; letter <= 'z'; ++letter)
      if (llvm::isAlpha(letter) && left.count(letter) == 1)
        implicit += letter;
    output = parseSubscripts(StringRef(equation).contains("->") ? right : implicit, ellipsisAxes);
    for (Label label : output)
      if (label > 0 && (llvm::count(output, label) > 1 || !left.contains(static_cast<char>(label))))
        refuse("the result of '" + equation + "' repeats a letter, or has one that no input has");
  }

  Tensor evaluate() {
    while (terms.size() > 1) {
      auto [first, second] = cheapestPair();
      terms[first] = multiply(terms[first], terms[second], neededBeyond(first, second));
      terms.erase(terms.begin() + second);
    }
    return terms[0].reducedTo(output).arranged(output);
  }

private:
  /// Broadcasts an operand's extents with those that its labels have so far.
  void addExtents(Tensor x, ArrayRef<Label> labels, StringRef subscripts) {
    if (std::ssize(labels) != x.rank())
      refuse("the subscripts '" + subscripts + "' do not suit the shape " + shown(x.extents()));
    for (auto [label, extent] : llvm::zip_equal(labels, x.extents())) {
      if (extent == 1)
        continue;
      Extent &known = extents.try_emplace(label, extent).first->second;
      if (known.isFixed() && extent.isFixed() && known != extent)
        refuse("the subscripts '" + subscripts + "' give an axis of " + shown(known) +
               " the extent " + shown(extent));
      if (known != extent)
        known = g.broadcast(g.iota(known, g.i32), {extent}).extent(0);
    }
  }

  /// Adds an operand. It takes the diagonal of repeated labels, and drops axes of length 1, since
  /// they broadcast.
  void addTerm(Tensor x, ArrayRef<Label> labels) {
    Extents wanted = x.extents();
    for (auto [label, extent] : llvm::zip_equal(labels, wanted))
      if (extent != 1)
        extent = extents.at(label);
    x = g.broadcast(x, wanted);
    Term term;
    Extents own;
    Coordinates at;
    for (auto [label, extent] : llvm::zip_equal(labels, wanted)) {
      if (extent == 1) {
        at.push_back(getAffineConstantExpr(0, g.getContext()));
        continue;
      }
      if (!term.has(label)) {
        term.labels.push_back(label);
        own.push_back(extent);
      }
      at.push_back(g.axes(x.rank())[term.axisOf(label)]);
    }
    term.tensor = own == x.extents() ? x : g.view(x, own, at);
    terms.push_back(term);
  }

  /// Returns the labels of two terms that the output or another term also has.
  Labels neededBeyond(size_t first, size_t second) const {
    Labels needed;
    for (Label label : joined<Labels>(terms[first].labels, terms[second].labels)) {
      auto holders = llvm::count_if(terms, [&](const Term &term) { return term.has(label); });
      bool isNeeded = llvm::is_contained(output, label) ||
                      holders > terms[first].has(label) + terms[second].has(label);
      if (isNeeded && !llvm::is_contained(needed, label))
        needed.push_back(label);
    }
    return needed;
  }

  /// Returns the two terms whose contraction has the fewest elements.
  std::pair<size_t, size_t> cheapestPair() const {
    std::pair<size_t, size_t> best = {0, 1};
    double least = kInfinity;
    for (size_t second : llvm::seq(std::min(terms.size(), kMaxSearched)))
      for (size_t first : llvm::seq(second)) {
        double size = 1;
        for (Label label : neededBeyond(first, second))
          size *= static_cast<double>(extents.at(label).bound());
        if (size < least)
          std::tie(best, least) = std::pair(std::pair(first, second), size);
      }
    return best;
  }

  Term multiply(const Term &first, const Term &second, const Labels &needed) const {
    Term a = first.reducedTo(joined<Labels>(needed, second.labels));
    Term b = second.reducedTo(joined<Labels>(needed, first.labels));
    Labels batch, rows, inner;
    for (Label label : a.labels)
      (!b.has(label) ? rows : llvm::is_contained(needed, label) ? batch : inner).push_back(label);
    Labels columns = llvm::filter_to_vector(b.labels, [&](Label label) { return !a.has(label); });

    if (inner.empty() || (rows.empty() && columns.empty())) {
      Labels all = joined<Labels>(a.labels, columns);
      return Term{a.arranged(all) * b.arranged(all), all}.reducedTo(needed);
    }
    auto matrices = [&](const Term &term, const Labels &down, const Labels &across) {
      Extents merged = joined(term.extentsOf(batch), term.extentsOf(down).count(),
                              term.extentsOf(across).count());
      return g.reshape(term.arranged(joined<Labels>(batch, down, across)), merged);
    };
    Extents result = joined(a.extentsOf(joined<Labels>(batch, rows)), b.extentsOf(columns));
    return {g.reshape(g.matmul(matrices(a, rows, inner), matrices(b, inner, columns)), result),
            joined<Labels>(batch, rows, columns)};
  }

  graph::Builder &g;
  SmallVector<Term, 2> terms;
  Labels output;
  std::map<Label, Extent> extents;
};

Rules rules() {
  return {{"Einsum", [](const Node &n) { return Einsum(n).evaluate(); }}};
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
