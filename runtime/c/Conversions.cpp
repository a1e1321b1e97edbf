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
  if ((known.flags & ~uint64_t{PumiceLowPriority}) != 0)
    fail(Unsupported, "the options have the flags ", known.flags,
         ", which this library does not know"
         "\n  leave the flags of later releases out, or update the library");
  options.isLowPriority = known.flags != 0;
  return options;
}

LoadOptions toLoadOptions(const PumiceLoadOptions *given) {
  if (!given)
    return {};
  PumiceLoadOptions known = readOptions(given);
  LoadOptions options{.arenaModel = known.shareArena ? known.shareArena->object.get() : nullptr};
  if (known.progress)
    options.progress = [known](double share) {
      if (!known.progress(known.progressContext, share))
        fail(Cancelled, "the load was cancelled");
    };
  return options;
}

ForeignDevice toForeignDevice(const PumiceVulkanDevice *given) {
  PumiceVulkanDevice known = readOptions(notNull(given, "the description of the VkDevice"));
  ForeignDevice foreign{.getInstanceProcAddr =
                            notNull(known.getInstanceProcAddr, "getInstanceProcAddr"),
                        .instance = notNull(known.instance, "the VkInstance"),
                        .apiVersion = static_cast<uint32_t>(known.apiVersion),
                        .physicalDevice = notNull(known.physicalDevice, "the VkPhysicalDevice"),
                        .device = notNull(known.device, "the VkDevice"),
                        .createInfo = notNull(known.createInfo, "the VkDeviceCreateInfo"),
                        .queueFamily = known.queueFamily,
                        .queueIndex = known.queueIndex};
  if (known.lockQueue || known.unlockQueue) {
    foreign.lockQueue = std::bind_front(notNull(known.lockQueue, "lockQueue"), known.queueContext);
    foreign.unlockQueue =
        std::bind_front(notNull(known.unlockQueue, "unlockQueue"), known.queueContext);
  }
  return foreign;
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
  for (const auto &[data, bytes, tensor, shape] : given) {
    if (tensor)
      outputs.emplace_back(tensor->object);
    else if (data || bytes != 0)
      outputs.emplace_back(toBytes(data, bytes));
    else
      outputs.emplace_back(std::monostate());
  }
  return outputs;
}

void reportShapes(const Model::Types &types, std::span<const PumiceOutput> outputs) {
  for (size_t index = 0; index < outputs.size(); ++index)
    if (outputs[index].shape)
      std::ranges::copy(types[index].shape, outputs[index].shape);
}

} // namespace pumice::c
