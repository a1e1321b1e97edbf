#ifndef PUMICE_CORE_PLAN_RANDOMKEYS_H
#define PUMICE_CORE_PLAN_RANDOMKEYS_H

#include "core/plan/PlanValues.h"

namespace pumice {

/// Gives each run a key, from which its kernels compute their random numbers. The key depends only
/// on the seed and on how many runs came before, so every device draws the same numbers.
class RandomKeys {
public:
  explicit RandomKeys(uint64_t seed = 0) : seed(seed) {}

  /// Sets the variables that hold the key for the next run.
  void draw(PlanValues &values);

private:
  uint64_t seed;
  uint64_t runs = 0;
};

} // namespace pumice

#endif // PUMICE_CORE_PLAN_RANDOMKEYS_H
