#ifndef PUMICE_LIB_DRIVER_WRITEMODULE_H
#define PUMICE_LIB_DRIVER_WRITEMODULE_H

#include "Plan.h"

namespace pumice {

struct FileBytes {
  std::shared_ptr<const std::byte[]> bytes;
  size_t size;
};

/// Packs the weights, and puts the module file together.
FileBytes writeModule(Plan plan, MLIRContext *context);

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_WRITEMODULE_H
