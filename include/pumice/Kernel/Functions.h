// Implements the graph IR's scalar functions in kernel arithmetic.

#ifndef PUMICE_KERNEL_FUNCTIONS_H
#define PUMICE_KERNEL_FUNCTIONS_H

#include "pumice/Kernel/Val.h"

namespace pumice::kernel {

/// Applies `function` to elements of the logical type `type`, which are held in its arithmetic
/// type.
Val applyFunction(graph::Function function, Type type, ArrayRef<Val> arguments);
/// Reduces an f32 across the subgroup. Like applyFunction(), it propagates NaN.
Val reduceSubgroup(graph::Function combiner, Val value);
Val convertElement(Val value, Type from, Type to);

} // namespace pumice::kernel

#endif // PUMICE_KERNEL_FUNCTIONS_H
