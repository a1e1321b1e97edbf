#include "core/plan/RandomKeys.h"

namespace pumice {
namespace {

/// Returns the output of this number from a SplitMix64 generator with this seed.
uint64_t splitMix(uint64_t seed, uint64_t number) {
  uint64_t bits = seed + (number + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

} // namespace

void RandomKeys::draw(PlanValues &values) {
  uint64_t key = splitMix(splitMix(seed, 0), runs++);
  const auto &variables = values.getPlan().variables;
  for (uint32_t number = 0; number < variables.size(); ++number) {
    const schema::VariableT &variable = *variables[number];
    uint64_t choices = uint64_t{variable.max} - variable.min + 1;
    if (variable.keyWord)
      values.setVariable(number, variable.min + splitMix(key, *variable.keyWord) % choices);
  }
}

} // namespace pumice
