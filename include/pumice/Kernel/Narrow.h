// Conversions for types narrower than 32 bits. Kernels compute on them in f32 and i32, and round or
// wrap the results.

#ifndef PUMICE_KERNEL_NARROW_H
#define PUMICE_KERNEL_NARROW_H

#include "pumice/Kernel/Val.h"

namespace pumice::kernel {

/// Bitcast from f32 to i32, and back.
inline Val bitsOf(Val x) { return x.convert<arith::BitcastOp>(x.getBuilder().i32); }
inline Val floatOf(Val bits) { return bits.convert<arith::BitcastOp>(bits.getBuilder().f32); }

/// Converts an even number of floats to f16, and packs two into each word.
Vals packHalves(Val floats);
Val unpackHalves(ArrayRef<Val> words);

/// Returns a model's cast of `x` to f16, as an f32. Ties round to even, and overflow gives
/// infinity.
Val castToHalf(Val x);

/// Rounds to the nearest f16 before a store. Drivers may truncate when they convert, which over a
/// deep network shrinks the result by more than a percent. Every store pays for this rounding, so
/// it is cheaper than castToHalf(): ties round away from zero. Overflow gives infinity, unless
/// `isInRange` promises that there is none. `bySelect` enables Workaround::RoundBySelect, which
/// changes the instructions but not the result.
Val roundForStorage(Val x, bool isInRange, bool bySelect);

/// Returns whether `x` is finite, but would round to infinity in f16.
Val overflowsHalf(Val x);

/// Returns the nearest bf16, as an f32.
Val roundToBfloat(Val x);

/// Returns a word whose low bits are `value` as an element of `type`.
Val toBits(Val value, Type type);
/// Decodes an element of `type` from the low bits of a word, ignoring the other bits.
Val fromBits(Val bits, Type type);

/// Truncates an i32 to the width of `logical`, and sign- or zero-extends it back.
Val wrapTo(Type logical, Val word);

} // namespace pumice::kernel

#endif // PUMICE_KERNEL_NARROW_H
