#ifndef PUMICE_RPC_SERVER_DATABUFFER_H
#define PUMICE_RPC_SERVER_DATABUFFER_H

#include "core/File.h"

namespace pumice::rpc {

/// Memory for a call's data, in either direction. It is reused, because the kernel takes longer to
/// hand out fresh pages than to fill them from a socket.
class DataBuffer {
public:
  /// The contents are undefined afterwards.
  std::span<std::byte> resize(size_t bytes);
  std::span<std::byte> get() const { return {memory.get(), size}; }
  /// Passes ownership of the memory to the caller.
  MappedFile take();

private:
  std::shared_ptr<std::byte[]> memory;
  size_t size = 0;
  size_t capacity = 0;
};

} // namespace pumice::rpc

#endif // PUMICE_RPC_SERVER_DATABUFFER_H
