// Implements the graph IR's scalar functions in kernel arithmetic.

#ifndef PUMICE_KERNEL_FUNCTIONS_H
#define PUMICE_KERNEL_FUNCTIONS_H

#include "pumice/Kernel/Val.h"

namespace pumice::kernel {

/// Applies `function` to elements of the logical type `type`, which are held in its arithmetic
/// type.
Val applyFunction(graph::Function function, Type type, ArrayRef<Val> arguments);
/// Computes what a graph.map does, which may be a conversion between the two types. A function of
/// two arguments folds any number of them from the left.
Val applyMap(graph::Function function, Type from, Type to, ArrayRef<Val> arguments);
/// Reduces an f32 across the subgroup. Like applyFunction(), it propagates NaN.
Val reduceSubgroup(graph::Function combiner, Val value);
Val convertElement(Val value, Type from, Type to);

} // namespace pumice::kernel

#endif // PUMICE_KERNEL_FUNCTIONS_H
