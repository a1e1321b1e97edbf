#ifndef PUMICE_CORE_PLAN_PLANVALUES_H
#define PUMICE_CORE_PLAN_PLANVALUES_H

#include "core/HostTensor.h"
#include "schema/Sizes.h"

namespace pumice {

/// The values of a plan's variables at one point of an entry point's run, and all that follows from
/// them.
class PlanValues {
public:
  /// Each variable is at its minimum.
  explicit PlanValues(const schema::PlanT &plan, size_t entry = 0);

  const schema::PlanT &getPlan() const { return *plan; }
  size_t getEntryNumber() const { return entry; }
  const schema::EntryT &getEntry() const { return *plan->entries[entry]; }
  const std::vector<uint32_t> &getVariables() const { return variables; }
  void setVariable(uint32_t variable, uint32_t value);

  int64_t evaluate(uint32_t expression) const {
    if (isStale)
      evaluateAll();
    return expressions[expression];
  }

  /// The entry point's first specialization whose guard holds.
  const schema::SpecializationT &chooseSpecialization() const;

  /// Throws if the size is negative or beyond its bound.
  int64_t getSize(const schema::PortT &port, size_t axis) const;
  HostType getType(const schema::PortT &port) const;
  /// The tensor's rank is at most schema::kMaxRank.
  schema::SizesRecord getRecord(const schema::TensorT &tensor) const;
  /// Returns a check's message with the present numbers. If `known` is not empty, it tells which
  /// expressions have their values by now, and the others are shown as "?".
  std::string explain(const schema::CheckT &check, const std::vector<bool> &known = {}) const;

private:
  void evaluateAll() const;

  const schema::PlanT *plan;
  size_t entry;
  std::vector<uint32_t> variables;
  mutable std::vector<int64_t> expressions;
  mutable bool isStale = true;
};

/// The result of any operation that has operands.
int64_t applyOperation(schema::Operation operation, int64_t left, int64_t right);

} // namespace pumice

#endif // PUMICE_CORE_PLAN_PLANVALUES_H
