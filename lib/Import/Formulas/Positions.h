// Helpers for positions that are held in tensors, and for gathering at them.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_POSITIONS_H
#define PUMICE_LIB_IMPORT_FORMULAS_POSITIONS_H

#include "../Checks.h"

namespace pumice::onnx {

/// Returns an extent as a scalar tensor.
Tensor sizeAs(graph::Builder &g, const Extent &size, Type type);
/// Returns each element's position along `axis`, as i32.
Tensor positionsAlong(Tensor x, int64_t axis);

/// Clamps a position to [0, extent - 1].
Tensor clampInto(Tensor position, const Extent &extent);
/// Returns whether a position is in [0, extent - 1].
Tensor liesWithin(Tensor position, const Extent &extent);
/// Returns a position modulo `extent`, which is never negative.
Tensor wrapInto(Tensor position, const Extent &extent);
/// Reflects an integer position into an axis. For [a b c], positions 3 and 4 read b and a, or with
/// `repeatsEnds`, c and b.
Tensor reflectInto(Tensor position, const Extent &extent, bool repeatsEnds);

/// Adds a run-time check that all elements of `x` are in [first, last], unless range analysis
/// proves it.
void requireWithin(Tensor x, const Extent &first, const Extent &last, const Twine &message);
/// Returns `indices`, and adds a check that they are in range. Negative ones count from the end.
Tensor checkedIndices(Tensor indices, const Extent &extent);
/// Calls Builder::take after checking the indices, for indices that come from the model.
Tensor checkedTake(Tensor x, Tensor indices, int64_t axis);

/// Gathers along several axes, each with its own vector of positions.
Tensor takeAlongAxes(Tensor x, ArrayRef<std::pair<int64_t, Tensor>> positions);

/// Gathers along one axis at `positions`, which broadcast to the result. The other axes are
/// unchanged.
Tensor gatherAlong(Tensor x, const Extents &extents, int64_t axis, Tensor positions);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_POSITIONS_H
