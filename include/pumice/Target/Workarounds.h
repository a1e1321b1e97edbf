// Workarounds for the faults of particular drivers.

#ifndef PUMICE_TARGET_WORKAROUNDS_H
#define PUMICE_TARGET_WORKAROUNDS_H

#include "pumice/Target/Target.h"

namespace pumice {

/// The workarounds that cost time, and so apply only to targets that may run on the faulty driver.
/// Workarounds.cpp explains each of them, and also lists the free ones.
enum class Workaround { ScalarMinMax, SlantSamples, RoundBySelect, ShortDivisions };

bool needsWorkaround(const Target &target, Workaround workaround);

/// Whether the target's driver is known to round to the nearest f16 when it packs floats.
bool packsToNearest(const Target &target);

/// Whether the target has cooperative matrices, and a driver that is trusted with them.
bool hasTrustedMatrices(const Target &target);

} // namespace pumice

#endif // PUMICE_TARGET_WORKAROUNDS_H
