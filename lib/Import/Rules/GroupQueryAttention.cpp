// Imports ONNX Runtime's GroupQueryAttention. It optionally normalizes and rotates the queries and
// keys, appends the keys and values to a KV cache, and computes attention, which is causal by
// default.

#include "../Formulas/Attention.h"
#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Positions.h"
#include "../Formulas/Reductions.h"
#include "../Formulas/Rotation.h"
#include "../Node.h"
#include "pumice/Graph/Constants/Constants.h"

namespace pumice::onnx {
namespace {

enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCosines,
  kSines,
  kPositionIds,
  kBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kInputCount,
};

/// Each is [batch, sequence, head * feature].
struct Projections {
  Tensor queries, keys, values;
  int64_t heads, sharedHeads, features;
};

/// Returns the queries, keys and values, which are either three inputs or packed side by side in
/// the first.
Projections projectionsOf(const Node &n) {
  int64_t heads = n.integer("num_heads"), shared = n.integer("kv_num_heads");
  checkSharing(heads, shared);
  Tensor first = floats(ranked(n[kQuery], 3, "the query"));
  bool isPacked = !n.hasInput(kKey) && !n.hasInput(kValue);
  int64_t size = headSize(first.extent(2), isPacked ? heads + 2 * shared : heads);

  auto part = [&](Input input, int64_t start, int64_t own, StringRef what) {
    return isPacked ? n.g.slice(first, 2, start * size, own * size)
                    : shaped(n[input], {first.extent(0), first.extent(1), own * size}, what);
  };
  return {.queries = part(kQuery, 0, heads, "the query"),
          .keys = part(kKey, heads, shared, "the key"),
          .values = part(kValue, heads + shared, shared, "the value"),
          .heads = heads,
          .sharedHeads = shared,
          .features = size};
}

/// Reads a length back to the host. It reuses an earlier read, so all layers share one.
Extent readLength(const Node &n, Input input) {
  Interval range{0, graph::kMaxElements};
  for (Operation *user : n[input].getUsers()) {
    auto read = dyn_cast<graph::ReadSizeOp>(user);
    if (!read || read->getBlock() != n.g.getRewriter().getBlock())
      continue;
    Extent earlier(getAffineSymbolExpr(read.getVariable(), n.g.getContext()));
    if (earlier.range().min == range.min && earlier.range().max == range.max)
      return earlier;
  }
  return n.g.readSize(n[input], range);
}

/// Describes where a run's new tokens go in the KV cache. A growing cache appends them at its end,
/// which the host knows. Otherwise each sample has its own position, in a cache that may have spare
/// capacity.
class Cache {
public:
  Cache(const Node &n, const Extent &batch, const Extent &tokens)
      : n(n), g(n.g), tokens(tokens),
        past(n.hasInput(kPastKey) ? ranked(n[kPastKey], 4, "the past key").extent(2) : 0) {
    if (grows(batch)) {
      length = past + tokens;
      g.require(min(isEqual(readLength(n, kLastPositions) + 1, length),
                    isEqual(readLength(n, kTotalLength), length)),
                "the sequence's length is not that of the past and the new tokens together\n"
                "  leave out padding, or give a past with room to spare a fixed length");
      return;
    }
    Extent total = readLength(n, kTotalLength);
    g.require(isLess(total, past + tokens + 1),
              "total_sequence_length is more than the past and the new tokens together");
    length = max(min(total, past + tokens), past);
    Tensor last = g.cast(g.reshape(n[kLastPositions], {batch, 1}), g.i32);
    // The first prompt may end in padding, so a sample may have no tokens at all.
    requireWithin(last, -1, min(total, past + tokens) - 1,
                  "seqlens_k lies beyond total_sequence_length or the end of the cache");
    starts = max(last - sizeAs(g, tokens - 1, g.i32), 0.0);
  }

  /// Returns the rows of a cosine or sine table for the new tokens, as [batch, sequence, column].
  Tensor lookUp(Input input) const {
    Tensor table = floats(ranked(n[input], 2, "a table of angles"));
    if (n.hasInput(kPositionIds))
      return checkedTake(table, givenPositions(), 0);
    g.require(isLess(starts ? readLength(n, kTotalLength) : length, table.extent(0) + 1),
              "the sequence is longer than the tables of cosines and sines");
    if (starts)
      return g.take(table, starts + g.iota(tokens, g.i32), 0);
    Coordinates at = g.axes(3);
    return g.view(table, {1, tokens, table.extent(1)}, {at[1] + past, at[2]});
  }

  void extend(Attention &a) const {
    bool hasPast = n.hasInput(kPastKey) || n.hasInput(kPastValue);
    Extents extents = a.keys.extents().with(2, past);
    auto old = [&](Input input) {
      return hasPast ? shaped(n[input], extents, "the past") : Tensor();
    };
    if (starts) {
      a.keys = insert(old(kPastKey), a.keys);
      a.values = insert(old(kPastValue), a.values);
    } else if (hasPast) {
      a.prepend(old(kPastKey), old(kPastValue));
    }
  }

  /// Returns where each sample's new tokens end, or null if the cache grows.
  Tensor limits() const {
    return starts ? g.reshape(starts, {starts.extent(0)}) + sizeAs(g, tokens, g.i32) : Tensor();
  }

private:
  /// Returns whether the cache grows. A single sample needs no padding, so a past of dynamic length
  /// is assumed to be full.
  bool grows(const Extent &batch) const {
    std::optional<Extents> last = graph::sizesOf(n[kLastPositions]);
    if (batch != 1)
      return false;
    return !past.isFixed() || (last && *last == Extents{past + tokens - 1} &&
                               graph::sizesOf(n[kTotalLength]) == Extents{past + tokens});
  }

  /// Writes the new rows at each sample's start. The rows after them become 0.
  Tensor insert(Tensor old, Tensor added) const {
    Extents extents = added.extents().with(2, length);
    Tensor place =
        alongAxis(g.iota(length, g.i32), 2, 4) - g.reshape(starts, {extents[0], 1, 1, 1});
    Tensor present = select(liesWithin(place, tokens), gatherAlong(added, extents, 2, place), 0.0);
    return old ? select(less(place, 0.0), g.view(old, extents, g.axes(4)), present) : present;
  }

  /// Returns the node's position ids. For the first prompt, positions count up from the first id.
  Tensor givenPositions() const {
    Tensor given = ranked(n[kPositionIds], 2, "position_ids");
    Tensor counted = sliceAt(sliceAt(given, 0, 0), 1, 0) + g.iota(tokens, given.element());
    Extent isFirst = isEqual(readLength(n, kTotalLength), tokens);
    return select(sizeAs(g, isFirst, g.i1), counted, given);
  }

  const Node &n;
  graph::Builder &g;
  Extent tokens, past, length;
  /// Each sample's first new position, as [batch, 1]. It is null if the cache grows.
  Tensor starts;
};

void scoreAndMask(const Node &n, Attention &a, Tensor limits) {
  int64_t causal = n.integer("causal", 1), window = n.integer("local_window_size", -1);
  Extent length = a.keys.extent(2);
  PastWindow seen = a.dropBeforeWindow(limits ? 0 : window);
  a.score();
  if (double cap = n.real("softcap", 0); cap > 0)
    a.cap(cap);
  if (n.hasInput(kBias)) {
    // The bias has no columns for the cache's spare capacity, which is masked anyway.
    Tensor bias = ranked(n[kBias], 4, "the bias");
    bias = n.g.view(bias, bias.extents().with(3, length), n.g.axes(4));
    a.add(seen.crop(bias, 3));
  }
  if (causal != 1 && (causal != 0 || window > 0))
    refuse("'causal' must be 1, or 0 without a 'local_window_size'");
  // Without a causal mask, use the true lengths: in a padded first prompt, a sample ends before its
  // limit.
  if (causal == 1)
    a.maskFuture(limits);
  else if (limits)
    a.keepOnly(a.isBefore(n.g.reshape(n[kLastPositions], limits.extents()) + 1.0));
  if (window > 0)
    a.maskBeforeWindow(window, limits);
}

Tensor sinksOf(const Node &n, const Attention &a) {
  if (n.hasInput(kSinks))
    return alongAxis(shaped(n[kSinks], {a.queries.extent(1)}, "head_sink"), 1, 4);
  return n.integer("smooth_softmax", 0) == 1 ? n.g.scalar(a.queries.element(), 0) : Tensor();
}

/// Applies an RMS norm to each head, if the node has that weight.
Tensor normalizeHeads(const Node &n, Tensor x, Input weight, int64_t heads, int64_t features) {
  if (!n.hasInput(weight))
    return x;
  double epsilon = n.real(weight == kQueryNorm ? "q_norm_epsilon" : "k_norm_epsilon",
                          n.real("qk_norm_epsilon", 1e-6));
  Tensor gains = toF32(shaped(n[weight], {features}, "a norm's weight"));
  Tensor split = n.g.reshape(x, {x.extent(0), x.extent(1), heads, features});
  Tensor normalized = inF32(
      split, [&](Tensor wide) { return wide / sqrt(mean(wide * wide, {3}) + epsilon) * gains; });
  return n.g.reshape(normalized, x.extents());
}

Outputs groupQueryAttention(const Node &n) {
  for (size_t position = kKeyScale; position < n.inputCount(); ++position)
    if (n.hasInput(position) && (position < kQueryNorm || position >= kInputCount))
      unsupported("with input " + Twine(position));
  if (n.flag("sliding_window_cache"))
    unsupported("with 'sliding_window_cache'");
  for (StringRef name : {"k_quant_type", "v_quant_type"})
    if (!n.string(name, "NONE").equals_insensitive("NONE"))
      unsupported("with a '" + name + "'");
  Projections x = projectionsOf(n);
  x.queries = normalizeHeads(n, x.queries, kQueryNorm, x.heads, x.features);
  x.keys = normalizeHeads(n, x.keys, kKeyNorm, x.sharedHeads, x.features);
  Cache cache(n, x.queries.extent(0), x.queries.extent(1));
  // Rotate before splitting into heads. The keys then have the same extents as the values, and can
  // share their kernel.
  if (n.integer("do_rotary", 0) == 1) {
    Tensor cosines = cache.lookUp(kCosines);
    Rotation rotate{cosines, cache.lookUp(kSines), x.features,
                    2 * fixed(cosines.extent(2), "a number of angles"),
                    n.integer("rotary_interleaved", 0) == 1};
    x.queries = rotate(x.queries);
    x.keys = rotate(x.keys);
  }
  Attention a(n, splitHeads(x.queries, x.heads), splitHeads(x.keys, x.sharedHeads),
              splitHeads(x.values, x.sharedHeads));
  cache.extend(a);
  Tensor presentKeys = a.keys, presentValues = a.values;
  scoreAndMask(n, a, cache.limits());
  return {mergeHeads(a.result(a.weights(sinksOf(n, a)))), presentKeys, presentValues};
}

Rules rules() { return {{"com.microsoft.GroupQueryAttention", groupQueryAttention}}; }

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
