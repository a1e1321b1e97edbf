// The way from exceptions to the statuses of pumice.h.

#ifndef PUMICE_C_ATTEMPT_H
#define PUMICE_C_ATTEMPT_H

#include "c/Handles.h"

namespace pumice::c {

/// Keeps the message of the exception that is being handled, and returns its status.
PumiceStatus reportException();

/// Calls `body`, and turns what it throws into a status and a message.
template <typename Body>
PumiceStatus attempt(Body body) try {
  body();
  return PumiceOk;
} catch (const std::exception &) {
  return reportException();
}

/// Wraps the object that `make` returns in a new handle. If that fails, the result is NULL.
template <typename Handle, typename Make>
PumiceStatus create(Handle **result, Make make) {
  return attempt([&] {
    *notNull(result, "the result's address") = nullptr;
    *result = new Handle{make()};
  });
}

} // namespace pumice::c

#endif // PUMICE_C_ATTEMPT_H
