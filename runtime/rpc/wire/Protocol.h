// What travels on a connection, around the messages of Wire.fbs. All numbers are little-endian.
//
//   client                                server
//   Hello                           ->
//                                   <-    Greeting
//   FrameHeader, Request, data      ->
//                                   <-    FrameHeader of zeros, while the call is under way
//                                   <-    FrameHeader, Reply, data

#ifndef PUMICE_RPC_WIRE_PROTOCOL_H
#define PUMICE_RPC_WIRE_PROTOCOL_H

#include "rpc/wire/Digest.h"

#include <chrono>

namespace pumice::rpc {

constexpr std::array<char, 8> kMagic = {'\x89', 'P', 'U', 'M', 'R', 'P', 'C', '\n'};
/// Appending to Wire.fbs does not change it.
constexpr uint32_t kVersion = 1;

/// A profile of 50,000 dispatches fits, and so does a benchmark of 500,000 samples.
constexpr uint64_t kMaxMessageBytes = uint64_t{16} << 20;
/// More than any phone's memory.
constexpr uint64_t kMaxDataBytes = uint64_t{32} << 30;

constexpr std::chrono::milliseconds kHeartbeatPeriod(200);

/// In place of a tensor's number, it leaves an output out.
constexpr uint32_t kLeftOut = UINT32_MAX;

/// Each side's first bytes, in every version.
struct Signature {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;

  bool operator==(const Signature &) const = default;
};

struct Hello {
  Signature signature;
  Digest token;
};
static_assert(sizeof(Hello) == 28);

enum class Verdict : uint32_t { Welcome, WrongMagic, WrongVersion, WrongToken, Busy, Late };

/// After any verdict but a welcome, the server closes the connection.
struct Greeting {
  Signature signature;
  Verdict verdict;
};
static_assert(sizeof(Greeting) == 16);

struct FrameHeader {
  uint64_t messageBytes = 0;
  uint64_t dataBytes = 0;

  bool isHeartbeat() const { return messageBytes == 0 && dataBytes == 0; }
};

} // namespace pumice::rpc

#endif // PUMICE_RPC_WIRE_PROTOCOL_H
