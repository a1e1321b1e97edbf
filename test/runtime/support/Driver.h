#ifndef PUMICE_TEST_SUPPORT_DRIVER_H
#define PUMICE_TEST_SUPPORT_DRIVER_H

#include "support/ModuleBuilder.h"
#include "vulkan/Backend.h"
#include "vulkan/device/Adapter.h"

#include <any>

namespace pumice::vulkan {

/// Intercepts the back end's calls to the real Vulkan driver, to count, fail or change them. At
/// most one exists at a time.
class Driver {
public:
  Driver();
  Driver(const Driver &) = delete;
  Driver &operator=(const Driver &) = delete;
  ~Driver();

  /// Change it before `open`, to stand in for another GPU.
  DeviceSetup &getSetup() { return gpu.setup; }
  std::shared_ptr<Device> open(const DeviceOptions &options = {}) const;
  std::shared_ptr<Adapter> shareAdapter() const;

  size_t count(const std::string &function) const;
  /// Lets `successes` more calls of a function through, and then makes it return `result`.
  void fail(const std::string &function, VkResult result, size_t successes = 0);
  /// Redirects a function to a wrapper, which gets the real function and then the arguments.
  template <typename Function, typename Body>
  void wrap(const std::string &function, Body body) {
    behaviours[function].wrapper = typename Hook<Function>::Wrapper(body);
  }
  /// Ends all failures, wrappers and counts.
  void reset() { behaviours.clear(); }

private:
  struct Behaviour {
    size_t calls = 0;
    size_t firstFailure = SIZE_MAX;
    VkResult failure = VK_SUCCESS;
    std::any wrapper;
  };

  template <typename Function>
  struct Hook;

  template <typename Result, typename... Arguments>
  struct Hook<Result (*)(Arguments...)> {
    using Wrapper = std::function<Result(Result (*)(Arguments...), Arguments...)>;
    static inline const char *name;
    static inline Result (*real)(Arguments...);
    static Result call(Arguments... arguments);
  };

  static PFN_vkVoidFunction intercept(std::string_view name, PFN_vkVoidFunction real);
  static PFN_vkVoidFunction findInInstance(VkInstance instance, const char *name);
  static const Instance &getInstance();

  Gpu gpu;
  std::map<std::string, Behaviour> behaviours;
};

/// The adapter that openDevice("vulkan") uses.
inline std::shared_ptr<Adapter> shareBestAdapter() {
  return Adapter::share(Instance::get(), Instance::get().getGpus().front());
}

} // namespace pumice::vulkan

#endif // PUMICE_TEST_SUPPORT_DRIVER_H
