#include "vulkan/Sizes.h"

#include "schema/Sizes.h"

namespace pumice::vulkan {
namespace {

schema::SizesRecord describe(const std::vector<uint32_t> &shape) {
  schema::SizesRecord record{.count = 1, .rank = static_cast<uint32_t>(shape.size())};
  for (size_t axis = shape.size(); axis-- > 0;) {
    record.sizes[axis] = shape[axis];
    record.strides[axis] = record.count;
    record.count *= shape[axis];
  }
  return record;
}

} // namespace

Sizes::Sizes(const Adapter &adapter, const schema::PlanT &plan)
    : stride(alignUp(sizeof(schema::SizesRecord), adapter.getSetup().uniformAlignment)),
      buffer(adapter, stride * plan.tensors.size(), Memory::Use::Upload) {
  for (size_t tensor = 0; tensor < plan.tensors.size(); ++tensor) {
    schema::SizesRecord record = describe(plan.tensors[tensor]->shape);
    buffer.getMemory().write(tensor * stride, std::as_bytes(std::span(&record, 1)));
  }
}

vk::DescriptorBufferInfo Sizes::getRecord(uint32_t tensor) const {
  return {buffer.getHandle(), tensor * stride, sizeof(schema::SizesRecord)};
}

} // namespace pumice::vulkan
