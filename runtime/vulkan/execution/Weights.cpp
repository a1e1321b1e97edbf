#include "vulkan/execution/Weights.h"

#include "core/plan/Plan.h"
#include "schema/Container.h"
#include "vulkan/memory/Uploader.h"

namespace pumice::vulkan {
namespace {

/// Every device binds a buffer of this size. A larger weight gets a block to itself.
constexpr uint64_t kBlockBytes = 128 << 20;

} // namespace

Weights::Weights(Context &context, const Module &module, const schema::PlanT &plan,
                 const Progress &progress) {
  allocate(context.getAdapter(), plan);
  upload(context, module, plan, progress);
}

uint64_t Weights::countBytes() const {
  uint64_t bytes = 0;
  for (const Buffer &block : blocks)
    bytes += block.getMemory().getSize();
  for (const auto &[index, image] : images)
    bytes += image.getRequirements().size;
  return bytes;
}

vk::DescriptorBufferInfo Weights::getBuffer(uint32_t tensor) const {
  const Slice &slice = slices.at(tensor);
  return {blocks[slice.block].getHandle(), slice.offset, slice.bytes};
}

void Weights::allocate(const Adapter &adapter, const schema::PlanT &plan) {
  std::vector<uint64_t> blockSizes;
  for (uint32_t index = 0; index < plan.tensors.size(); ++index) {
    const schema::TensorT &tensor = *plan.tensors[index];
    if (!isWeight(tensor) || tensor.bytes == 0)
      continue;
    if (isImage(tensor)) {
      images.try_emplace(index, adapter, Image::Shape::of(tensor), Memory::Use::Device);
      continue;
    }
    if (blockSizes.empty() || blockSizes.back() + tensor.bytes > kBlockBytes)
      blockSizes.push_back(0);
    slices[index] = {blockSizes.size() - 1, blockSizes.back(), tensor.bytes};
    blockSizes.back() += alignUp(tensor.bytes, schema::kWeightAlignment);
  }
  for (uint64_t bytes : blockSizes)
    blocks.emplace_back(adapter, bytes, adapter.getBufferUse());
}

void Weights::upload(Context &context, const Module &module, const schema::PlanT &plan,
                     const Progress &progress) const {
  auto total = static_cast<double>(countBytes());
  uint64_t done = 0;
  auto take = [&](uint32_t index) {
    progress(static_cast<double>(done) / total);
    done += plan.tensors[index]->bytes;
    return module.getWeight(*plan.tensors[index]);
  };
  Uploader uploader(context);
  for (const auto &[index, slice] : slices)
    uploader.upload(take(index), blocks[slice.block], slice.offset);
  for (const auto &[index, image] : images)
    uploader.upload(take(index), image);
  uploader.flush();
}

} // namespace pumice::vulkan
