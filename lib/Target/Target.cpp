#include "pumice/Target/Target.h"

#include "core/Support.h"
#include "schema/Target_bfbs_generated.h"

#include <flatbuffers/idl.h>

#include <bit>
#include <limits>

namespace pumice {
namespace {

/// What Adreno, Mali and desktop drivers all offer. Except for the buffers in a kernel, these are
/// the least that Vulkan 1.1 allows.
Target portableTarget() {
  Target target;
  target.name = "vulkan";
  target.vulkanVersion = 11;
  schema::LimitsT &limits = *(target.limits = std::make_unique<schema::LimitsT>());
  limits.storageBufferBytes = 128 << 20;
  limits.sharedMemoryBytes = 16 << 10;
  limits.workgroupSize = 128;
  limits.workgroupCount = 65535;
  limits.storageBuffers = 8;
  limits.sampledImages = 16;
  limits.storageImages = 4;
  limits.imageExtent = 4096;
  limits.imageLayers = 256;
  return target;
}

/// Android's baseline profile of 2022.
Target baselineTarget() {
  Target target = portableTarget();
  target.name = "android-2022";
  target.limits->storageBuffers = 4;
  return target;
}

Target hostTarget() {
  Target target = portableTarget();
  target.name = "llvm";
  target.backend = schema::Backend::LLVM;
  target.vulkanVersion = 0;
  target.limits->storageBufferBytes = std::numeric_limits<int64_t>::max();
  target.limits->workgroupCount = std::numeric_limits<int32_t>::max();
  return target;
}

flatbuffers::Parser jsonParser() {
  flatbuffers::IDLOptions options;
  options.strict_json = true;
  options.output_default_scalars_in_json = true;
  flatbuffers::Parser parser(options);
  parser.Deserialize(schema::TargetBinarySchema::data(), schema::TargetBinarySchema::size());
  return parser;
}

/// The schedules count on what every Vulkan device has.
void checkLimits(const Target &target) {
  if (!target.limits)
    fail(Error::Kind::BadInput, "the target has no 'limits'");
  auto require = [](uint64_t value, uint64_t least, std::string_view name) {
    if (value < least)
      fail(Error::Kind::BadInput, "the target's '", name, "' is ", value,
           ", but every Vulkan device has at least ", least);
  };
  const schema::LimitsT &limits = *target.limits;
  require(limits.storageBufferBytes, 128 << 20, "storage_buffer_bytes");
  require(limits.sharedMemoryBytes, 16 << 10, "shared_memory_bytes");
  require(limits.workgroupSize, 128, "workgroup_size");
  require(limits.workgroupCount, 65535, "workgroup_count");
  require(limits.storageBuffers, 4, "storage_buffers");
  require(limits.sampledImages, 16, "sampled_images");
  require(limits.storageImages, 4, "storage_images");
  require(limits.imageExtent, 4096, "image_extent");
  require(limits.imageLayers, 256, "image_layers");
  if (target.subgroupSize > 128 || std::popcount(target.subgroupSize) > 1)
    fail(Error::Kind::BadInput,
         "the target's 'subgroup_size' must be a power of two up to 128, or 0");
}

} // namespace

Target builtinTarget(std::string_view name) {
  if (name == "vulkan")
    return portableTarget();
  if (name == "android-2022")
    return baselineTarget();
  if (name == "llvm")
    return hostTarget();
  fail(Error::Kind::BadInput, "there is no target '", name,
       "'\n  use vulkan, native, android-2022, llvm, or a device's target");
}

Target parseTargetJson(const std::string &json) {
  flatbuffers::Parser parser = jsonParser();
  if (!parser.ParseJson(json.c_str()))
    fail(Error::Kind::BadInput, "cannot read the target's JSON: ", parser.error_);
  Target target;
  schema::GetTarget(parser.builder_.GetBufferPointer())->UnPackTo(&target);
  checkLimits(target);
  return target;
}

std::string printTargetJson(const Target &target) {
  flatbuffers::FlatBufferBuilder bytes;
  bytes.Finish(schema::Target::Pack(bytes, &target));
  std::string json;
  if (const char *complaint = flatbuffers::GenText(jsonParser(), bytes.GetBufferPointer(), &json))
    fail(Error::Kind::BadInput, "cannot write the target as JSON: ", complaint);
  return json;
}

bool hasFeature(const Target &target, schema::Feature feature) {
  return contains(target.features, feature);
}

} // namespace pumice
