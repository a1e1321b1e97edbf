// The scalar functions of the graph IR, in kernel arithmetic.

#ifndef PUMICE_KERNEL_FUNCTIONS_H
#define PUMICE_KERNEL_FUNCTIONS_H

#include "pumice/Kernel/Val.h"

namespace pumice::kernel {

/// `function` on elements of the logical type `type`, in their arithmetic type.
Val applyFunction(graph::Function function, Type type, ArrayRef<Val> arguments);
/// Combines an f32 of each of the subgroup's threads, as `applyFunction` would.
Val reduceSubgroup(graph::Function combiner, Val value);
Val convertElement(Val value, Type from, Type to);

} // namespace pumice::kernel

#endif // PUMICE_KERNEL_FUNCTIONS_H
