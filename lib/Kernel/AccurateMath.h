// Functions that give the exact result whenever f32 can hold it, on every driver.
//
// Vulkan lets a division be off by 2.5 last places, and sqrt, log and pow by more. So 21 / 7 may be
// 2.9999998, whose floor is 2. These versions are off by little more than half a last place.

#ifndef PUMICE_LIB_KERNEL_ACCURATEMATH_H
#define PUMICE_LIB_KERNEL_ACCURATEMATH_H

#include "pumice/Kernel/Narrow.h"

namespace pumice::kernel {

/// Evaluates a polynomial whose coefficients start at the constant term.
Val polynomial(Val x, ArrayRef<double> coefficients);

Val accurateDivide(Val dividend, Val divisor);
Val accurateSqrt(Val x);
Val accurateLog(Val x);
/// Also follows C's pow for zeros, negative bases, infinities and NaN.
Val accuratePow(Val base, Val exponent);

/// Returns the kernel's divisions, roots and logarithms whose results are later rounded to whole
/// numbers. For floor(log(x) / c + 1), those are the logarithm and the division.
DenseSet<Operation *> findInexactBeforeRounding(func::FuncOp kernel);

} // namespace pumice::kernel

#endif // PUMICE_LIB_KERNEL_ACCURATEMATH_H
