// Vulkan has no property for a GPU's generation, so it is taken from the name that the driver
// gives.

#ifndef PUMICE_SCHEMA_GENERATION_H
#define PUMICE_SCHEMA_GENERATION_H

#include "schema/Target_generated.h"

namespace pumice::schema {

/// Sets the target's generation from its name, such as 6 for "Adreno (TM) 660", unless it has one.
/// The runtime calls this for a device. It also migrates the targets of earlier releases, which
/// lack the field, as they are read from a file or from a server.
inline void inferGeneration(TargetT &target) {
  // The VkDriverId of Mesa's driver for Adreno.
  constexpr uint32_t kTurnip = 18;
  if (target.generation != 0 || (target.family != Family::Adreno && target.driverId != kTurnip))
    return;
  // Vulkan began with the Adreno 4xx, so a lower digit, as in "Adreno X1-85", is no generation.
  size_t digit = target.name.find_first_of("0123456789");
  if (digit != std::string::npos && target.name[digit] >= '4')
    target.generation = target.name[digit] - '0';
}

} // namespace pumice::schema

#endif // PUMICE_SCHEMA_GENERATION_H
