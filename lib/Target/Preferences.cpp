#include "pumice/Target/Preferences.h"

#include <array>

namespace pumice {
namespace {

/// Indexed by schema::Family, which is a byte.
constinit std::array<const Preferences *, 256> registered = {};

} // namespace

void registerPreferences(schema::Family family, const Preferences &preferences) noexcept {
  registered[static_cast<size_t>(family)] = &preferences;
}

schema::Family policyFamilyOf(const Target &target) {
  return registered[static_cast<size_t>(target.family)] ? target.family : schema::Family::Adreno;
}

const Preferences &preferencesOf(const Target &target) {
  return *registered[static_cast<size_t>(policyFamilyOf(target))];
}

const Preferences &kernelPreferencesOf(const Target &target) {
  static constexpr Preferences kNone;
  return target.backend == schema::Backend::Vulkan ? preferencesOf(target) : kNone;
}

} // namespace pumice
