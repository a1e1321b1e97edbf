#include "Attention.h"

#include "Axes.h"
#include "Reductions.h"

namespace pumice::onnx {
namespace {

/// Repeats key or value heads for grouped-query attention, where consecutive query heads share one.
Tensor repeatHeads(Tensor x, const Extent &wanted) {
  if (x.extent(1) == wanted)
    return x;
  int64_t own = fixed(x.extent(1), "a number of heads"), heads = fixed(wanted, "a number of heads");
  checkSharing(heads, own);
  return repeatEach(x, 1, heads / own, heads);
}

} // namespace

int64_t headSize(const Extent &width, int64_t heads) {
  int64_t features = fixed(width, "a hidden size");
  if (heads < 1 || features < 1 || features % heads != 0)
    refuse(Twine(features) + " features do not form " + Twine(heads) + " equal heads");
  return features / heads;
}

void checkSharing(int64_t heads, int64_t shared) {
  if (shared < 1 || heads < shared || heads > graph::kMaxElements || heads % shared != 0)
    refuse(Twine(heads) + " query heads cannot share " + Twine(shared) +
           " heads of keys and values");
}

Tensor splitHeads(Tensor x, int64_t heads) {
  graph::Builder &g = x.getBuilder();
  int64_t size = headSize(ranked(x, 3, "a query, key or value").extent(2), heads);
  return g.transpose(g.reshape(x, {x.extent(0), x.extent(1), heads, size}), {0, 2, 1, 3});
}

Tensor mergeHeads(Tensor x) {
  graph::Builder &g = x.getBuilder();
  return g.reshape(g.transpose(x, {0, 2, 1, 3}),
                   {x.extent(0), x.extent(2), x.extent(1) * x.extent(3)});
}

PastWindow::PastWindow(const Extent &past, int64_t window) : past(past), length(past) {
  if (window > 0 && window <= past.bound()) {
    first = max(past - (window - 1), 0);
    length = min(past, window - 1);
  }
}

Tensor PastWindow::crop(Tensor x, int64_t axis) const {
  return first == 0 ? x : x.getBuilder().slice(x, axis, first, x.extent(axis) - past + length);
}

void Attention::prepend(Tensor pastKeys, Tensor pastValues) {
  past = ranked(pastKeys, 4, "the past keys").extent(2);
  keys = g.concat({pastKeys, keys}, 2);
  values = g.concat({ranked(pastValues, 4, "the past values"), values}, 2);
}

PastWindow Attention::dropBeforeWindow(int64_t window) {
  PastWindow seen(past, window);
  keys = seen.crop(keys, 2);
  values = seen.crop(values, 2);
  past = seen.length;
  return seen;
}

void Attention::score() {
  keys = shaped(keys, {queries.extent(0), keys.extent(1), keys.extent(2), queries.extent(3)},
                "the key");
  double scale = n.real("scale", 0);
  if (scale == 0)
    scale = 1 / std::sqrt(static_cast<double>(fixed(queries.extent(3), "a head size")));
  Tensor columns = g.transpose(repeatHeads(keys, queries.extent(1)), {0, 1, 3, 2});
  scores = toF32(g.matmul(queries, columns)) * scale;
}

void Attention::maskFuture(Tensor limits, int64_t ahead) {
  if (limits)
    return keepOnly(
        lessEqual(keysAhead(ahead - scores.extent(2)), g.cast(bySample(limits), g.i32)));
  keepOnly(lessEqual(keysAhead(past + ahead), 0.0));
}

void Attention::maskBeforeWindow(int64_t window, Tensor limits) {
  if (window >= std::max(scores.extent(3).bound(), (past + scores.extent(2)).bound()))
    return;
  if (limits)
    return keepOnly(less(g.cast(bySample(limits), g.i32), keysAhead(-scores.extent(2) - window)));
  keepOnly(less(0.0, keysAhead(past - window)));
}

Tensor Attention::isBefore(Tensor limits) const {
  return less(g.iota(scores.extent(3), limits.element()), bySample(limits));
}

Tensor Attention::weights(Tensor sinks) const {
  Tensor x = roundedScores(), rowMax = sinks ? max(largest(x, 3), sinks) : largest(x, 3);
  Tensor powers = exp(x - select(isInfinite(rowMax), 0.0, rowMax));
  return powers / (sinks ? sum(powers, 3) + exp(sinks - rowMax) : max(sum(powers, 3), 1.0));
}

Tensor Attention::result(Tensor weights) const {
  Tensor rows = shaped(values, keys.extents().with(3, values.extent(3)), "the value");
  return g.cast(g.matmul(g.cast(weights, rows.element()), repeatHeads(rows, queries.extent(1))),
                queries.element());
}

Tensor Attention::bySample(Tensor limits) const {
  return alongAxis(shaped(limits, {scores.extent(0)}, "the lengths of the keys"), 0, 4);
}

Tensor Attention::keysAhead(const Extent &first) const {
  Coordinates at = g.axes(4);
  return g.index(scores.extents(), at[3] - at[2] - first, g.i32);
}

} // namespace pumice::onnx
