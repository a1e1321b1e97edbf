#include "core/api/Tensor.h"

#include "core/Support.h"
#include "core/api/Device.h"

namespace pumice {

using enum Error::Kind;

void Tensor::Description::check() const {
  if (!type.isValid())
    fail(BadInput, "no tensor can be ", type.str());
  if (scope != schema::Scope::Buffer)
    getTextureExtent(type, scope);
}

void Tensor::checkWritable() const {
  if (description.isReadOnly)
    fail(BadInput, "a tensor on the image of a hardware buffer can only be read"
                   "\n  write to a hardware buffer of the format BLOB, or to another tensor");
}

void Tensor::checkSource(const HostType &source) const {
  checkWritable();
  if (source != getType())
    fail(BadInput, "cannot copy ", source.str(), " to a tensor of ", getType().str(),
         "\n  convert or reshape it first");
}

void checkAliasFits(uint64_t needed, uint64_t available) {
  if (needed > available)
    fail(BadInput, "the alias needs ", needed, " bytes, and the tensor's memory has ", available,
         "\n  make the alias of a larger tensor");
}

void Tensor::write(const HostView &source) {
  checkSource(source.type);
  if (getType().getBytes() != 0)
    writeBytes(source.getBytes());
}

void Tensor::read(std::span<std::byte> destination) const {
  if (destination.size() != getType().getBytes())
    fail(BadInput, "a tensor of ", getType().str(), " needs ", getType().getBytes(),
         " bytes, but was given ", destination.size());
  if (!destination.empty())
    readBytes(destination);
}

void Tensor::copyFrom(const Tensor &source) {
  checkSource(source.getType());
  if (getType().getBytes() == 0)
    return;
  if (&source.getDevice() == &getDevice())
    return copyBytes(source);
  HostTensor between(getType());
  source.read(between.getBytes());
  write(between.getView());
}

std::shared_ptr<Tensor> Tensor::to(schema::Scope scope) const {
  std::shared_ptr<Tensor> copy = getDevice().createTensor(getType(), scope);
  copy->copyFrom(*this);
  return copy;
}

std::shared_ptr<Tensor> Tensor::alias(HostType type, schema::Scope scope) const {
  Description alias{description.device, std::move(type), scope};
  alias.check();
  return createAlias(std::move(alias));
}

} // namespace pumice
