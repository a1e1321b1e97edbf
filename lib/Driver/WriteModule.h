#ifndef PUMICE_LIB_DRIVER_WRITEMODULE_H
#define PUMICE_LIB_DRIVER_WRITEMODULE_H

#include "PackedWeights.h"
#include "schema/Module_generated.h"

namespace pumice {

struct FileBytes {
  std::shared_ptr<const std::byte[]> bytes;
  size_t size;
};

/// Packs the weights, and puts the module file together.
FileBytes writeModule(const schema::ModuleT &module, const PackedWeights &weights);

} // namespace pumice

#endif // PUMICE_LIB_DRIVER_WRITEMODULE_H
