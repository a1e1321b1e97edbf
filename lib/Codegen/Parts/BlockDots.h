// Multiplies rounded activations by quantized weights, with integer dot products.

#ifndef PUMICE_LIB_CODEGEN_PARTS_BLOCKDOTS_H
#define PUMICE_LIB_CODEGEN_PARTS_BLOCKDOTS_H

#include "Evaluator.h"
#include "pumice/Schedule/Analysis/BlockDots.h"

namespace pumice::codegen {

/// Returns what one block along K adds to the matmul's result at `result`. The block starts at
/// `start`, and schedule::dotBlockOf() gives its length.
///
/// Each call builds all that it needs. Equal code is merged later, so the rows of a tile share the
/// unpacking of their weights.
Val multiplyBlock(kernel::Builder &k, Evaluator &group, const schedule::Workload &work,
                  ArrayRef<Index> result, Index start);

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_BLOCKDOTS_H
