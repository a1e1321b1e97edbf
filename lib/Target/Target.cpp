#include "pumice/Target/Target.h"

#include "core/Support.h"
#include "schema/Target_bfbs_generated.h"

#include <flatbuffers/idl.h>

#include <bit>
#include <limits>

namespace pumice {
namespace {

struct Profile {
  std::string_view name;
  const char *json;
};

/// The files in profiles/.
constexpr Profile kProfiles[] = {
#include "pumice/Target/Profiles.inc"
};

Target hostTarget() {
  Target target = builtinTarget("vulkan");
  target.name = "llvm";
  target.backend = schema::Backend::LLVM;
  target.family = schema::Family::Software;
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
  for (const Profile &profile : kProfiles)
    if (name == profile.name)
      return parseTargetJson(profile.json);
  if (name == "llvm")
    return hostTarget();
  fail(Error::Kind::BadInput, "there is no target '", name, "'\n  use ",
       join(kProfiles, ", ", &Profile::name), ", native, llvm, or a device's target");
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
