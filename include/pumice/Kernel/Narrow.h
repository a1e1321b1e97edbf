// Types narrower than a word. Kernels compute on them in f32 and i32, and round or wrap the
// results.

#ifndef PUMICE_KERNEL_NARROW_H
#define PUMICE_KERNEL_NARROW_H

#include "pumice/Kernel/Val.h"

namespace pumice::kernel {

/// The f16 bits of an even number of floats, two in each word.
Vals packHalves(Val floats);
Val unpackHalves(ArrayRef<Val> words);

/// What a model's cast to f16 gives, as a float: ties go to even, and large values to infinity.
Val castToHalf(Val x);

/// Rounds to the nearest f16 before a store. Drivers may truncate what they convert, which over a
/// deep network shrinks the result by more than a percent. Every store pays for this, so it is
/// shorter than a cast: ties go away from zero. A value that is too large becomes infinite, unless
/// `isInRange` says that there are none. `bySelect` is for Workaround::RoundBySelect, and changes
/// only the instructions.
Val roundForStorage(Val x, bool isInRange, bool bySelect);

/// Whether a value is finite, but would round to infinity in f16.
Val overflowsHalf(Val x);

/// The nearest bf16, as a float.
Val roundToBfloat(Val x);

/// The bits of an element of the given type, at the low end of a word.
Val toBits(Val value, Type type);
/// The inverse. Of the word, only as many bits count as the type has.
Val fromBits(Val bits, Type type);

/// Keeps the low bits of a 32-bit integer that the narrower type `logical` has, and extends them.
Val wrapTo(Type logical, Val word);

} // namespace pumice::kernel

#endif // PUMICE_KERNEL_NARROW_H
