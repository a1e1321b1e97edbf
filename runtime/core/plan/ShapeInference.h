#ifndef PUMICE_CORE_PLAN_SHAPEINFERENCE_H
#define PUMICE_CORE_PLAN_SHAPEINFERENCE_H

#include "core/plan/PlanValues.h"

namespace pumice {

/// Works out from the inputs' shapes, before a run starts, which checks it would fail and which
/// shapes its outputs have. An expression is *settled* if no step changes it, so that its value is
/// known from the start.
class ShapeInference {
public:
  ShapeInference(const schema::PlanT &plan, const schema::EntryT &entry);

  /// Throws if the run would reach a check that these inputs fail.
  void check(const PlanValues &inputs) const;
  bool passes(const PlanValues &inputs) const { return !findFailure(inputs); }

  /// Whether no step changes an expression.
  bool isSettled(uint32_t expression) const { return settled[expression]; }

  /// Whether the inputs' shapes settle a size of an output.
  bool isSettled(const schema::PortT &port, size_t axis) const {
    return port.extents.empty() || settled[port.extents[axis]];
  }

  /// An output's type, with its bound for each size that is not settled.
  HostType predict(const schema::PortT &port, const PlanValues &inputs) const;

private:
  struct Check {
    const schema::CheckT *action;
    const schema::SpecializationT *specialization;
    /// The conditions of the branches that govern it.
    std::vector<uint32_t> conditions;
  };

  void findChecks(const schema::PlanT &plan, const schema::SpecializationT &specialization,
                  size_t begin, size_t end, std::vector<uint32_t> &conditions);
  const schema::CheckT *findFailure(const PlanValues &inputs) const;

  /// For each expression, whether no step changes it.
  std::vector<bool> settled;
  /// The checks whose conditions are settled, as are those of all the branches around them.
  std::vector<Check> checks;
};

} // namespace pumice

#endif // PUMICE_CORE_PLAN_SHAPEINFERENCE_H
