// Inverts views that interleave, such as that after a transposed convolution with a stride of 2:
//
//   view     (c, x)  ->  (((x + 1) mod 2) * 64 + c, (x + 1) floordiv 2)
//   inverse  (c, x)  ->  (c mod 64, x * 2 + c floordiv 64 - 1)
//
// 1. Each axis of the view is written as two digits, x = high * 2 + low - 1, with the radix and the
//    offset that its quotients and remainders have. The source's coordinates are then linear.
// 2. Each of those coordinates must be a mixed-radix number, so its digits can be read off again.
// 3. The digits are put back together as the view's coordinates.

#include "StoreMaps.h"

#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Graph/IR/Layout.h"
#include "pumice/Graph/Indices/Symbols.h"

namespace pumice::graph {
namespace {

/// A coordinate is high * radix + low - offset.
struct Split {
  int64_t radix = 1, offset = 0;

  bool operator==(const Split &) const = default;
};

bool isDivision(Index index) {
  return index.getKind() == AffineExprKind::FloorDiv || index.getKind() == AffineExprKind::Mod;
}

/// Finds a split for each axis. Any division that these leave unexplained stays in the map.
SmallVector<Split> findSplits(ArrayRef<Index> map, ArrayRef<Index> axes) {
  SmallVector<Split> splits(axes.size());
  for (Index coordinate : map)
    coordinate.walk([&](Index part) {
      if (!isDivision(part))
        return;
      auto division = cast<AffineBinaryOpExpr>(part);
      std::optional<int64_t> radix = constantOf(division.getRHS());
      int64_t offset = evaluate(division.getLHS(), Shape(axes.size(), 0));
      for (auto [axis, split] : llvm::zip_equal(axes, splits))
        if (radix && division.getLHS() == axis + offset)
          split = {*radix, llvm::mod(offset, *radix)};
    });
  return splits;
}

/// Reads the digits off the source's coordinates. Digit 2i is the high one of axis i, and digit
/// 2i + 1 the low one. A high digit may exceed its size, since the view's coordinate then does too.
std::optional<Coordinates> readDigits(ArrayRef<Index> linear, ArrayRef<int64_t> sizes,
                                      ArrayRef<int64_t> shape, ArrayRef<Index> axes) {
  Coordinates digits(sizes.size());
  for (auto [coordinate, extent, axis] : llvm::zip_equal(linear, shape, axes)) {
    Shape point(sizes.size(), 0);
    int64_t start = evaluate(coordinate, point);
    SmallVector<std::pair<int64_t, size_t>> places;
    for (size_t digit : llvm::seq(sizes.size())) {
      point[digit] = 1;
      if (int64_t place = evaluate(coordinate, point) - start; place != 0 && sizes[digit] > 1)
        places.emplace_back(place, digit);
      point[digit] = 0;
    }
    llvm::sort(places);
    if (places.empty() ? extent != 1 : places[0].first != 1)
      return std::nullopt;
    for (size_t i : llvm::seq(places.size())) {
      auto [place, digit] = places[i];
      bool isLow = digit % 2 == 1, isTop = i + 1 == places.size();
      int64_t next = isTop ? extent : places[i + 1].first, needed = place * sizes[digit];
      bool fits = isLow ? next == needed && (!isTop || start == 0)
                        : isTop || (next >= needed && next % place == 0);
      if (!fits || digits[digit])
        return std::nullopt;
      Index quotient = (axis - start).floorDiv(place);
      digits[digit] = isTop ? quotient : quotient % (next / place);
    }
  }
  for (auto [digit, size] : llvm::zip_equal(digits, sizes)) {
    if (!digit && size > 1)
      return std::nullopt;
    digit = digit ? digit : axes[0] * 0;
  }
  return digits;
}

bool keepsVec4s(ArrayRef<Index> inverse, Shape shape, ArrayRef<Index> axes) {
  shape[1] = ceilDiv(shape[1], kComponents);
  IndexSpace space(axes[0].getContext(), shape);
  Index component = space.addVariable({0, kComponents - 1});
  Coordinates at = substitute(inverse, axes[1], axes[1] * kComponents + component);
  bool isAligned = space.simplify(at[1] % kComponents) == component;
  at[1] = at[1].floorDiv(kComponents);
  return isAligned && !dependsOn(space.simplify(at), component);
}

} // namespace

AffineMap invertViews(Value source, Value viewed) {
  if (rankOf(source) != rankOf(viewed))
    return {};
  MLIRContext *context = source.getContext();
  IndexSpace space(context, shapeOf(viewed));
  Coordinates axes = axisVariables(context, rankOf(viewed));
  ResolvedAccess access = resolveAccess(viewed, axes, &space);
  if (access.source != source || !access.paddings.empty())
    return {};
  for (auto [coordinate, axis, from, to] :
       llvm::zip_equal(access.coordinates, axes, extentsOf(source), extentsOf(viewed))) {
    bool isFixed = from.isFixed() && to.isFixed();
    if (isFixed ? !space.alwaysHolds({coordinate, from}) : coordinate != axis || from != to)
      return {};
  }

  SmallVector<Split> splits = findSplits(access.coordinates, axes);
  Coordinates variables = axisVariables(context, 2 * rankOf(viewed)), joined;
  Shape sizes;
  for (auto [axis, split, extent] : llvm::enumerate(splits, shapeOf(viewed))) {
    sizes.append({ceilDiv(extent + split.offset, split.radix), split.radix});
    joined.push_back(variables[2 * axis] * split.radix + variables[2 * axis + 1] - split.offset);
  }
  Coordinates linear = IndexSpace(context, sizes).simplify(compose(access.coordinates, joined));
  bool isLinear = true;
  for (Index coordinate : linear)
    coordinate.walk(
        [&](Index part) { isLinear &= !isDivision(part) && !isa<AffineSymbolExpr>(part); });
  std::optional<Coordinates> digits =
      isLinear ? readDigits(linear, sizes, shapeOf(source), axes) : std::nullopt;
  if (!digits)
    return {};
  Coordinates inverse = compose(joined, *digits);
  return keepsVec4s(inverse, Shape(shapeOf(source)), axes) ? toMap(rankOf(source), inverse, context)
                                                           : AffineMap();
}

} // namespace pumice::graph
