#include "rpc/wire/Messages.h"

#include "core/Support.h"

namespace pumice::rpc {
namespace {

using enum Error::Kind;

template <typename Table>
auto decode(std::span<const std::byte> bytes) {
  checkSizes({.messageBytes = bytes.size()});
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size());
  if (!verifier.VerifyBuffer<Table>())
    fail(BadInput, "a message is not a valid FlatBuffer");
  typename Table::NativeTableType message;
  flatbuffers::GetRoot<Table>(bytes.data())->UnPackTo(&message);
  return message;
}

} // namespace

wire::RequestT decodeRequest(std::span<const std::byte> bytes) {
  return decode<wire::Request>(bytes);
}

wire::ReplyT decodeReply(std::span<const std::byte> bytes) { return decode<wire::Reply>(bytes); }

void checkSizes(const FrameHeader &header) {
  if (header.messageBytes > kMaxMessageBytes)
    fail(Unsupported, "a message has ", header.messageBytes, " bytes, and the limit is ",
         kMaxMessageBytes);
  if (header.dataBytes > kMaxDataBytes)
    fail(Unsupported, "a message has ", header.dataBytes, " bytes of data, and the limit is ",
         kMaxDataBytes);
}

std::vector<std::byte> receiveMessage(const Socket &socket, const FrameHeader &header) {
  checkSizes(header);
  std::vector<std::byte> bytes(header.messageBytes);
  socket.receive({bytes});
  return bytes;
}

void Frame::send(const Socket &socket, const Socket::Tick &tick) const {
  Parts parts{std::as_bytes(std::span(&header, 1)),
              std::as_bytes(std::span(bytes.data(), bytes.size()))};
  parts.insert(parts.end(), data.begin(), data.end());
  socket.send(parts, tick);
}

} // namespace pumice::rpc
