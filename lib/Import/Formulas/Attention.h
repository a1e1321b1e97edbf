// The building blocks of attention, which each operator combines in its own way. Tensors are
// [batch, head, sequence, feature], and splitting into heads is only a view.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_ATTENTION_H
#define PUMICE_LIB_IMPORT_FORMULAS_ATTENTION_H

#include "../Node.h"
#include "Elements.h"

namespace pumice::onnx {

/// Returns the size of each head when `width` features are split into `heads`.
int64_t headSize(const Extent &width, int64_t heads);
/// Refuses the node unless the query heads form one equal group for each key and value head.
void checkSharing(int64_t heads, int64_t shared);

/// Convert from [batch, sequence, head * feature] to separate heads, and back.
Tensor splitHeads(Tensor x, int64_t heads);
Tensor mergeHeads(Tensor x);

/// The keys before the queries' own that are in the window of the first query. A cache that is read
/// only through such a window becomes a ring.
struct PastWindow {
  /// A `window` below 1 hides nothing.
  PastWindow(const Extent &past, int64_t window);

  /// Returns `x` without the earlier positions, along an axis that starts with the whole past.
  Tensor crop(Tensor x, int64_t axis) const;

  Extent past, first, length;
};

class Attention {
public:
  /// `past` is the number of keys before the first query's own.
  Attention(const Node &n, Tensor queries, Tensor keys, Tensor values, const Extent &past = 0)
      : queries(floats(queries)), keys(keys), values(values), n(n), g(n.g), past(past) {}

  void prepend(Tensor pastKeys, Tensor pastValues);
  /// Leaves out the keys and values that are before the window of every query.
  PastWindow dropBeforeWindow(int64_t window);

  /// Computes scores = Q K^T * scale. If the node's 'scale' is 0, it uses 1 / sqrt(head size).
  void score();
  /// Soft-caps the scores to between -limit and limit.
  void cap(double limit) { scores = tanh(scores * (1 / limit)) * limit; }
  void add(Tensor bias) { change(scores + toF32(floats(bias))); }
  void keepOnly(Tensor isSeen) { change(select(isSeen, scores, -kInfinity)); }

  /// Applies a causal mask. `limits` holds each sample's number of keys, and the queries are the
  /// last of those tokens. Without `limits`, the queries follow the past keys. A query also sees
  /// the `ahead` keys after its own.
  void maskFuture(Tensor limits = {}, int64_t ahead = 0);
  /// Masks the keys that are `window` or more positions before a query. `limits` positions the
  /// queries, as for maskFuture().
  void maskBeforeWindow(int64_t window, Tensor limits);
  /// Returns whether each key's position is below its sample's limit.
  Tensor isBefore(Tensor limits) const;

  Tensor roundedScores() const { return g.cast(scores, queries.element()); }
  /// Returns the softmax of the scores. A query whose keys are all masked gets weights of 0. An
  /// attention sink is an extra score in the denominator, which has no value row.
  Tensor weights(Tensor sinks = {}) const;
  Tensor result(Tensor weights) const;

  Tensor queries, keys, values;
  /// The scores, in f32.
  Tensor scores;

private:
  Tensor bySample(Tensor limits) const;
  /// Returns each key's position minus each query's, given the position of the first query.
  Tensor keysAhead(const Extent &first) const;
  void change(Tensor masked) { scores = shaped(masked, scores.extents(), "a mask, broadcast,"); }

  const Node &n;
  graph::Builder &g;
  Extent past;
};

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_ATTENTION_H
