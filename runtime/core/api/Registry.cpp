#include "core/api/Registry.h"

#include <algorithm>

namespace pumice {
namespace {

std::vector<BackendEntry> &getRegistry() {
  static std::vector<BackendEntry> backends;
  return backends;
}

} // namespace

BackendRegistration::BackendRegistration(BackendEntry backend) noexcept {
  getRegistry().push_back(backend);
}

std::span<const BackendEntry> getBackends() { return getRegistry(); }

const BackendEntry *findBackend(std::string_view name) {
  std::span<const BackendEntry> backends = getBackends();
  auto found = std::ranges::find(backends, name, &BackendEntry::name);
  return found == backends.end() ? nullptr : &*found;
}

} // namespace pumice
