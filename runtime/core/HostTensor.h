// Tensors in host memory. Their elements are dense and in row-major order.

#ifndef PUMICE_CORE_HOSTTENSOR_H
#define PUMICE_CORE_HOSTTENSOR_H

#include "schema/Module_generated.h"

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pumice {

size_t getElementBytes(schema::DataType type);

/// The name that NumPy uses, such as "float32".
std::string_view getTypeName(schema::DataType type);

struct HostType {
  schema::DataType element = schema::DataType::F32;
  std::vector<int64_t> shape;

  /// Each size that varies is at its bound.
  static HostType of(const schema::PortT &port) { return {port.type, port.shape}; }

  /// Whether no dimension is negative and the size can be addressed.
  bool isValid() const;
  size_t getBytes() const;
  /// As in "float32[1, 3, 224, 224]".
  std::string str() const;

  bool operator==(const HostType &) const = default;
};

/// A tensor in memory that someone else owns.
struct HostView {
  HostType type;
  const void *data = nullptr;

  std::span<const std::byte> getBytes() const {
    return {static_cast<const std::byte *>(data), type.getBytes()};
  }
};

class HostTensor {
public:
  /// Leaves the elements uninitialized.
  explicit HostTensor(HostType type);

  /// Values that any model accepts: floats are normally distributed but never zero or subnormal,
  /// and integers and booleans are 0 or 1.
  static HostTensor random(HostType type, uint32_t seed);

  const HostType &getType() const { return type; }
  std::span<std::byte> getBytes() { return {data.get(), type.getBytes()}; }
  HostView getView() const { return {type, data.get()}; }

  /// Reinterprets the start of the memory as another type, which must not be larger.
  void shrink(HostType smaller) { type = std::move(smaller); }

private:
  HostType type;
  std::unique_ptr<std::byte[]> data;
};

} // namespace pumice

#endif // PUMICE_CORE_HOSTTENSOR_H
