#include "core/plan/PlanSelection.h"

#include "core/Support.h"
#include "core/plan/Plan.h"

#include <iterator>
#include <set>

namespace pumice {
namespace {

using namespace schema;

/// The limits that the plan states, raised to what its tensors, kernels and grids show. Drivers do
/// not check limits, so a plan that understates one must not get through.
LimitsT measureLimits(const PlanT &plan) {
  LimitsT limits = plan.needs->limits ? *plan.needs->limits : LimitsT();
  auto raise = []<typename T>(T &limit, std::type_identity_t<T> use) {
    limit = std::max(limit, use);
  };
  for (const auto &tensor : plan.tensors) {
    if (isImage(*tensor)) {
      raise(limits.imageExtent, std::max(tensor->width, tensor->height));
      raise(limits.imageLayers, tensor->layers);
    }
  }
  for (const auto &kernel : plan.kernels) {
    auto count = [&](BindingKind kind) { return std::ranges::count(kernel->bindings, kind); };
    raise(limits.workgroupSize, kernel->workgroupSize);
    raise(limits.storageBuffers, count(BindingKind::ReadBuffer) + count(BindingKind::WriteBuffer));
    raise(limits.sampledImages, count(BindingKind::SampledImage));
    raise(limits.storageImages, count(BindingKind::StorageImage));
  }
  for (const auto &step : plan.steps) {
    const DispatchT *dispatch = step->action.AsDispatch();
    if (!dispatch)
      continue;
    raise(limits.workgroupCount,
          std::max({dispatch->groupsX, dispatch->groupsY, dispatch->groupsZ}));
    for (size_t binding = 0; binding < dispatch->tensors.size(); ++binding)
      if (isBuffer(plan.kernels[dispatch->kernel]->bindings[binding]))
        raise(limits.storageBufferBytes, getBoundBytes(plan, *dispatch, binding).count);
  }
  return limits;
}

/// What a device lacks for a plan, in words.
using Shortfall = std::vector<std::string>;

void compareFeatures(const TargetT &needs, const TargetT &device, Shortfall &lacks) {
  auto spell = [](uint32_t version) { return concat(version / 10, ".", version % 10); };
  if (needs.vulkanVersion > device.vulkanVersion)
    lacks.push_back(concat("Vulkan ", spell(needs.vulkanVersion), " (it has ",
                           spell(device.vulkanVersion), ")"));
  for (Feature feature : needs.features)
    if (!contains(device.features, feature))
      lacks.push_back(concat("the feature ", EnumNameFeature(feature)));
  for (const auto &shape : needs.matrixShapes)
    if (std::ranges::none_of(device.matrixShapes, [&](const auto &has) { return *has == *shape; }))
      lacks.push_back(concat(shape->m, "x", shape->n, "x", shape->k, " cooperative matrices of ",
                             EnumNameDataType(shape->operand), " with ",
                             EnumNameDataType(shape->accumulator), " sums"));
}

void compareSubgroups(const PlanT &plan, const TargetT &device, Shortfall &lacks) {
  std::set<uint32_t> fixedSizes;
  for (const auto &kernel : plan.kernels)
    if (kernel->subgroupSize != 0)
      fixedSizes.insert(kernel->subgroupSize);
  if (!fixedSizes.empty() && !contains(plan.needs->features, Feature::FixedSubgroupSize) &&
      !contains(device.features, Feature::FixedSubgroupSize))
    lacks.emplace_back("the feature FixedSubgroupSize");

  fixedSizes.insert(plan.needs->subgroupSize);
  for (uint32_t size : fixedSizes)
    if (size != 0 && size != device.subgroupSize)
      lacks.push_back(concat("subgroups of ", size, " threads (it has ", device.subgroupSize, ")"));
}

void compareLimits(const LimitsT &needs, const LimitsT &device, Shortfall &lacks) {
  auto compare = [&](auto limit, std::string_view unit) {
    if (needs.*limit > device.*limit)
      lacks.push_back(concat(needs.*limit, " ", unit, " (it has ", device.*limit, ")"));
  };
  compare(&LimitsT::storageBufferBytes, "bytes in a storage buffer");
  compare(&LimitsT::sharedMemoryBytes, "bytes of shared memory");
  compare(&LimitsT::workgroupSize, "threads in a workgroup");
  compare(&LimitsT::workgroupCount, "workgroups along an axis");
  compare(&LimitsT::storageBuffers, "storage buffers in a kernel");
  compare(&LimitsT::sampledImages, "sampled images in a kernel");
  compare(&LimitsT::storageImages, "storage images in a kernel");
  compare(&LimitsT::imageExtent, "texels along an image's side");
  compare(&LimitsT::imageLayers, "layers in an image");
}

Shortfall findShortfall(const PlanT &plan, const TargetT &device) {
  const TargetT &needs = *plan.needs;
  if (needs.backend != device.backend)
    return {concat("the ", EnumNameBackend(needs.backend), " back end (it has ",
                   EnumNameBackend(device.backend), ")")};
  Shortfall lacks;
  if (needs.backend == Backend::Vulkan) {
    compareFeatures(needs, device, lacks);
    compareSubgroups(plan, device, lacks);
    compareLimits(measureLimits(plan), *device.limits, lacks);
  }
  return lacks;
}

/// "Adreno (TM) 750" has "adreno", "tm" and "750".
std::set<std::string> splitWords(std::string name) {
  for (char &letter : name) {
    auto code = static_cast<unsigned char>(letter);
    letter = std::isalnum(code) ? static_cast<char>(std::tolower(code)) : ' ';
  }
  std::istringstream words(name);
  return {std::istream_iterator<std::string>(words), {}};
}

/// How closely a plan's target matches a device. The closest comes first.
enum class Kinship { ThisGpu, ThisFamily, AnyGpu, AnotherFamily };

Kinship getKinship(const TargetT &needs, const TargetT &device) {
  if (needs.family != device.family)
    return needs.family == Family::Portable ? Kinship::AnyGpu : Kinship::AnotherFamily;
  return std::ranges::includes(splitWords(device.name), splitWords(needs.name))
             ? Kinship::ThisGpu
             : Kinship::ThisFamily;
}

} // namespace

std::vector<const PlanT *> rankPlans(const pumice::Module &module, const TargetT &device) {
  using enum Kinship;
  std::vector<const PlanT *> fitting;
  for (Kinship kinship : {ThisGpu, ThisFamily, AnyGpu, AnotherFamily})
    for (const auto &plan : module.getPlans())
      if (getKinship(*plan->needs, device) == kinship && findShortfall(*plan, device).empty())
        fitting.push_back(plan.get());
  if (!fitting.empty())
    return fitting;

  const PlanT &last = *module.getPlans().back();
  fail(Error::Kind::Unsupported, "the module was compiled for '", last.needs->name, "', and '",
       device.name, "' lacks:\n    ", join(findShortfall(last, device), "\n    "),
       module.describeSkippedPlans().empty() ? "" : "\n  it also has plans of a later release:",
       module.describeSkippedPlans(), "\n  compile the model for this device's target");
}

} // namespace pumice
