// No kernel computes in float64, so f64 tensors exist only during import. Constants are folded in
// full precision as they are built. An f64 input or output is an i64 tensor that holds the bits.

#ifndef PUMICE_LIB_IMPORT_DOUBLES_H
#define PUMICE_LIB_IMPORT_DOUBLES_H

#include "Formulas/Elements.h"

namespace pumice::onnx {

/// Makes the model return its f64 outputs as i64 bits, and marks them as such.
void returnDoublesAsBits(func::FuncOp model);

/// Removes all remaining uses of f64. Arithmetic that would have to run on the device becomes f32
/// if `mayRound` is set, and is an error otherwise.
LogicalResult removeDoubles(ModuleOp module, bool mayRound);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_DOUBLES_H
