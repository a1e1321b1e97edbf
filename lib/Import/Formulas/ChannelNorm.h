// Group norm and instance norm of large feature maps.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_CHANNELNORM_H
#define PUMICE_LIB_IMPORT_FORMULAS_CHANNELNORM_H

#include "../Checks.h"

namespace pumice::onnx {

/// Whether a norm of [batch, channel, space...] in so many groups of channels is faster by
/// normalizeInParts() than in one kernel, which gives each group to one team of threads.
bool normalizesInParts(const Extents &extents, int64_t groups);

/// Gives each group of channels of an f32 tensor a mean of 0 and a variance of 1. It never reshapes
/// the tensor, so the result has the layout of the input and fuses with the ops after it.
Tensor normalizeInParts(Tensor x, int64_t groups, double epsilon);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_CHANNELNORM_H
