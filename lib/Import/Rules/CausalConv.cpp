// Imports ONNX Runtime's CausalConvWithState: a depthwise convolution along the last axis of
// [batch, channel, position], whose state is the positions before the input's. The filter has only
// a few taps, so the result is a sum of shifted slices, which fuses with its neighbours.

#include "../Formulas/Elements.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

enum Input : uint8_t { kData, kFilter, kBias, kPast };

constexpr int64_t kMaxTaps = 32;

Outputs causalConv(const Node &n) {
  StringRef activation = n.string("activation", "none");
  constexpr std::pair<const char *, int64_t> kDefaults[] = {{"ndim", 1},
                                                            {"dilation", 1},
                                                            {"channels_last", 0},
                                                            {"state_channels_last", -1},
                                                            {"state_window", 0},
                                                            {"state_length", 0},
                                                            {"state_update_capacity", 0},
                                                            {"input_channels", 0},
                                                            {"input_channel_offset", 0}};
  for (auto [name, usual] : kDefaults)
    if (n.integer(name, usual) != usual)
      unsupported("with a '" + Twine(name) + "' other than " + Twine(usual));
  if (activation != "none" && activation != "silu" && activation != "swish")
    refuse("'activation' must be none, silu or swish");
  Tensor x = floats(ranked(n[kData], 3, "the input"));
  int64_t taps = fixed(ranked(n[kFilter], 3, "the filter").extent(2), "a number of taps");
  if (taps < 2 || taps > kMaxTaps)
    unsupported("with fewer than 2 or more than " + Twine(kMaxTaps) + " taps");

  Extent channels = x.extent(1), length = x.extent(2);
  Extents ofState = {x.extent(0), channels, taps - 1};
  Tensor past = n.hasInput(kPast) ? shaped(n[kPast], ofState, "the state")
                                  : filled(n.g, ofState, x.element(), 0);
  Tensor all = n.g.concat({past, x}, 2);
  Tensor filter =
      n.g.reshape(shaped(n[kFilter], {channels, 1, taps}, "the filter"), {1, channels, taps});
  Tensor y = inF32(all, [&](Tensor wide) {
    auto term = [&](int64_t tap) {
      return n.g.slice(wide, 2, tap, length) * toF32(n.g.slice(filter, 2, tap, 1));
    };
    Tensor total = term(0);
    for (int64_t tap : llvm::seq<int64_t>(1, taps))
      total = total + term(tap);
    if (n.hasInput(kBias))
      total = total + toF32(alongAxis(shaped(n[kBias], {channels}, "the bias"), 1, 3));
    return activation == "none" ? total : total * sigmoid(total);
  });
  return {y, n.g.slice(all, 2, length, taps - 1)};
}

Rules rules() { return {{"com.microsoft.CausalConvWithState", causalConv}}; }

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
