#include "pumice/Target/Target.h"

#include "core/Support.h"
#include "schema/Generation.h"
#include "schema/Target_bfbs_generated.h"

#include <flatbuffers/flexbuffers.h>
#include <flatbuffers/idl.h>

#include <bit>
#include <limits>
#include <utility>

namespace pumice {
namespace {

struct Profile {
  std::string_view name;
  const char *json;
};

/// The files in profiles/, which the build embeds as text.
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

template <typename... Parts>
[[noreturn]] void refuse(const Parts &...problem) {
  fail(Error::Kind::BadInput, problem...,
       "\n  correct the file, or write it again from a device's target");
}

/// Refuses a file of a later format. It parses without the schema, because such a file may have
/// fields that the schema lacks.
void checkFormat(const std::string &json) {
  flexbuffers::Builder untyped;
  if (!flatbuffers::Parser().ParseFlexBuffer(json.c_str(), nullptr, &untyped))
    return;
  flexbuffers::Reference format = flexbuffers::GetRoot(untyped.GetBuffer()).AsMap()["format"];
  if (format.IsIntOrUint() && format.AsInt64() != 1)
    fail(Error::Kind::Unsupported, "the target is of format ", format.AsInt64(),
         ", and this Pumice reads format 1\n  upgrade Pumice, or write the file again with this "
         "one");
}

/// Refuses limits below Vulkan's minimums, which the schedules take for granted.
void checkLimits(const Target &target) {
  if (!target.limits)
    refuse("the target has no 'limits'");
  auto require = [](uint64_t value, uint64_t least, std::string_view name) {
    if (value < least)
      refuse("the target's '", name, "' is ", value, ", but every Vulkan device has at least ",
             least);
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
  if (!std::in_range<int64_t>(limits.storageBufferBytes))
    refuse("the target's 'storage_buffer_bytes' must be below 2^63");
}

void checkSubgroups(const Target &target) {
  if (target.subgroupSize > 128 || std::popcount(target.subgroupSize) > 1)
    refuse("the target's 'subgroup_size' must be a power of two up to 128, or 0");
  for (const auto &shape : target.matrixShapes)
    for (uint32_t extent : {shape->m, shape->n, shape->k})
      if (extent < 1 || extent > 1024)
        refuse("the target's 'matrix_shapes' need an m, n and k from 1 to 1024");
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
  checkFormat(json);
  flatbuffers::Parser parser = jsonParser();
  if (!parser.ParseJson(json.c_str()))
    refuse("cannot read the target's JSON: ", parser.error_);
  Target target;
  schema::GetTarget(parser.builder_.GetBufferPointer())->UnPackTo(&target);
  checkLimits(target);
  checkSubgroups(target);
  schema::inferGeneration(target);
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
