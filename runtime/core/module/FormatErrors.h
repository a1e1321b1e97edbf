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

/// A later release may append to an enum without raising the format's version.
template <typename Enum, typename... Parts>
void requireKnown(Enum value, const Parts &...reason) {
  if (value > Enum::MAX)
    fail(Error::Kind::BadInput, "the module is of a later release, or damaged: ", concat(reason...),
         "\n  update Pumice, or compile the model again with this release");
}

template <typename... Parts>
void requireExpression(const schema::PlanT &plan, uint32_t expression, const Parts &...subject) {
  require(expression < plan.expressions.size(), subject..., " names a missing expression");
}

} // namespace pumice

#endif // PUMICE_CORE_MODULE_FORMATERRORS_H
