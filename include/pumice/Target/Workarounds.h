// What the compiler does, or keeps from doing, only because of some driver.

#ifndef PUMICE_TARGET_WORKAROUNDS_H
#define PUMICE_TARGET_WORKAROUNDS_H

#include "pumice/Target/Target.h"

namespace pumice {

/// Those that cost something, and so apply only to targets that the driver may run.
/// Workarounds.cpp has the table of all, with their reasons.
enum class Workaround { ScalarMinMax, SlantSamples, RoundBySelect };

bool needsWorkaround(const Target &target, Workaround workaround);

/// Whether the target has cooperative matrices, and a driver that is trusted with them.
bool hasTrustedMatrices(const Target &target);

} // namespace pumice

#endif // PUMICE_TARGET_WORKAROUNDS_H
