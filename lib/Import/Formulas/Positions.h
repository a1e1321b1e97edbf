// Positions within a tensor as data, and reading at them.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_POSITIONS_H
#define PUMICE_LIB_IMPORT_FORMULAS_POSITIONS_H

#include "../Checks.h"

namespace pumice::onnx {

/// A size as data.
Tensor sizeAs(graph::Builder &g, const Extent &size, Type type);
/// Each element's position along an axis, in i32.
Tensor positionsAlong(Tensor x, int64_t axis);

/// The nearest position within an axis.
Tensor clampInto(Tensor position, const Extent &extent);
/// Whether a position is from 0 to the last one of an axis.
Tensor liesWithin(Tensor position, const Extent &extent);
/// The remainder, which is never negative.
Tensor wrapInto(Tensor position, const Extent &extent);
/// Mirrors an integer about the ends of an axis: about the outermost elements, or if these are to
/// be repeated, about their outer edges.
Tensor reflectInto(Tensor position, const Extent &extent, bool repeatsEnds);

/// Fails a run in which an integer is not from `first` to `last`, unless its range rules that out.
void requireWithin(Tensor x, const Extent &first, const Extent &last, const Twine &message);
/// Gives back the model's indices into an axis, and fails a run in which one is out of range. They
/// may count from the end.
Tensor checkedIndices(Tensor indices, const Extent &extent);
/// Builder::take, for indices that come from the model.
Tensor checkedTake(Tensor x, Tensor indices, int64_t axis);

/// Reads each of some axes at a vector of positions.
Tensor takeAlongAxes(Tensor x, ArrayRef<std::pair<int64_t, Tensor>> positions);

/// Reads one axis at positions that broadcast to the result, and the others in place.
Tensor gatherAlong(Tensor x, const Extents &extents, int64_t axis, Tensor positions);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_POSITIONS_H
