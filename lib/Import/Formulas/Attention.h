// The steps of attention, which the operators take in their own ways. Heads are views, and tensors
// are [batch, head, sequence, feature].

#ifndef PUMICE_LIB_IMPORT_FORMULAS_ATTENTION_H
#define PUMICE_LIB_IMPORT_FORMULAS_ATTENTION_H

#include "../Node.h"
#include "Elements.h"

namespace pumice::onnx {

/// How many features each head has, of `width` in all.
int64_t headSize(const Extent &width, int64_t heads);
/// Refuses query heads that do not form equal groups, one for each head of keys and values.
void checkSharing(int64_t heads, int64_t shared);

/// From [batch, sequence, head * feature], and back.
Tensor splitHeads(Tensor x, int64_t heads);
Tensor mergeHeads(Tensor x);

class Attention {
public:
  Attention(const Node &n, Tensor queries, Tensor keys, Tensor values)
      : queries(floats(queries)), keys(keys), values(values), n(n), g(n.g) {}

  void prepend(Tensor pastKeys, Tensor pastValues);

  /// Applies the node's 'scale', of which 0 stands for the default.
  void score();
  /// Squashes the scores to between -limit and limit.
  void cap(double limit) { scores = tanh(scores * (1 / limit)) * limit; }
  void add(Tensor bias) { change(scores + toF32(floats(bias))); }
  void keepOnly(Tensor isSeen) { change(select(isSeen, scores, -kInfinity)); }

  /// The queries are the last tokens before each sample's limit. Without limits, they follow the
  /// past. A query still sees the `ahead` keys after its own.
  void hideFuture(Tensor limits = {}, int64_t ahead = 0);
  /// Likewise hides the keys that lie `window` or more before a query.
  void hideDistant(int64_t window, Tensor limits);
  /// Whether each key comes before its sample's limit.
  Tensor isBefore(Tensor limits) const;

  Tensor roundedScores() const { return g.cast(scores, queries.element()); }
  /// A query that sees no key has weights of 0. A sink is one more score, which has no value.
  Tensor weights(Tensor sinks = {}) const;
  Tensor result(Tensor weights) const;

  Tensor queries, keys, values;
  /// In f32.
  Tensor scores;

private:
  Tensor bySample(Tensor limits) const;
  /// How far each key lies after each query, given the position of the first query.
  Tensor keysAhead(const Extent &first) const;
  void change(Tensor masked) { scores = shaped(masked, scores.extents(), "a mask, broadcast,"); }

  const Node &n;
  graph::Builder &g;
  Extent past = 0;
};

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_ATTENTION_H
