#include "c/Conversions.h"

#include <cstring>

namespace pumice::c {
namespace {

using enum Error::Kind;

static_assert(PumiceFloat64 == static_cast<int>(schema::DataType::MAX));

/// No release will have 500 options, so a larger size means that the caller did not set it.
constexpr size_t kMaxOptionsBytes = 4096;

/// Copies an options struct from any release. Fields that an older caller lacks become zero. Fields
/// of a newer caller that this library does not know must be zero.
template <typename Options>
Options readOptions(const Options *given) {
  size_t size = given->size;
  if (size == 0 || size > kMaxOptionsBytes || size % alignof(Options) != 0)
    fail(BadInput, "the options cannot have the size ", size,
         "\n  set their field `size` to the size of their struct");
  std::span bytes = toBytes(given, size);
  size_t known = std::min(size, sizeof(Options));
  if (std::ranges::any_of(bytes.subspan(known), [](std::byte byte) { return byte != std::byte(); }))
    fail(Unsupported, "the options set a field that this library does not know"
                      "\n  leave the fields of later releases zero, or update the library");
  Options options{};
  std::memcpy(&options, given, known);
  return options;
}

} // namespace

std::span<std::byte> toBytes(void *data, size_t size) {
  return toSpan(static_cast<std::byte *>(data), size);
}

std::span<const std::byte> toBytes(const void *data, size_t size) {
  return toSpan(static_cast<const std::byte *>(data), size);
}

HostType toType(const PumiceType &type) {
  // C lets an enum hold any number.
  uint32_t element = 0;
  std::memcpy(&element, &type.element, sizeof(element));
  if (element > PumiceFloat64)
    fail(BadInput, "there is no element type ", element);
  std::span shape = toSpan(type.shape, type.rank);
  return {static_cast<schema::DataType>(element), {shape.begin(), shape.end()}};
}

schema::Scope toScope(const char *name) { return parseScope(notNull(name, "the scope")); }

HostView toView(std::string_view name, HostType type, const void *data, size_t bytes) {
  if (!type.isValid())
    fail(BadInput, "'", name, "' cannot be ", type.str());
  if (bytes != type.getBytes())
    fail(BadInput, "'", name, "' is ", type.str(), " and needs ", type.getBytes(),
         " bytes, but was given ", bytes);
  return {std::move(type), toBytes(data, bytes).data()};
}

DeviceOptions toOptions(const PumiceDeviceOptions *given) {
  if (!given)
    return {};
  PumiceDeviceOptions known = readOptions(given);
  DeviceOptions options{.cacheFolder = known.cacheFolder ? known.cacheFolder : ""};
  if (known.log)
    options.log = [log = known.log, context = known.logContext](const std::string &message) {
      log(context, message.c_str());
    };
  return options;
}

Feeds toFeeds(const Ports &ports, std::span<const PumiceInput> inputs) {
  if (inputs.size() != ports.size())
    fail(BadInput, "the model has ", ports.size(), " inputs, but was given ", inputs.size());
  Feeds feeds;
  for (size_t index = 0; index < ports.size(); ++index) {
    const auto &[data, bytes, tensor, shape] = inputs[index];
    const schema::PortT &port = *ports[index];
    HostType type = HostType::of(port);
    if (shape)
      std::copy_n(shape, type.shape.size(), type.shape.begin());
    feeds[port.name] =
        tensor ? Feed(tensor->object) : toView(port.name, std::move(type), data, bytes);
  }
  return feeds;
}

std::vector<Output> toOutputs(std::span<const PumiceOutput> given) {
  std::vector<Output> outputs;
  outputs.reserve(given.size());
  for (const auto &[data, bytes, tensor, shape] : given)
    outputs.push_back(tensor ? Output(tensor->object) : toBytes(data, bytes));
  return outputs;
}

void reportShapes(const Model::Types &types, std::span<const PumiceOutput> outputs) {
  for (size_t index = 0; index < outputs.size(); ++index)
    if (outputs[index].shape)
      std::ranges::copy(types[index].shape, outputs[index].shape);
}

} // namespace pumice::c
