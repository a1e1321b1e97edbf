#ifndef PUMICE_RPC_CLIENT_REMOTETENSOR_H
#define PUMICE_RPC_CLIENT_REMOTETENSOR_H

#include "rpc/client/Connection.h"

namespace pumice::rpc {

class RemoteTensor final : public Tensor {
public:
  /// Makes it on the server, on the memory of `original` if that is not 0.
  RemoteTensor(Description description, Connection &connection, uint32_t original = 0);

  /// The number of a tensor that is known to be remote.
  static uint32_t getNumber(const Tensor &tensor) {
    return static_cast<const RemoteTensor &>(tensor).handle.number;
  }

private:
  void writeBytes(std::span<const std::byte> source) override;
  void readBytes(std::span<std::byte> destination) const override;
  void copyBytes(const Tensor &source) override;
  std::shared_ptr<Tensor> createAlias(Description description) const override;

  Handle handle;
};

} // namespace pumice::rpc

#endif // PUMICE_RPC_CLIENT_REMOTETENSOR_H
