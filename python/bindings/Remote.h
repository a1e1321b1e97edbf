#ifndef PUMICE_BINDINGS_REMOTE_H
#define PUMICE_BINDINGS_REMOTE_H

#include "core/Device.h"

namespace pumice::python {

/// Opens any device. A remote one shows its uploads and answers Ctrl-C, for which it takes the GIL.
/// So whoever may wait for a device or its models must not hold that, though this call needs it.
std::shared_ptr<Device> openInteractiveDevice(std::string_view spec);

} // namespace pumice::python

#endif // PUMICE_BINDINGS_REMOTE_H
