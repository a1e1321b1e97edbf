// The attention operators of ONNX and ONNX Runtime, except GroupQueryAttention.

#include "../Formulas/Attention.h"
#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Quantized.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

/// Returns the mask as booleans or floats, extended to all keys. Keys beyond its end are masked.
Tensor padMask(Tensor mask, const Extent &keys) {
  if (!mask.isFloat() && !mask.element().isInteger(1))
    mask = toF32(mask);
  if (mask.rank() == 0 || mask.extent(-1) == keys || mask.extent(-1) == 1)
    return mask;
  graph::Builder &g = mask.getBuilder();
  g.require(isLess(mask.extent(-1), keys + 1), "the mask is longer than the keys");
  return g.view(mask, mask.extents().with(-1, keys), g.axes(mask.rank()),
                graph::scalarAttr(mask.element(), mask.isFloat() ? -kInfinity : 0));
}

/// Applies the explicit mask, the causal mask, the sliding window and the key lengths.
void maskScores(const Node &n, Attention &a) {
  if (n.hasInput(3) && n[3].element().isInteger(1))
    a.keepOnly(padMask(n[3], a.keys.extent(2)));
  else if (n.hasInput(3))
    a.add(padMask(n[3], a.keys.extent(2)));
  Tensor lengths = n.optionalInput(6);
  if (n.flag("is_causal"))
    a.maskFuture(lengths);
  if (int64_t left = n.integer("left_window_size", -1); left >= 0)
    a.maskBeforeWindow(std::min(left, graph::kMaxElements) + 1, lengths);
  if (int64_t right = n.integer("right_window_size", -1);
      right >= 0 && right < a.keys.extent(2).bound() + a.queries.extent(2).bound())
    a.maskFuture(lengths, right);
  if (lengths)
    a.keepOnly(a.isBefore(lengths));
}

Outputs attention(const Node &n) {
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

  // ONNX 1.21 and ONNX Runtime 1.24 soft-cap the scores after masking them, which gives weight to
  // masked keys. Both have since corrected that. Without a cap, output mode 1 still follows ONNX
  // 1.21.
  if (double cap = n.real("softcap", 0); cap > 0) {
    a.cap(cap);
    stages.push_back(a.roundedScores());
    maskScores(n, a);
  } else {
    maskScores(n, a);
    stages.push_back(a.roundedScores());
  }
  stages.append({a.roundedScores(), a.weights()});

  int64_t shown = n.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages))
    refuse("'qk_matmul_output_mode' must be from 0 to 3, not " + Twine(shown));
  Tensor result = a.result(stages.back());
  return {isFlat ? mergeHeads(result) : result, a.keys, a.values, stages[shown]};
}

// ONNX Runtime's operators

/// Returns which keys an integer mask lets through. Depending on its shape, the mask holds each
/// sample's length, all ends followed by all starts, a flag for each key, or a flag for each query
/// and key.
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

/// Computes attention. The mask and the bias may be null.
Tensor attendWithMasks(const Node &n, Attention &a, Tensor mask, Tensor bias) {
  a.score();
  if (mask)
    a.add(select(unpaddedKeys(a, mask), 0.0,
                 n.g.scalar(n.g.f32, n.real("mask_filter_value", -10000))));
  if (bias)
    a.add(bias);
  // A single query is the newest token, so it sees every key.
  if (n.flag("unidirectional") && a.queries.extent(2) != 1)
    a.maskFuture();
  return mergeHeads(a.result(a.weights()));
}

/// `all` holds the queries, keys and values side by side, without their bias, which is input 2. The
/// past is one tensor. It may be null, as may the mask and the bias of the scores.
Outputs attendToProjection(const Node &n, Tensor all, Tensor mask, Tensor past, Tensor bias) {
  if (n.flag("do_rotary") || n.flag("past_present_share_buffer"))
    unsupported("with 'do_rotary' or 'past_present_share_buffer'");
  int64_t width = fixed(all.extent(2), "a hidden size"), heads = n.integer("num_heads");
  if (n.hasInput(2))
    all = all + shaped(n[2], {width}, "the bias");
  Shape widths = n.integers("qkv_hidden_sizes").value_or(Shape(3, width / 3));
  auto isValid = [&](int64_t part) { return part > 0 && part < width; };
  if (widths.size() != 3 || !llvm::all_of(widths, isValid) ||
      widths[0] + widths[1] + widths[2] != width)
    refuse("the weight's " + Twine(width) + " columns are not those of queries, keys and values");
  auto part = [&](int64_t start, int64_t length) {
    return splitHeads(n.g.slice(all, 2, start, length), heads);
  };
  Attention a(n, part(0, widths[0]), part(widths[0], widths[1]),
              part(width - widths[2], widths[2]));

  if (past) {
    n.g.require(isEqual(ranked(past, 5, "the past").extent(0), 2),
                "the past must hold keys and values on its first axis");
    a.prepend(rowOf(past, 0, 0), rowOf(past, 0, 1));
  }
  Tensor result = attendWithMasks(n, a, mask, bias);
  if (!n.needsOutput(1))
    return result;
  auto layer = [&](Tensor x) { return n.g.reshape(x, joined({1}, x.extents())); };
  return {result, n.g.concat({layer(a.keys), layer(a.values)}, 0)};
}

/// Imports com.microsoft.Attention, which projects its input to queries, keys and values with one
/// matmul.
Outputs projectedAttention(const Node &n) {
  Tensor all = n.g.matmul(ranked(n[0], 3, "the input"), ranked(n[1], 2, "the weight"));
  return attendToProjection(n, all, n.optionalInput(3), n.optionalInput(4), n.optionalInput(5));
}

/// Imports QAttention, whose projection multiplies bytes. Their scales are inputs 3 and 4, and
/// their zero points 6 and 7.
Outputs quantizedAttention(const Node &n) {
  // Only the sums and their scales need fp32, so they have a builder of their own.
  graph::Builder exact(n.g.getRewriter(), n.g.getOrigin());
  exact.keepFp32();
  auto input = [&](size_t position) {
    return n.hasInput(position) ? exact.wrap(n[position]) : Tensor();
  };
  Tensor sums = multiplyIntegers(exact.wrap(ranked(n[0], 3, "the input")), input(6),
                                 exact.wrap(ranked(n[1], 2, "the weight")), input(7));
  Tensor scale = toF32(exact.wrap(floats(n.scalarInput(3)))) *
                 alignWithSums(exact.wrap(floats(n[4])), sums, -1);
  return attendToProjection(n, n.g.cast(toF32(sums) * scale, n[3].element()), n.optionalInput(5),
                            n.optionalInput(8), {});
}

/// Extracts one of the `count` tensors in [batch, sequence, head, count, feature], and merges its
/// heads.
Tensor unpack(Tensor packed, int64_t which, int64_t count) {
  graph::Builder &g = packed.getBuilder();
  g.require(isEqual(packed.extent(3), count), "the packed input " + shown(packed.extents()) +
                                                  " must hold " + Twine(count) + " parts");
  return g.reshape(sliceAt(packed, 3, which),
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
    // Keys and values that are already split into heads come from an earlier run, and include their
    // bias.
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
  Tensor result = attendWithMasks(n, a, n.optionalInput(4), n.optionalInput(5));
  return {result, a.keys, a.values};
}

Rules rules() {
  return {
      {"Attention", attention},
      {"com.microsoft.Attention", projectedAttention},
      {"com.microsoft.MultiHeadAttention", multiHeadAttention},
      {"com.microsoft.QAttention", quantizedAttention},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
