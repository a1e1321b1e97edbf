// Imports pumice.DecoderAttention, which the front end for language models traces.
//
// Tensors are [batch, head, token, feature]. The keys and values are a whole cache, whose last rows
// belong to the queries. They are floats, or signed bytes with the largest magnitude of each row.

#include "../Formulas/Attention.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

enum Input : uint8_t { kQuery, kKey, kValue, kBias, kSinks, kKeyScales, kValueScales };

constexpr double kLargestCode = 127;

Outputs decoderAttention(const Node &n) {
  Tensor queries = ranked(n[kQuery], 4, "the query");
  bool isCausal = n.flag("is_causal");
  int64_t window = n.integer("window", 0);
  if (window < 0 || (window > 0 && !isCausal))
    refuse("'window' must be 0, or positive with 'is_causal'");

  PastWindow seen(ranked(n[kKey], 4, "the key").extent(2) - queries.extent(2), window);
  auto rowsOf = [&](Input input, Input scales) {
    Tensor rows = seen.crop(ranked(n[input], 4, "a key or value"), 2);
    if (!n.hasInput(scales))
      return floats(rows);
    Tensor peaks = seen.crop(ranked(floats(n[scales]), 4, "a scale"), 2);
    return n.g.cast(rows, queries.element()) * (peaks * (1 / kLargestCode));
  };
  Attention a(n, queries, rowsOf(kKey, kKeyScales), rowsOf(kValue, kValueScales), seen.length);
  a.score();
  if (double cap = n.real("softcap", 0); cap > 0)
    a.cap(cap);
  if (n.hasInput(kBias))
    a.add(seen.crop(ranked(n[kBias], 4, "the bias"), 3));
  if (isCausal)
    a.maskFuture();
  if (window > 0)
    a.maskBeforeWindow(window, {});
  Tensor sinks = n.optionalInput(kSinks);
  if (sinks)
    sinks = alongAxis(shaped(sinks, {queries.extent(1)}, "the sinks"), 1, 4);
  return a.result(a.weights(sinks));
}

Rules rules() { return {{"pumice.DecoderAttention", decoderAttention}}; }

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
