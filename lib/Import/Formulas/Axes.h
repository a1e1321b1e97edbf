// Helpers for lists of axes and extents, and views that rearrange a tensor's axes.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_AXES_H
#define PUMICE_LIB_IMPORT_FORMULAS_AXES_H

#include "../Checks.h"

namespace pumice::onnx {

/// Returns the axes from `first` to rank - 1.
inline Shape axesFrom(int64_t first, int64_t rank) {
  return llvm::to_vector(llvm::seq(first, rank));
}

inline Extents withoutAxes(const Extents &extents, ArrayRef<int64_t> axes) {
  Extents rest;
  for (auto [axis, extent] : llvm::enumerate(extents))
    if (!llvm::is_contained(axes, static_cast<int64_t>(axis)))
      rest.push_back(extent);
  return rest;
}

/// Returns the slice at one position of an axis, keeping that axis with an extent of 1.
inline Tensor sliceAt(Tensor x, int64_t axis, const Extent &position) {
  return x.getBuilder().slice(x, axis, position, 1);
}

/// Returns the slice at one position of an axis, and drops that axis.
inline Tensor rowOf(Tensor x, int64_t axis, const Extent &position) {
  return x.getBuilder().reshape(sliceAt(x, axis, position), withoutAxes(x.extents(), axis));
}

inline Tensor reversed(Tensor x, int64_t axis) {
  return x.getBuilder().slice(x, axis, x.extent(axis) - 1, x.extent(axis), /*step=*/-1);
}

/// Repeats each element `times` times along an axis, until that has the given length.
inline Tensor repeatEach(Tensor x, int64_t axis, int64_t times, const Extent &length) {
  Coordinates at = x.getBuilder().axes(x.rank());
  at[axis] = at[axis].floorDiv(times);
  return x.getBuilder().view(x, x.extents().with(axis, length), at);
}

inline Tensor swapAxes(Tensor x, int64_t first, int64_t second) {
  Shape order = axesFrom(0, x.rank());
  std::swap(order[first], order[second]);
  return x.getBuilder().transpose(x, order);
}

inline Tensor swapWithLast(Tensor x, int64_t axis) { return swapAxes(x, axis, x.rank() - 1); }

/// Reshapes `x` to a matrix by merging all axes but the last.
inline Tensor asRows(Tensor x) {
  return x.getBuilder().reshape(x, {x.extents().part(0, x.rank() - 1).count(), x.extent(-1)});
}

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_AXES_H
