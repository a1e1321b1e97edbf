// What a plan says about its states: their lengths, their shapes, and where their elements lie.

#ifndef PUMICE_CORE_PLAN_STATES_H
#define PUMICE_CORE_PLAN_STATES_H

#include "core/HostTensor.h"

#include <optional>

namespace pumice {

/// The length variable that a model reports and truncates: the first that counts rows.
std::optional<uint32_t> findMainCounter(const schema::PlanT &plan);

/// How many rows a ring has besides its window. That is at least the most that one run adds.
uint32_t countSpareRows(const schema::PlanT &plan, const schema::StateT &ring);

/// Converts between a state's memory on the device and its elements in the model's own type, in
/// row-major order. A ring's rows before its window are not stored, and are read as zeros.
void unpackState(const schema::PlanT &plan, const schema::StateT &state,
                 std::span<const std::byte> memory, HostTensor &elements);
std::vector<std::byte> packState(const schema::PlanT &plan, const schema::StateT &state,
                                 const HostView &elements);

} // namespace pumice

#endif // PUMICE_CORE_PLAN_STATES_H
