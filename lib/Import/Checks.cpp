#include "Checks.h"

namespace pumice::onnx {

void refuse(const Twine &why) { throw Refusal{why.str()}; }
void unsupported(const Twine &what) { throw Refusal{what.str(), /*unsupported=*/true}; }

int64_t fixed(const Extent &extent, const Twine &what) {
  if (!extent.isFixed())
    unsupported("with " + what + " that varies from run to run");
  return extent.bound();
}

Shape fixed(const Extents &extents, const Twine &what) {
  return llvm::map_to_vector(extents, [&](const Extent &extent) { return fixed(extent, what); });
}

Tensor floats(Tensor x) {
  if (!x.isFloat())
    refuse("it takes floating-point numbers, not integers or booleans");
  return x;
}

Tensor ranked(Tensor x, int64_t rank, const Twine &what) {
  if (x.rank() != rank)
    refuse(what + " has the shape " + shown(x.extents()) + ", but needs " + Twine(rank) + " axes");
  return x;
}

Tensor shaped(Tensor x, const Extents &extents, const Twine &what) {
  if (x.extents() == extents)
    return x;
  std::string complaint =
      (what + " has the shape " + shown(x.extents()) + ", but needs " + shown(extents)).str();
  if (x.rank() != std::ssize(extents))
    refuse(complaint);
  graph::Builder &g = x.getBuilder();
  for (auto [actual, wanted] : llvm::zip_equal(x.extents(), extents))
    g.require(isEqual(actual, wanted), complaint);
  return g.view(x, extents, g.axes(x.rank()));
}

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    refuse("there is no axis " + Twine(axis) + " among " + Twine(rank));
  return axis < 0 ? axis + rank : axis;
}

Shape normalizeAxes(ArrayRef<int64_t> axes, int64_t rank) {
  Shape normalized;
  for (int64_t axis : axes) {
    if (llvm::is_contained(normalized, normalizeAxis(axis, rank)))
      refuse("the axes " + toString(axes) + " name one axis twice");
    normalized.push_back(normalizeAxis(axis, rank));
  }
  return normalized;
}

} // namespace pumice::onnx
