#include "core/module/Format1.h"

#include "core/module/FormatErrors.h"

#include <utility>

namespace pumice {

using namespace schema;

void upgradeFormat1(PlanT &plan) {
  EntryT &entry = *plan.entries.emplace_back(new EntryT);
  entry.name = "main";
  entry.inputs = std::move(plan.inputs);
  entry.outputs = std::move(plan.outputs);
  // The steps for one token and those for a prompt stay what they were: two branches.
  entry.specializations.emplace_back(new SpecializationT)->steps = plan.steps.size();

  // All caches had one length, and room for one row more than its variable's maximum.
  uint32_t counter = plan.variables.size();
  if (plan.length) {
    require(plan.length->variable < counter, "its length names a missing variable");
    const VariableT &variable = *plan.variables[plan.length->variable];
    plan.variables.emplace_back(new VariableT{.name = variable.name, .max = variable.max + 1});
    entry.lengths.emplace_back(std::move(plan.length))->counter = counter;
  }

  for (uint32_t index = 0; index < plan.states.size(); ++index) {
    StateT &state = *plan.states[index];
    if (auto next = std::exchange(state.next, {})) {
      entry.carries.emplace_back(new CarryT{.state = index, .next = *next});
    } else {
      state.update = Update::Append;
      state.length = counter;
    }
  }
}

} // namespace pumice
