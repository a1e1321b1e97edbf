#include "Sampling.h"

namespace pumice::kernel {
namespace {

/// Up to here, the few roundings on the way to a texel's centre miss it by less than a tenth.
constexpr int64_t kFarthest = 1 << 17;
/// From side to side of the highest image, this is 1/32 of a texel.
constexpr double kSlant = 0x1p-20;

Coordinates termsOf(Index sum) {
  if (sum.getKind() != AffineExprKind::Add)
    return {sum};
  Coordinates terms = termsOf(cast<AffineBinaryOpExpr>(sum).getLHS());
  terms.append(termsOf(cast<AffineBinaryOpExpr>(sum).getRHS()));
  return terms;
}

} // namespace

bool Sampler::reaches(ArrayRef<Index> texel) const {
  return llvm::all_of(texel, [&](Index coordinate) {
    int64_t reach = 0;
    for (Index term : termsOf(coordinate))
      reach += std::max(-k.space.range(term).min, k.space.range(term).max);
    return reach <= kFarthest;
  });
}

Val Sampler::toFloat(Index index) { return k.emitWord(index).convert<arith::SIToFPOp>(k.f32); }

// The thread's part is computed before the loops, and the loops' part once for all the reads of a
// step. That leaves one addition for each read.
Val Sampler::centreOf(Index coordinate, int64_t extent) {
  Index fixed = k.space.constant(0), moving = fixed;
  int64_t offset = 0;
  for (Index term : termsOf(coordinate)) {
    if (std::optional<int64_t> number = constantOf(term))
      offset += *number;
    else if (llvm::any_of(steps, [&](Index step) { return dependsOn(term, step); }))
      moving = moving + term;
    else
      fixed = fixed + term;
  }
  double scale = 1 / static_cast<double>(extent);
  int64_t first = firstOffsets.try_emplace(fixed, offset).first->second;
  Val centre = toFloat(fixed) * scale + (static_cast<double>(first) + 0.5) * scale;
  if (!constantOf(moving))
    centre = centre + toFloat(moving) * scale;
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
