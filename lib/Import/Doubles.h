// No kernel computes in float64, so tensors of f64 exist only during the import. Constants fold in
// full precision as they are built. An input or an output is a tensor of i64 that holds the bits.

#ifndef PUMICE_LIB_IMPORT_DOUBLES_H
#define PUMICE_LIB_IMPORT_DOUBLES_H

#include "Formulas/Elements.h"

namespace pumice::onnx {

/// Has the model return the bits of its outputs of f64, and marks those.
void returnDoublesAsBits(func::FuncOp model);

/// Replaces all that is left of f64. Arithmetic that the device would have to do becomes f32 if it
/// `mayRound`, and is otherwise an error.
LogicalResult removeDoubles(ModuleOp module, bool mayRound);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_DOUBLES_H
