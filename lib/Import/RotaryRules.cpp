// Rotary position embedding: pairs of features turn by angles that depend on the token's position.

#include "Formulas.h"

namespace pumice::onnx {
namespace {

/// The input is [batch, head, sequence, feature] or [batch, sequence, head * feature].
Extents tokensOf(const Node &n) {
  if (n[0].rank() != 3 && n[0].rank() != 4)
    refuse("the input has the shape " + n[0].extents().str() + ", but needs 3 or 4 axes");
  return {n[0].extent(0), n[0].extent(-2)};
}

/// The cosines and sines are [batch, sequence, pair], and may be the same for the whole batch.
Tensor rotate(const Node &n, int64_t heads, Tensor cosines, Tensor sines) {
  graph::Builder &g = n.g;
  Extents tokens = tokensOf(n);
  Tensor x = floats(n[0]);
  int64_t width = fixed(x.extent(-1), "a head size"), sequenceAxis = x.rank() - 2;
  if (x.rank() == 3) {
    if (heads < 1 || width % heads != 0)
      refuse(Twine(width) + " features do not form " + Twine(heads) + " equal heads");
    width /= heads;
    x = g.reshape(x, {tokens[0], tokens[1], heads, width});
  }
  int64_t turning = n.integer("rotary_embedding_dim", 0);
  turning = turning == 0 ? width : turning;
  if (turning < 2 || turning > width || turning % 2 != 0)
    refuse(Twine(turning) + " of a head's " + Twine(width) + " features cannot turn in pairs");

  // A feature's partner is its neighbour, or else lies in the other half.
  bool isInterleaved = n.integer("interleaved", 0) != 0;
  int64_t pairs = turning / 2;
  Coordinates at = g.axes(4);
  Index pair = isInterleaved ? at[3].floorDiv(2) : at[3] % pairs;
  Index side = isInterleaved ? at[3] % 2 : at[3].floorDiv(pairs);
  Index partner = at[3] + (1 - side * 2) * (isInterleaved ? 1 : pairs);

  Tensor own = g.slice(x, 3, 0, turning);
  auto spread = [&](Tensor factors) {
    bool isShared = ranked(factors, 3, "a cache").extent(0) == 1;
    factors = shaped(factors, {isShared ? 1 : tokens[0], tokens[1], pairs}, "a cache, by token,");
    return g.view(factors, own.extents(), {at[0] * (isShared ? 0 : 1), at[sequenceAxis], pair});
  };
  Tensor across = g.view(x, own.extents(), {at[0], at[1], at[2], partner}) * spread(sines);
  Tensor isFirst = equal(g.index(own.extents(), side, g.i32), 0.0);
  Tensor turned = own * spread(cosines) + select(isFirst, -across, across);
  if (turning < width)
    turned = g.concat({turned, g.slice(x, 3, turning, width - turning)}, 3);
  return g.reshape(turned, n[0].extents());
}

Tensor lookUp(Tensor cache, Tensor places) {
  return cache.getBuilder().take(ranked(cache, 2, "a cache"), ranked(places, 2, "position_ids"), 0);
}

Tensor rotaryEmbedding(const Node &n) {
  int64_t heads = n.integer("num_heads", 0);
  return n.hasInput(3) ? rotate(n, heads, lookUp(n[1], n[3]), lookUp(n[2], n[3]))
                       : rotate(n, heads, n[1], n[2]);
}

/// ONNX Runtime's may be given only the first position, and no number of heads.
Tensor fusedRotaryEmbedding(const Node &n) {
  if (n.real("scale", 1) != 1)
    unsupported("with a 'scale'");
  Extent length = tokensOf(n)[1];
  Tensor places = n[1];
  if (places.rank() < 2)
    places = n.g.reshape(places, {1, 1}) + n.g.iota(length, places.element());
  int64_t heads = n.integer("num_heads", 0);
  if (heads == 0)
    heads = fixed(floorDiv(n[0].extent(-1), n.input(2, 2).extent(1) * 2), "a number of heads");
  return rotate(n, heads, lookUp(n[2], places), lookUp(n[3], places));
}

Rules rules() {
  return {
      {"RotaryEmbedding", rotaryEmbedding},
      {"com.microsoft.RotaryEmbedding", fusedRotaryEmbedding},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
