#include "Sampling.h"

namespace pumice::kernel {
namespace {

/// Up to this coordinate, float rounding misses a texel's centre by less than a tenth of a texel.
constexpr int64_t kMaxCoordinate = 1 << 17;
/// The multiple of x that Workaround::SlantSamples adds to y. Across the whole width of the tallest
/// image, it moves a sample by 1/32 of a texel.
constexpr double kSlant = 0x1p-20;

Coordinates termsOf(Index sum) {
  if (sum.getKind() != AffineExprKind::Add)
    return {sum};
  auto both = cast<AffineBinaryOpExpr>(sum);
  return joined<Coordinates>(termsOf(both.getLHS()), termsOf(both.getRHS()));
}

} // namespace

bool Sampler::canAddress(ArrayRef<Index> texel) const {
  return llvm::all_of(texel, [&](Index coordinate) {
    int64_t reach = 0;
    for (Index term : termsOf(coordinate))
      reach += std::max(-k.space.range(term).min, k.space.range(term).max);
    return reach <= kMaxCoordinate;
  });
}

Val Sampler::toFloat(Index index) { return k.emitWord(index).convert<arith::SIToFPOp>(k.f32); }

// Returns the normalized coordinate of a texel's centre. It is summed in three parts, so that they
// can be shared: the thread's part is computed before the loops, and the loops' part once per
// iteration. Each read then costs one addition, of its constant offset.
Val Sampler::centreOf(Index coordinate, int64_t extent) {
  Index invariant = k.space.constant(0), varying = invariant;
  int64_t offset = 0;
  for (Index term : termsOf(coordinate)) {
    if (std::optional<int64_t> number = constantOf(term))
      offset += *number;
    else if (llvm::any_of(loopVariables, [&](Index step) { return dependsOn(term, step); }))
      varying = varying + term;
    else
      invariant = invariant + term;
  }
  double scale = 1 / static_cast<double>(extent);
  int64_t first = firstOffsets.try_emplace(invariant, offset).first->second;
  Val centre = toFloat(invariant) * scale + (static_cast<double>(first) + 0.5) * scale;
  if (!constantOf(varying))
    centre = centre + toFloat(varying) * scale;
  return offset == first ? centre : centre + static_cast<double>(offset - first) * scale;
}

Val Sampler::read(Value image, ArrayRef<Index> texel, Val inside) {
  Shape shape = Layout::of(image).getImageShape();
  Val x = centreOf(texel[2], shape[2]), y = select(inside, centreOf(texel[1], shape[1]), -1);
  if (slants && !constantOf(texel[2]))
    y = y + x * kSlant;
  return k.make<TextureSampleOp>(VectorType::get(kComponents, k.f32), image, x, y,
                                 toFloat(shape[0] > 1 ? texel[0] : k.space.constant(0)));
}

} // namespace pumice::kernel
