#ifndef PUMICE_CLI_RUN_H
#define PUMICE_CLI_RUN_H

#include "core/api/Device.h"

#include <iosfwd>

namespace pumice::cli {

struct RunOptions {
  std::filesystem::path module;
  std::string device = "vulkan";
  /// The entry point to run. A module that has only one needs no name.
  std::optional<std::string> entry;
  /// Each is "NAME=FILE.npy". Inputs that none of them names are random.
  std::vector<std::string> inputs;
  /// If not empty, receives a .npy file for each output.
  std::filesystem::path outputFolder;
  /// For compiled pipelines.
  std::filesystem::path cacheFolder;
  /// How often it runs on those inputs. The outputs are the last run's.
  size_t runs = 1;
  /// For the model's random operators.
  uint64_t seed = 0;
  bool benchmark = false;
  bool profile = false;
  Sampling sampling;
};

/// Runs a module, then takes the measurements that the options ask for, from a fresh state.
void run(const RunOptions &options, std::ostream &report);

/// Runs nothing, and prints as JSON what the driver says about each kernel.
void printStatistics(const RunOptions &options, const StatisticsOptions &wanted,
                     std::ostream &report);

/// Throws, and says what to install, if a back end has no device.
void printDevices(std::ostream &report);

} // namespace pumice::cli

#endif // PUMICE_CLI_RUN_H
