// Converts a C caller's arrays and structs to the core's types, and checks them as far as C allows.

#ifndef PUMICE_C_CONVERSIONS_H
#define PUMICE_C_CONVERSIONS_H

#include "c/Handles.h"
#include "core/api/Interop.h"

namespace pumice::c {

template <typename T>
std::span<T> toSpan(T *data, size_t size) {
  return {size == 0 ? data : notNull(data, "an array"), size};
}

std::span<std::byte> toBytes(void *data, size_t size);
std::span<const std::byte> toBytes(const void *data, size_t size);

HostType toType(const PumiceType &type);
schema::Scope toScope(const char *name);
HostView toView(std::string_view name, HostType type, const void *data, size_t bytes);

/// The options may be null, or those of an earlier or a later release.
DeviceOptions toOptions(const PumiceDeviceOptions *given);
LoadOptions toLoadOptions(const PumiceLoadOptions *given);
ForeignDevice toForeignDevice(const PumiceVulkanDevice *given);

Feeds toFeeds(const Ports &ports, std::span<const PumiceInput> inputs);
std::vector<Output> toOutputs(std::span<const PumiceOutput> given);
/// Writes the actual shape of each output that asks for it.
void reportShapes(const Model::Types &types, std::span<const PumiceOutput> outputs);

} // namespace pumice::c

#endif // PUMICE_C_CONVERSIONS_H
