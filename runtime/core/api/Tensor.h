#ifndef PUMICE_CORE_API_TENSOR_H
#define PUMICE_CORE_API_TENSOR_H

#include "core/Scope.h"

namespace pumice {

class Device;

/// Elements in a device's memory. Work on one device takes effect in the order of the calls, even
/// where a call returns before it is done. Any thread may use a tensor, and it may be dropped at
/// any time.
class Tensor {
public:
  /// A tensor's device, type and scope.
  struct Description {
    std::shared_ptr<Device> device;
    HostType type;
    schema::Scope scope;
    bool isReadOnly = false;

    /// Throws unless the scope can hold the type.
    void check() const;
  };

  virtual ~Tensor() = default;

  Device &getDevice() const { return *description.device; }
  const HostType &getType() const { return description.type; }
  schema::Scope getScope() const { return description.scope; }
  void checkWritable() const;

  /// These two return once they no longer need the host's memory.
  void write(const HostView &source);
  void read(std::span<std::byte> destination) const;

  /// Does not wait, unless the source is on another device: then the copy goes through the host.
  void copyFrom(const Tensor &source);
  /// Returns a copy in that scope.
  std::shared_ptr<Tensor> to(schema::Scope scope) const;

  /// A tensor on the same memory. Two buffers share their bytes, and so do two images of the same
  /// element type and extent. Otherwise, using one leaves garbage in the other.
  std::shared_ptr<Tensor> alias(HostType type, schema::Scope scope) const;

protected:
  explicit Tensor(Description description) : description(std::move(description)) {}

private:
  // A back end implements these. They get checked arguments, and copies are never empty.

  virtual void writeBytes(std::span<const std::byte> source) = 0;
  virtual void readBytes(std::span<std::byte> destination) const = 0;
  /// The source is on the same device.
  virtual void copyBytes(const Tensor &source) = 0;
  virtual std::shared_ptr<Tensor> createAlias(Description description) const = 0;

  void checkSource(const HostType &source) const;

  Description description;
};

/// Throws if an alias needs more bytes than the memory has.
void checkAliasFits(uint64_t needed, uint64_t available);

} // namespace pumice

#endif // PUMICE_CORE_API_TENSOR_H
