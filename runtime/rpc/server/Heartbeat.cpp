#include "rpc/server/Heartbeat.h"

#include "core/Error.h"
#include "rpc/wire/Protocol.h"

namespace pumice::rpc {

Heartbeat::~Heartbeat() {
  ending.set_value();
  thread.join();
}

void Heartbeat::setBeating(bool value) {
  std::scoped_lock lock(mutex);
  isBeating = value;
}

void Heartbeat::beat(const std::future<void> &ended) try {
  while (ended.wait_for(kHeartbeatPeriod) == std::future_status::timeout) {
    std::scoped_lock lock(mutex);
    if (isBeating)
      socket.sendValue(FrameHeader());
  }
} catch (const Error &) {
  socket.shutDown();
}

} // namespace pumice::rpc
