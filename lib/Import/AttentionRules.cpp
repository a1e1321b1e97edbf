// Attention is three kernels: the scores with their scale and masks, the softmax, and the weighted
// sum. Heads are views. Within this file, tensors are [batch, head, sequence, feature].

#include "Formulas.h"

namespace pumice::onnx {
namespace {

/// A score below this has been masked: exporters add -10000 or less to hide a key.
constexpr double kHiddenScore = -5000;

/// From [batch, sequence, head * feature].
Tensor splitHeads(Tensor x, int64_t heads) {
  graph::Builder &g = x.getBuilder();
  int64_t width = fixed(ranked(x, 3, "a query, key or value").extent(2), "a hidden size");
  if (heads < 1 || width % heads != 0)
    refuse(Twine(width) + " features do not form " + Twine(heads) + " equal heads");
  return g.transpose(g.reshape(x, {x.extent(0), x.extent(1), heads, width / heads}), {0, 2, 1, 3});
}

Tensor mergeHeads(Tensor x) {
  graph::Builder &g = x.getBuilder();
  return g.reshape(g.transpose(x, {0, 2, 1, 3}),
                   {x.extent(0), x.extent(2), x.extent(1) * x.extent(3)});
}

/// Lets each group of consecutive query heads share a head of keys or values.
Tensor repeatHeads(Tensor x, const Extent &wanted) {
  if (x.extent(1) == wanted)
    return x;
  int64_t own = fixed(x.extent(1), "a number of heads"), heads = fixed(wanted, "a number of heads");
  if (own < 1 || heads < own || heads % own != 0)
    refuse(Twine(heads) + " query heads cannot share " + Twine(own) + " heads of keys and values");
  graph::Builder &g = x.getBuilder();
  Coordinates at = g.axes(4);
  at[1] = at[1].floorDiv(heads / own);
  return g.view(x, {x.extent(0), heads, x.extent(2), x.extent(3)}, at);
}

/// The steps of attention, which the operators take in their own ways.
class Attention {
public:
  Attention(const Node &n, Tensor queries, Tensor keys, Tensor values)
      : queries(floats(queries)), keys(keys), values(values), n(n), g(n.g) {}

  void prepend(Tensor pastKeys, Tensor pastValues) {
    past = ranked(pastKeys, 4, "the past keys").extent(2);
    keys = g.concat({pastKeys, keys}, 2);
    values = g.concat({ranked(pastValues, 4, "the past values"), values}, 2);
  }

  /// A scale of 0 stands for the default.
  void score() {
    keys = shaped(keys, {queries.extent(0), keys.extent(1), keys.extent(2), queries.extent(3)},
                  "the key");
    double scale = n.real("scale", 0);
    if (scale == 0)
      scale = 1 / std::sqrt(static_cast<double>(fixed(queries.extent(3), "a head size")));
    Tensor columns = g.transpose(repeatHeads(keys, queries.extent(1)), {0, 1, 3, 2});
    scores = toF32(g.matmul(queries, columns)) * scale;
  }

  void add(Tensor bias) { change(scores + toF32(floats(bias))); }
  void keepOnly(Tensor isSeen) { change(select(isSeen, scores, -kInfinity)); }

  /// The queries follow the past.
  void hideFuture() { keepOnly(lessEqual(keysAhead(past), 0.0)); }
  /// The queries are the last tokens before each sample's limit.
  void hideFuture(Tensor limits) {
    keepOnly(lessEqual(keysAhead(-scores.extent(2)), g.cast(bySample(limits), g.i32)));
  }

  /// Whether each key comes before its sample's limit.
  Tensor isBefore(Tensor limits) const {
    return less(g.iota(scores.extent(3), limits.element()), bySample(limits));
  }

  Tensor roundedScores() const { return g.cast(scores, queries.element()); }

  /// A query that sees no key has weights of 0.
  Tensor weights() const {
    Tensor x = roundedScores(), peak = largest(x, 3);
    Tensor powers = exp(x - select(isInfinite(peak), 0.0, peak));
    return powers / max(sum(powers, 3), 1.0);
  }

  Tensor result(Tensor weights) const {
    Tensor rows = shaped(values, {keys.extent(0), keys.extent(1), keys.extent(2), values.extent(3)},
                         "the value");
    return g.cast(g.matmul(g.cast(weights, rows.element()), repeatHeads(rows, queries.extent(1))),
                  queries.element());
  }

  Tensor queries, keys, values;
  /// In f32.
  Tensor scores;

private:
  Tensor bySample(Tensor limits) const {
    return alongAxis(shaped(limits, {scores.extent(0)}, "the lengths of the keys"), 0, 4);
  }

  /// How far each key lies after each query, given the position of the first query.
  Tensor keysAhead(const Extent &first) const {
    Coordinates at = g.axes(4);
    return g.index(scores.extents(), at[3] - at[2] - first, g.i32);
  }

  void change(Tensor masked) { scores = shaped(masked, scores.extents(), "a mask, broadcast,"); }

  const Node &n;
  graph::Builder &g;
  Extent past = 0;
};

/// Keys beyond the end of a mask are hidden.
Tensor padMask(Tensor mask, const Extent &keys) {
  if (mask.rank() == 0 || mask.extent(-1) == keys || mask.extent(-1) == 1)
    return mask;
  graph::Builder &g = mask.getBuilder();
  g.require(isLess(mask.extent(-1), keys + 1), "the mask is longer than the keys");
  Extents extents = mask.extents();
  extents.back() = keys;
  return g.view(mask, extents, g.axes(mask.rank()),
                graph::scalarAttr(mask.element(), mask.isFloat() ? -kInfinity : 0));
}

Outputs attention(const Node &n) {
  if (n.integer("left_window_size", -1) >= 0 || n.integer("right_window_size", -1) >= 0)
    unsupported("with a sliding window");
  if (n.hasInput(6) && n.hasInput(4))
    refuse("it cannot have both a past and nonpad_kv_seqlen");
  bool isFlat = n[0].rank() == 3;
  auto heads = [&](size_t position, StringRef count) {
    return isFlat ? splitHeads(n[position], n.integer(count))
                  : ranked(n[position], 4, "a query, key or value");
  };
  Attention a(n, heads(0, "q_num_heads"), heads(1, "kv_num_heads"), heads(2, "kv_num_heads"));
  if (n.hasInput(4) || n.hasInput(5))
    a.prepend(n[4], n[5]);
  a.score();
  SmallVector<Tensor> stages = {a.roundedScores()};

  if (n.hasInput(3) && n[3].element().isInteger(1))
    a.keepOnly(padMask(n[3], a.keys.extent(2)));
  else if (n.hasInput(3))
    a.add(padMask(n[3].isFloat() ? n[3] : toF32(n[3]), a.keys.extent(2)));
  bool isCausal = n.integer("is_causal", 0) != 0;
  if (isCausal && n.hasInput(6))
    a.hideFuture(n[6]);
  else if (isCausal)
    a.hideFuture();
  if (n.hasInput(6))
    a.keepOnly(a.isBefore(n[6]));
  stages.push_back(a.roundedScores());

  // ONNX 1.21 caps the scores after masking them. Later releases cap them before, so that hidden
  // keys stay hidden. This agrees with the first on a bias, and with the second on what is hidden.
  if (double cap = n.real("softcap", 0); cap > 0)
    a.scores = select(less(a.scores, kHiddenScore), a.scores, tanh(a.scores * (1 / cap)) * cap);
  stages.append({a.roundedScores(), a.weights()});

  int64_t shown = n.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages))
    refuse("'qk_matmul_output_mode' must be from 0 to 3, not " + Twine(shown));
  Tensor result = a.result(stages.back());
  return {isFlat ? mergeHeads(result) : result, a.keys, a.values, stages[shown]};
}

// ONNX Runtime's operators

/// Which keys a mask of integers lets through. It holds each sample's length, or the ends and then
/// the starts, or a flag for each key, or one for each query and key.
Tensor unpaddedKeys(const Attention &a, Tensor mask) {
  graph::Builder &g = mask.getBuilder();
  Extent batch = a.scores.extent(0), queries = a.scores.extent(2), keys = a.scores.extent(3);
  if (mask.rank() == 1 && mask.extent(0) == batch * 2)
    return min(a.isBefore(g.slice(mask, 0, 0, batch)),
               logicalNot(a.isBefore(g.slice(mask, 0, batch, batch))));
  if (mask.rank() == 1 && mask.extent(0) == batch * 3 + 2)
    unsupported("with a mask of packed sequences");
  if (mask.rank() == 1)
    return a.isBefore(mask);
  if (mask.rank() != 2 && mask.rank() != 3)
    unsupported("with a mask of " + Twine(mask.rank()) + " axes");
  return less(0.0, g.reshape(mask, {mask.extent(0), 1, mask.rank() == 3 ? queries : 1,
                                    mask.extent(-1) == 1 ? 1 : keys}));
}

/// Takes the positions of the two optional inputs.
Tensor attendWithMasks(const Node &n, Attention &a, size_t mask, size_t bias) {
  a.score();
  if (n.hasInput(mask))
    a.add(select(unpaddedKeys(a, n[mask]), 0.0,
                 n.g.scalar(n.g.f32, n.real("mask_filter_value", -10000))));
  if (n.hasInput(bias))
    a.add(n[bias]);
  // A single query is the newest, and sees every key.
  if (n.integer("unidirectional", 0) != 0 && a.queries.extent(2) != 1)
    a.hideFuture();
  return mergeHeads(a.result(a.weights()));
}

/// Projects its input to queries, keys and values in one product. The past is one tensor.
Outputs projectedAttention(const Node &n) {
  if (n.integer("do_rotary", 0) != 0 || n.integer("past_present_share_buffer", 0) != 0)
    unsupported("with 'do_rotary' or 'past_present_share_buffer'");
  Tensor all = n.g.matmul(ranked(n[0], 3, "the input"), ranked(n[1], 2, "the weight"));
  int64_t width = fixed(all.extent(2), "a hidden size"), heads = n.integer("num_heads");
  if (n.hasInput(2))
    all = all + shaped(n[2], {width}, "the bias");
  Shape widths = n.integers("qkv_hidden_sizes").value_or(Shape(3, width / 3));
  auto isSane = [&](int64_t part) { return part > 0 && part < width; };
  if (widths.size() != 3 || !llvm::all_of(widths, isSane) ||
      widths[0] + widths[1] + widths[2] != width)
    refuse("the weight's " + Twine(width) + " columns are not those of queries, keys and values");
  auto part = [&](int64_t start, int64_t length) {
    return splitHeads(n.g.slice(all, 2, start, length), heads);
  };
  Attention a(n, part(0, widths[0]), part(widths[0], widths[1]),
              part(width - widths[2], widths[2]));

  if (n.hasInput(4)) {
    Extents half = ranked(n[4], 5, "the past").extents().part(1);
    n.g.require(isEqual(n[4].extent(0), 2), "the past must hold keys and values on its first axis");
    auto past = [&](int64_t which) { return n.g.reshape(n.g.slice(n[4], 0, which, 1), half); };
    a.prepend(past(0), past(1));
  }
  Tensor result = attendWithMasks(n, a, 3, 5);
  if (!n.needsOutput(1))
    return result;
  auto layer = [&](Tensor x) {
    return n.g.reshape(x, {1, x.extent(0), x.extent(1), x.extent(2), x.extent(3)});
  };
  return {result, n.g.concat({layer(a.keys), layer(a.values)}, 0)};
}

/// One of the `count` tensors in [batch, sequence, head, count, feature], with its heads merged.
Tensor unpack(Tensor packed, int64_t which, int64_t count) {
  graph::Builder &g = packed.getBuilder();
  g.require(isEqual(packed.extent(3), count),
            "the packed input " + packed.extents().str() + " must hold " + Twine(count) + " parts");
  return g.reshape(g.slice(packed, 3, which, 1),
                   {packed.extent(0), packed.extent(1), packed.extent(2) * packed.extent(4)});
}

Outputs multiHeadAttention(const Node &n) {
  if (n.hasInput(8) || n.hasInput(9))
    unsupported("with a past that shares its buffer");
  SmallVector<Tensor> parts;
  if (n[0].rank() == 5)
    parts = {unpack(n[0], 0, 3), unpack(n[0], 1, 3), unpack(n[0], 2, 3)};
  else if (n[1].rank() == 5)
    parts = {n[0], unpack(n[1], 0, 2), unpack(n[1], 1, 2)};
  else
    parts = {n[0], n[1], n[2]};

  Extent start = 0;
  for (Tensor &part : parts) {
    // Keys and values that come in heads are from an earlier run, and have their bias.
    if (part.rank() == 4 && &part != parts.begin())
      continue;
    Extent width = ranked(part, 3, "a query, key or value").extent(2);
    if (n.hasInput(3)) {
      n.g.require(isLess(start + width, ranked(n[3], 1, "the bias").extent(0) + 1),
                  "the bias is shorter than a query, a key and a value");
      part = part + n.g.slice(n[3], 0, start, width);
    }
    start = start + width;
    part = splitHeads(part, n.integer("num_heads"));
  }
  Attention a(n, parts[0], parts[1], parts[2]);
  if (n.hasInput(6) || n.hasInput(7))
    a.prepend(n[6], n[7]);
  Tensor result = attendWithMasks(n, a, 4, 5);
  return {result, a.keys, a.values};
}

Rules rules() {
  return {
      {"Attention", attention},
      {"com.microsoft.Attention", projectedAttention},
      {"com.microsoft.MultiHeadAttention", multiHeadAttention},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
