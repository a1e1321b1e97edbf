#ifndef PUMICE_SUPPORT_DIAGNOSTICS_H
#define PUMICE_SUPPORT_DIAGNOSTICS_H

#include "pumice/Support/MLIR.h"

namespace pumice {

/// Starts an error that is no fault of the model: Pumice or the target lacks something.
inline InFlightDiagnostic emitUnsupported(Location location) {
  InFlightDiagnostic error = emitError(location);
  error.getUnderlyingDiagnostic()->getMetadata().emplace_back(StringRef("unsupported"));
  return error;
}

/// No other diagnostic has metadata.
inline bool isUnsupported(Diagnostic &diagnostic) { return !diagnostic.getMetadata().empty(); }

} // namespace pumice

#endif // PUMICE_SUPPORT_DIAGNOSTICS_H
