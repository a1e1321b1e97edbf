// Evaluates graph.quantize and graph.dequantize on the host. A model can have billions of quantized
// elements, so these ops have specialized loops.

#include "Evaluation.h"
#include "pumice/Graph/Analysis/Matching.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/IR/Quantization.h"

namespace pumice::graph {
namespace {

/// A strided view of a constant's memory. The strides are in elements.
struct Strided {
  const char *bytes;
  Type type;
  Shape strides;
};

/// Returns the elements of `value` at these coordinates as a strided view over the variables of
/// `space`, if they are a constant's behind only views and casts to f32.
std::optional<Strided> findStrided(Value value, ArrayRef<Index> at, const IndexSpace &space,
                                   int64_t rank) {
  auto [source, coordinates, paddings] = resolveAccess(value, at, &space);
  if (!paddings.empty() || literalOf(source) || elementTypeOf(source).isInteger(1))
    return std::nullopt;
  if (auto weight = source.getDefiningOp<WeightOp>())
    return findStrided(weight.getRoot(), coordinates, space, rank);
  if (MapOp cast = mapOf(source, Function::Cast);
      cast && elementTypeOf(cast).isF32() && shapeOf(cast) == shapeOf(cast.getOperand(0)))
    return findStrided(cast.getOperand(0), coordinates, space, rank);

  Index offset = space.linearize(coordinates, shapeOf(source)), rest = offset;
  Shape strides(rank), unit(rank);
  for (auto [axis, variable] : llvm::enumerate(axisVariables(space.getContext(), rank))) {
    unit[axis] = 1;
    strides[axis] = evaluate(offset, unit);
    unit[axis] = 0;
    rest = rest - variable * strides[axis];
  }
  auto constant = source.getDefiningOp<ConstantOp>();
  if (!constant || space.simplify(rest) != 0 || !space.range(offset).within(sizeOf(source)))
    return std::nullopt;
  return Strided{bytesOf(constant), elementTypeOf(source), strides};
}

Floats toFloats(Column column) {
  if (auto *floats = std::get_if<Floats>(&column))
    return std::move(*floats);
  return each([](int64_t x) { return static_cast<float>(x); }, std::get<Integers>(column));
}

/// Rounds to nearest, with ties to even, for magnitudes below 2^22. Unlike std::nearbyint it needs
/// no library call, so loops that use it can be vectorized.
float roundSmall(float x) {
  // Floats of this magnitude have no fraction bits, so the addition rounds.
  constexpr float kNoFraction = 3 << 22;
  return x + kNoFraction - kNoFraction;
}

} // namespace

Floats runsAt(Value value, const Points &starts, int64_t axis, int64_t length) {
  int64_t last = shapeOf(value)[axis] - 1;
  std::optional<Strided> strided =
      findStrided(value, axisVariables(value.getContext(), rankOf(value)),
                  IndexSpace(value.getContext(), shapeOf(value)), rankOf(value));
  if (!strided) {
    Points all{starts.count * length};
    for (auto [number, column] : llvm::enumerate(starts.axes)) {
      int64_t *slot = all.axes.emplace_back(all.count).data();
      for (int64_t start : column)
        for (int64_t step = 0; step < length; ++step)
          *slot++ = std::cmp_equal(number, axis) ? std::min(start + step, last) : start;
    }
    return toFloats(valueAt(value, all));
  }

  Integers offsets(starts.count);
  for (auto [column, stride] : llvm::zip_equal(starts.axes, strided->strides))
    for (size_t i = 0; i < starts.count; ++i)
      offsets[i] += column[i] * stride;
  Floats runs(starts.count * length);
  withStorageType(strided->type, [&]<typename T>(T) {
    int64_t stride = strided->strides[axis];
    float *slot = runs.data();
    for (auto [offset, start] : llvm::zip_equal(offsets, starts.axes[axis])) {
      const T *run = reinterpret_cast<const T *>(strided->bytes) + offset;
      for (int64_t step = 0; step < length; ++step)
        *slot++ = static_cast<float>(run[std::min(step, last - start) * stride]);
    }
  });
  return runs;
}

NearestLevel::NearestLevel(ArrayRef<int64_t> levels) {
  size_t code = 0;
  for (int entry : llvm::seq(kEntries)) {
    while (code + 1 < levels.size() && levels[code] + levels[code + 1] <= entry - kEntries / 2)
      ++code;
    codes[entry] = code;
    values[entry] = levels[code];
  }
}

Integers wordsAt(QuantizeOp op, const Points &points) {
  Definition definition = op.define();
  int64_t bits = op.getBits(), count = op.getCodesPerWord();
  Floats values = runsAt(op.getInput(), mapPoints(definition.accesses[0].coordinates, points),
                         op.getAxis(), count);
  Floats scales = toFloats(accessAt(definition.accesses[1], points));
  Floats zeros = toFloats(accessAt(definition.accesses[2], points));

  auto most = static_cast<float>((1 << bits) - 1);
  std::vector<uint32_t> words(points.count);
  std::optional<NearestLevel> nearest(op.getLevels());
  for (int64_t field = 0; field < count; ++field) {
    auto shift = static_cast<uint32_t>(field * bits);
    if (nearest) {
      for (size_t i = 0; i < points.count; ++i)
        words[i] |= uint32_t{nearest->codeOf(values[i * count + field] / scales[i] + zeros[i])}
                    << shift;
      continue;
    }
    for (size_t i = 0; i < points.count; ++i) {
      float code = roundSmall(values[i * count + field] / scales[i]) + zeros[i];
      words[i] |= static_cast<int32_t>(std::min(most, std::max(0.0F, code))) << shift;
    }
  }
  return each([](uint32_t word) { return static_cast<int32_t>(word); }, words);
}

Column valuesAt(DequantizeOp op, const Points &points) {
  Definition definition = op.define();
  Packing packing(op);
  int64_t bits = packing.lowBits, lastField = op.getCodesPerWord() - 1, mask = (1 << bits) - 1;
  Integers codes =
      each([&](int64_t word, int64_t at) { return (word >> ((at & lastField) * bits)) & mask; },
           std::get<Integers>(accessAt(definition.accesses[0], points)), points.axes[op.getAxis()]);
  Column scales = accessAt(definition.accesses[1], points);
  Column zeros = accessAt(definition.accesses[2], points);
  auto scale = [](auto code, auto zero, auto factor) { return (code - zero) * factor; };
  if (!isa<FloatType>(elementTypeOf(op)))
    return each(scale, codes, std::get<Integers>(zeros), std::get<Integers>(scales));

  Floats factors = std::get<Floats>(std::move(scales)), offsets = toFloats(std::move(zeros));
  for (const Packing::Part &part : packing.others) {
    Integers words = std::get<Integers>(accessAt(definition.accesses[part.access], points));
    for (auto [i, at] : llvm::enumerate(points.axes[op.getAxis()])) {
      int64_t field = words[i] >> (at / part.step % part.fieldsPerWord() * part.bits);
      if (part.kind == Packing::Kind::High)
        codes[i] |= (field & ((1 << part.bits) - 1)) << bits;
      else
        (part.kind == Packing::Kind::NestedScales ? factors : offsets)[i] *=
            static_cast<int8_t>(field);
    }
  }
  if (std::optional<ArrayRef<int64_t>> levels = op.getLevels())
    for (int64_t &code : codes)
      code = (*levels)[code];
  if (op.getOffsets())
    return each([](float code, float offset, float factor) { return code * factor + offset; },
                toFloats(std::move(codes)), offsets, factors);
  return each(scale, toFloats(std::move(codes)), offsets, factors);
}

} // namespace pumice::graph
