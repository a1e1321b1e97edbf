// Normalization operators. Their statistics are computed in f32. Fusion makes one kernel of each,
// except for the group norms and instance norms of large feature maps.

#include "../Formulas/Axes.h"
#include "../Formulas/ChannelNorm.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Positions.h"
#include "../Formulas/Quantized.h"
#include "../Formulas/Reductions.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

/// The default epsilon of ONNX Runtime's fused operators.
constexpr double kFusedEpsilon = 1e-12;

struct Normalized {
  Tensor value, mean, inverseDeviation;
};

/// Divides by the root mean square, after subtracting the mean if `centres` is set.
Normalized normalize(Tensor input, ArrayRef<int64_t> axes, double epsilon, bool centres = true) {
  Tensor x = toF32(floats(input)), centre = centres ? mean(x, axes) : Tensor();
  Tensor offset = centres ? x - centre : x;
  Tensor scale = 1.0 / sqrt(mean(offset * offset, axes) + epsilon);
  return {x.getBuilder().cast(offset * scale, input.element()), centre, scale};
}

double epsilonOf(const Node &n) { return n.real("epsilon", 1e-5); }

Shape trailingAxes(const Node &n) {
  return axesFrom(normalizeAxis(n.integer("axis", -1), n[0].rank()), n[0].rank());
}

Outputs layerNorm(const Node &n) {
  // Stay in f32 until the end. Rounding only once is more accurate, and takes a third fewer
  // instructions.
  Normalized x = normalize(toF32(floats(n[0])), trailingAxes(n), epsilonOf(n));
  Tensor scaled = x.value * toF32(n[1]);
  Type stash = n.type("stash_type", n.g.f32);
  return {n.g.cast(n.hasInput(2) ? scaled + toF32(n[2]) : scaled, n[0].element()),
          n.g.cast(x.mean, stash), n.g.cast(x.inverseDeviation, stash)};
}

Outputs rmsNorm(const Node &n) {
  Normalized x = normalize(n[0], trailingAxes(n), epsilonOf(n), /*centres=*/false);
  return {n.g.cast(x.value, n[1].element()) * n[1], x.inverseDeviation};
}

/// Returns the rule for a norm with a skip connection. The inputs are x, skip, gamma, beta (only if
/// `centres` is set), and a bias to add first.
auto skipNorm(bool centres) {
  return [=](const Node &n) -> Outputs {
    size_t bias = centres ? 4 : 3;
    Tensor total = (n.hasInput(bias) ? n.input(0, 1) + n[bias] : n.input(0, 1)) + n[1];
    Normalized x = normalize(total, total.rank() - 1, n.real("epsilon", kFusedEpsilon), centres);
    Tensor scaled = x.value * n[2];
    if (!centres && n.needsOutput(1))
      unsupported("with a mean as its output");
    return {centres && n.hasInput(3) ? scaled + n[3] : scaled, x.mean, x.inverseDeviation, total};
  };
}

/// `weight` gives the values of the inputs from 2 to 6: three tables, gamma and beta. The positions
/// may be null.
Outputs embed(const Node &n, function_ref<Tensor(size_t)> weight, Tensor positions) {
  Tensor ids = ranked(n[0], 2, "input_ids"), places = ranked(weight(3), 2, "position_embedding");
  Tensor total = checkedTake(ranked(weight(2), 2, "word_embedding"), ids, 0);
  if (positions) {
    total = total + checkedTake(places, ranked(positions, 2, "position_ids"), 0);
  } else {
    n.g.require(isLess(ids.extent(1), places.extent(0) + 1),
                "the sequence is longer than position_embedding");
    total = total + n.g.slice(places, 0, 0, ids.extent(1));
  }
  if (n.hasInput(1))
    total = total + checkedTake(ranked(weight(4), 2, "segment_embedding"),
                                shaped(n[1], ids.extents(), "segment_ids"), 0);

  Tensor lengths = filled(n.g, {ids.extent(0)}, n.g.i32, 0);
  if (n.hasInput(7)) {
    Tensor isToken = equal(shaped(n[7], ids.extents(), "the mask"), 1.0);
    lengths = n.g.reshape(sum(n.g.cast(isToken, n.g.i32), 1), {ids.extent(0)});
  }
  return {normalize(total, 2, n.real("epsilon", kFusedEpsilon)).value * weight(5) + weight(6),
          lengths, total};
}

Outputs embedLayerNorm(const Node &n) {
  return embed(n, [&](size_t position) { return n[position]; }, n.optionalInput(8));
}

/// The five weights are bytes. Their scales are the inputs from 8 on, and their zero points follow.
Outputs quantizedEmbedLayerNorm(const Node &n) {
  auto weight = [&](size_t position) {
    Tensor codes = n.input(position, 1), scale = n.scalarInput(position + 6);
    return dequantized(codes, scale, n.scalarInput(position + 11), {}, codes.rank() - 1,
                       scale.element());
  };
  return embed(n, weight, {});
}

/// Reshapes a vector to broadcast along the channels of the node's first input. An input of rank 1
/// counts as having one channel.
Tensor perChannel(const Node &n, Tensor vector) {
  int64_t rank = n.input(0, 1).rank();
  Tensor checked = shaped(vector, {rank > 1 ? n[0].extent(1) : 1}, "a vector over the channels");
  return n.g.cast(rank > 1 ? alongAxis(checked, 1, rank) : checked, n[0].element());
}

/// Normalizes a large feature map. The scale and the bias have an element for each group, or for
/// each channel.
Tensor largeGroupNorm(const Node &n, Tensor input, int64_t groups, Tensor scale, Tensor bias) {
  int64_t channels = input.extent(1).bound();
  auto spread = [&](Tensor vector) {
    int64_t times = channels / vector.extent(0).bound();
    return alongAxis(repeatEach(toF32(vector), 0, times, channels), 1, input.rank());
  };
  Tensor x = normalizeInParts(toF32(floats(input)), groups, epsilonOf(n));
  return n.g.cast(x * spread(scale) + spread(bias), input.element());
}

/// Exporters write a group norm as an instance norm of [batch, group, rest]. Returns the feature
/// map that was reshaped to that, or else `x` itself.
Tensor featureMapBehind(Tensor x) {
  auto reshape = x.getDefiningOp<graph::ReshapeOp>();
  Extents map = reshape ? extentsOf(reshape.getInput()) : Extents();
  bool groupsChannels =
      map.size() > 2 && map[0] == x.extent(0) && map[1].isFixed() && map[1] % x.extent(1) == 0;
  return groupsChannels ? x.getBuilder().wrap(reshape.getInput()) : x;
}

Tensor instanceNorm(const Node &n) {
  if (Extent groups = n.input(0, 2).extent(1); groups.isFixed() && groups != 0) {
    Tensor map = featureMapBehind(n[0]);
    auto vector = [&](Tensor x) { return shaped(x, {groups}, "a vector over the channels"); };
    // The exporter's next reshape undoes this one.
    if (normalizesInParts(map.extents(), groups.bound()))
      return n.g.reshape(largeGroupNorm(n, map, groups.bound(), vector(n[1]), vector(n[2])),
                         n[0].extents());
  }
  Tensor x = normalize(n[0], axesFrom(2, n[0].rank()), epsilonOf(n)).value;
  return x * perChannel(n, n[1]) + perChannel(n, n[2]);
}

Tensor groupNorm(const Node &n) {
  Extents extents = n.input(0, 2).extents();
  int64_t groups = n.integer("num_groups"), channels = fixed(extents[1], "a number of channels");
  if (groups < 1 || channels % groups != 0)
    refuse(Twine(channels) + " channels do not form " + Twine(groups) + " equal groups");
  Extents grouped = joined({extents[0], groups, channels / groups}, extents.part(2));

  // Before operator set 21, the channels of a group share their scale and bias.
  Extents lined(extents.size(), 1);
  lined[0] = groups;
  lined[1] = n.opset < 21 ? 1 : channels / groups;
  Tensor scale = shaped(n[1], {lined.count()}, "the scale");
  Tensor bias = shaped(n[2], {lined.count()}, "the bias");
  if (normalizesInParts(extents, groups))
    return largeGroupNorm(n, n[0], groups, scale, bias);
  Tensor x =
      normalize(n.g.reshape(n[0], grouped), axesFrom(2, std::ssize(grouped)), epsilonOf(n)).value;
  return n.g.reshape(x * n.g.reshape(scale, lined) + n.g.reshape(bias, lined), extents);
}

Tensor batchNorm(const Node &n) {
  if (n.flag("training_mode"))
    unsupported("in training mode");
  // With 'spatial' set to 0, each element of a sample has its own statistics.
  auto lined = [&](Tensor x) {
    if (n.flag("spatial", true))
      return perChannel(n, x);
    return n.g.cast(shaped(x, n.input(0, 1).extents().part(1), "a statistic"), n[0].element());
  };
  Tensor scale = toF32(n[1]) / sqrt(toF32(n[4]) + epsilonOf(n));
  return floats(n[0]) * lined(scale) + lined(toF32(n[2]) - toF32(n[3]) * scale);
}

Tensor meanVarianceNorm(const Node &n) {
  Shape axes = normalizeAxes(n.integers("axes").value_or(Shape{0, 2, 3}), n[0].rank());
  if (axes.empty())
    axes = axesFrom(0, n[0].rank());
  // Before operator set 9, this was an operator of ONNX Runtime's with other attributes.
  bool isEarly = n.opset < 9;
  if (isEarly && n.flag("across_channels"))
    axes = axesFrom(0, n[0].rank());
  return inF32(n[0], [&](Tensor x) {
    Tensor offset = x - mean(x, axes);
    if (isEarly && !n.flag("normalize_variance", true))
      return offset;
    return offset / (sqrt(mean(offset * offset, axes)) + n.real("epsilon", 1e-9));
  });
}

Tensor lpNorm(const Node &n) {
  int64_t axis = normalizeAxis(n.integer("axis", -1), n[0].rank()), p = n.integer("p", 2);
  if (p != 1 && p != 2)
    refuse("'p' must be 1 or 2, not " + Twine(p));
  return inF32(n[0], [&](Tensor x) {
    Tensor length = norm(x, axis, p);
    return x / select(equal(length, 0.0), 1.0, length);
  });
}

/// A view puts each channel's neighbours along a new axis, so the squares are never stored.
Tensor localResponseNorm(const Node &n) {
  int64_t size = n.integer("size");
  if (size < 1 || size > graph::kMaxElements)
    refuse("'size' must be a positive number of channels, not " + Twine(size));
  Tensor x = floats(n.input(0, 2));
  Coordinates at = n.g.axes(x.rank() + 1);
  at[2] = at[2] + at[0] - (size - 1) / 2;
  Tensor neighbours = toF32(n.g.view(x, joined({size}, x.extents()), ArrayRef(at).drop_front(),
                                     graph::scalarAttr(x.element(), 0)));
  Tensor base =
      sum(neighbours * neighbours, 0) * (n.real("alpha", 1e-4) / static_cast<double>(size)) +
      n.real("bias", 1);
  Tensor result =
      toF32(n.g.reshape(x, joined({1}, x.extents()))) * pow(base, -n.real("beta", 0.75));
  return n.g.reshape(n.g.cast(result, x.element()), x.extents());
}

Rules rules() {
  return {
      {"BatchNormalization", batchNorm},
      {"GroupNormalization", groupNorm},
      {"InstanceNormalization", instanceNorm},
      {"LRN", localResponseNorm},
      {"LayerNormalization", layerNorm},
      {"LpNormalization", lpNorm},
      {"MeanVarianceNormalization", meanVarianceNorm},
      {"RMSNormalization", rmsNorm},
      // ONNX Runtime defines this operator in the default domain.
      {"SimplifiedLayerNormalization", rmsNorm},
      {"com.microsoft.EmbedLayerNormalization", embedLayerNorm},
      {"com.microsoft.QEmbedLayerNormalization", quantizedEmbedLayerNorm},
      {"com.microsoft.SkipLayerNormalization", skipNorm(/*centres=*/true)},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skipNorm(/*centres=*/false)},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
