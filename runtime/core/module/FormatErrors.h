// How a module that breaks its format is refused.

#ifndef PUMICE_CORE_MODULE_FORMATERRORS_H
#define PUMICE_CORE_MODULE_FORMATERRORS_H

#include "core/Support.h"
#include "schema/Module_generated.h"

namespace pumice {

[[noreturn]] inline void failDamaged(std::string_view reason) {
  fail(Error::Kind::BadInput, "the module is damaged: ", reason,
       "\n  copy the file again, or compile the model again");
}

/// The reason is put together only if the condition fails.
template <typename... Parts>
void require(bool condition, const Parts &...reason) {
  if (!condition)
    failDamaged(concat(reason...));
}

template <typename... Parts>
void requireExpression(const schema::PlanT &plan, uint32_t expression, const Parts &...subject) {
  require(expression < plan.expressions.size(), subject..., " names a missing expression");
}

} // namespace pumice

#endif // PUMICE_CORE_MODULE_FORMATERRORS_H
