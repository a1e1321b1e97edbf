// What a driver's compiler says about the machine code that it made of a module's kernels.

#ifndef PUMICE_CORE_API_STATISTICS_H
#define PUMICE_CORE_API_STATISTICS_H

#include <string>
#include <vector>

namespace pumice {

/// The names and their meanings are the driver's own.
struct KernelStatistics {
  std::string kernel;
  /// Such as registers, waves, spills and instructions.
  std::vector<std::pair<std::string, double>> figures;
  /// The driver's listings of the kernel, such as its assembly.
  std::vector<std::pair<std::string, std::string>> listings;
};

/// One for each kernel of a plan, in order.
using Statistics = std::vector<KernelStatistics>;

struct StatisticsOptions {
  bool withListings = false;
};

/// A list of objects with "kernel", "figures" and "listings".
std::string toJson(const Statistics &statistics);

} // namespace pumice

#endif // PUMICE_CORE_API_STATISTICS_H
