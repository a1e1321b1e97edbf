#include "core/api/Device.h"

#include "core/Support.h"
#include "core/api/Registry.h"
#include "core/plan/PlanSelection.h"

namespace pumice {
namespace {

std::string_view getBackendName(std::string_view spec) { return spec.substr(0, spec.find(':')); }

/// A mistyped address may still hold a token.
std::string hideToken(std::string_view spec) {
  size_t sign = spec.rfind('@');
  if (sign == std::string_view::npos)
    return std::string(spec);
  size_t slashes = spec.substr(0, sign).find("://");
  return concat(spec.substr(0, slashes == std::string_view::npos ? 0 : slashes + 3), "...",
                spec.substr(sign));
}

bool canConnect(const BackendEntry &backend, std::string_view spec) try {
  return backend.connect(spec, {}) != nullptr;
} catch (const Error &) {
  return false;
}

std::vector<DeviceInfo> listIfSupported(const BackendEntry &backend) {
  try {
    return backend.list ? backend.list() : std::vector<DeviceInfo>();
  } catch (const Error &error) {
    if (error.getKind() != Error::Kind::Unsupported)
      throw;
    return {};
  }
}

} // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): each attempt needs a copy.
std::unique_ptr<Model> Device::load(std::shared_ptr<const Module> module,
                                    const LoadOptions &options) {
  if (options.arenaModel && &options.arenaModel->getDevice() != this)
    fail(Error::Kind::BadInput, "the arena to share is that of a model on another device"
                                "\n  load both models on one open device");
  // The share does not fall when a refused plan makes the work start again.
  double done = 0;
  LoadOptions own = options;
  own.progress = [&](double share) {
    checkInterrupt();
    done = std::max(done, share);
    if (options.progress)
      options.progress(done);
  };
  own.progress(0);

  std::optional<Error> first;
  std::string refused;
  for (const schema::PlanT *plan : rankPlans(*module, info.target)) {
    try {
      std::string warning;
      if (first)
        warning = concat(refused, "the plan for '", plan->needs->name,
                         "' is used, which may be "
                         "slower\n  update the driver of '",
                         getName(), "'");
      auto model = loadPlan({shared_from_this(), module, *plan, std::move(warning)}, own);
      own.progress(1);
      return model;
    } catch (const KernelRefusal &refusal) {
      std::string_view message = refusal.what();
      refused += concat("the driver refused the plan for '", plan->needs->name,
                        "': ", message.substr(0, message.find('\n')), "; ");
      first = first.value_or(refusal);
    }
  }
  throw Error(*first);
}

std::shared_ptr<Tensor> Device::createTensor(HostType type, schema::Scope scope) {
  Tensor::Description description{shared_from_this(), std::move(type), scope};
  description.check();
  return allocate(std::move(description));
}

Statistics Device::takeStatistics(const Module &, const StatisticsOptions &) {
  fail(Error::Kind::Unsupported, "'", getSpec(),
       "' has no statistics of kernels\n  choose a Vulkan device");
}

std::shared_ptr<Device> openDevice(std::string_view spec, const DeviceOptions &options) {
  const BackendEntry *backend = findBackend(getBackendName(spec));
  if (!backend)
    fail(Error::Kind::BadInput, "unknown device '", hideToken(spec),
         "'\n  this build's back ends are: ",
         getBackends().empty() ? "none" : join(getBackends(), ", ", &BackendEntry::name));
  if (backend->connect)
    return backend->connect(spec, options);

  std::vector<DeviceInfo> devices = backend->list();
  for (DeviceInfo &device : devices)
    if (spec == backend->name || spec == device.spec)
      return backend->open(std::move(device), options);
  fail(Error::Kind::BadInput, "there is no device '", hideToken(spec),
       "'\n  choose from: ", join(devices, ", ", [](const DeviceInfo &info) {
         return concat(info.spec, " (", info.target.name, ")");
       }));
}

std::vector<DeviceInfo> listDevices() {
  std::vector<DeviceInfo> devices;
  for (const BackendEntry &backend : getBackends())
    std::ranges::move(listIfSupported(backend), std::back_inserter(devices));
  return devices;
}

bool isAvailable(std::string_view spec) {
  const BackendEntry *backend = findBackend(getBackendName(spec));
  if (backend && backend->connect)
    return canConnect(*backend, spec);
  return backend && std::ranges::any_of(listIfSupported(*backend), [&](const DeviceInfo &device) {
           return spec == backend->name || spec == device.spec;
         });
}

} // namespace pumice
