// A port's sizes, as users are told of them.

#ifndef PUMICE_CORE_PLAN_PORTAXES_H
#define PUMICE_CORE_PLAN_PORTAXES_H

#include "schema/Module_generated.h"

namespace pumice {

struct PortAxis {
  /// Such as "seq" or "2 * seq + 1". It is empty if the size is a constant.
  std::string name;
  /// Every size lies between these, though not all between them may occur.
  int64_t min;
  int64_t max;
  /// An open dimension of an input must be a multiple of this.
  int64_t multipleOf = 1;

  bool operator==(const PortAxis &) const = default;
};

/// A size that has no short formula in the inputs' dimensions is named as in "boxes.shape[0]".
std::vector<PortAxis> describeAxes(const schema::PlanT &plan, const schema::PortT &port);

/// As in "int64[1, seq=1..512]".
std::string describeType(const schema::PlanT &plan, const schema::PortT &port);

} // namespace pumice

#endif // PUMICE_CORE_PLAN_PORTAXES_H
