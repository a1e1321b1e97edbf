// Wire.fbs's messages, to and from bytes.

#ifndef PUMICE_RPC_WIRE_MESSAGES_H
#define PUMICE_RPC_WIRE_MESSAGES_H

#include "rpc/wire/Protocol.h"
#include "rpc/wire/Socket.h"
#include "rpc/wire/Wire_generated.h"

namespace pumice::rpc {

/// These take any bytes that are aligned to 8, and throw an Error unless they are a valid message.
/// A call or a result that this release does not know has a null `value`.
wire::RequestT decodeRequest(std::span<const std::byte> bytes);
wire::ReplyT decodeReply(std::span<const std::byte> bytes);

/// Throws unless the sizes are within the protocol's limits.
void checkSizes(const FrameHeader &header);

/// Reads the message that follows a header. Its data is left to the caller.
std::vector<std::byte> receiveMessage(const Socket &socket, const FrameHeader &header);

/// A message that is ready to send. The data is not copied.
class Frame {
public:
  /// Throws if it is past a limit.
  template <typename Message>
  Frame(const Message &message, Parts data) : data(std::move(data)) {
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(Message::TableType::Pack(builder, &message));
    bytes = builder.Release();
    header = {bytes.size(), countBytes(this->data)};
    checkSizes(header);
  }

  uint64_t getSize() const { return sizeof(header) + header.messageBytes + header.dataBytes; }
  void send(const Socket &socket, const Socket::Tick &tick = {}) const;

private:
  FrameHeader header;
  flatbuffers::DetachedBuffer bytes;
  Parts data;
};

} // namespace pumice::rpc

#endif // PUMICE_RPC_WIRE_MESSAGES_H
