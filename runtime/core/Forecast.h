#ifndef PUMICE_CORE_FORECAST_H
#define PUMICE_CORE_FORECAST_H

#include "core/PlanValues.h"

namespace pumice {

/// What the inputs' shapes tell about a run before it starts.
class Forecast {
public:
  explicit Forecast(const schema::PlanT &plan);

  /// Throws if the run would reach a check that these inputs fail.
  void check(const PlanValues &inputs) const;

  /// Whether the inputs' shapes settle a size of an output.
  bool isSettled(const schema::PortT &port, size_t axis) const {
    return port.extents.empty() || settled[port.extents[axis]];
  }

  /// An output's type, with its bound for each size that is not settled.
  HostType predict(const schema::PortT &port, const PlanValues &inputs) const;

private:
  /// For each expression, whether no step changes it.
  std::vector<bool> settled;
  /// Those that are settled, and that no branch or loop governs.
  std::vector<const schema::CheckT *> checks;
};

} // namespace pumice

#endif // PUMICE_CORE_FORECAST_H
