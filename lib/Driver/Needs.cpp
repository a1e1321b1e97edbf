#include "Needs.h"

#include "pumice/Support/Diagnostics.h"

namespace pumice {

using schema::LimitsT;

Needs::Needs(const Target &target) : target(target) {
  needs->name = target.name;
  needs->backend = target.backend;
  needs->family = target.family;
  // Kernels are SPIR-V 1.3, which Vulkan 1.1 runs.
  needs->vulkanVersion = std::min(target.vulkanVersion, 11U);
  needs->limits = std::make_unique<LimitsT>();
}

void Needs::refuse(Location location, const Twine &what) {
  if (std::exchange(fits, false))
    emitUnsupported(location) << what;
}

template <typename T>
void Needs::use(T LimitsT::*limit, int64_t amount, Location location, StringRef unit) {
  if (static_cast<uint64_t>(amount) > *target.limits.*limit)
    refuse(location, "this needs " + Twine(amount) + " " + unit + ", but the target '" +
                         target.name + "' allows " + Twine(*target.limits.*limit) +
                         "\n  compile for a device that allows more, or make the tensors smaller");
  *needs->limits.*limit = std::max(*needs->limits.*limit, static_cast<T>(amount));
}

void Needs::use(const spirv::Binary &binary, Location location) {
  use(&LimitsT::sharedMemoryBytes, binary.sharedBytes, location, "bytes of shared memory");
  for (schema::Feature feature : binary.features) {
    if (!hasFeature(target, feature))
      refuse(location, Twine("the target lacks the feature ") + EnumNameFeature(feature));
    if (!hasFeature(*needs, feature))
      needs->features.push_back(feature);
  }
  for (const schema::MatrixShapeT &shape : binary.matrixShapes) {
    auto lists = [&](const Target &in) {
      return llvm::is_contained(llvm::make_pointee_range(in.matrixShapes), shape);
    };
    if (!lists(target))
      refuse(location, "the target lacks cooperative matrices of " +
                           toString({shape.m, shape.n, shape.k}) + " with sums of " +
                           EnumNameDataType(shape.accumulator));
    if (!lists(*needs))
      needs->matrixShapes.push_back(std::make_unique<schema::MatrixShapeT>(shape));
  }
}

void Needs::add(func::FuncOp function, const schema::KernelT &kernel, const spirv::Binary &binary) {
  using enum schema::BindingKind;
  Location at = function.getLoc();
  kernel::LaunchAttr launch = kernel::launchOf(function);
  auto count = [&](schema::BindingKind kind) { return llvm::count(kernel.bindings, kind); };
  use(binary, at);
  use(&LimitsT::workgroupSize, launch.getThreads(), at, "threads in a workgroup");
  use(&LimitsT::workgroupCount, *llvm::max_element(launch.getGroups().asArrayRef()), at,
      "workgroups along an axis");
  use(&LimitsT::storageBuffers, count(ReadBuffer) + count(WriteBuffer), at, "buffers in a kernel");
  use(&LimitsT::sampledImages, count(SampledImage), at, "sampled images in a kernel");
  use(&LimitsT::storageImages, count(StorageImage) + count(Flags), at,
      "storage images in a kernel");
  needs->subgroupSize = std::max(needs->subgroupSize, kernel.subgroupSize);
  if (kernel.subgroupSize > 0 && kernel.subgroupSize != target.subgroupSize)
    refuse(at, "the target's subgroups do not have " + Twine(kernel.subgroupSize) + " threads");
}

void Needs::add(const Layout &tensor, Location user) {
  if (!tensor.isImage()) {
    // A larger buffer is bound in parts.
    uint64_t bound = std::min<uint64_t>(tensor.getByteSize(), target.limits->storageBufferBytes);
    needs->limits->storageBufferBytes = std::max(needs->limits->storageBufferBytes, bound);
    return;
  }
  Shape shape = tensor.getImageShape();
  use(&LimitsT::imageLayers, shape[0], user, "layers in an image");
  use(&LimitsT::imageExtent, std::max(shape[1], shape[2]), user, "texels along an image's side");
}

} // namespace pumice
