#include "rpc/server/Heartbeat.h"

#include "core/Error.h"
#include "rpc/wire/Protocol.h"

namespace pumice::rpc {

Heartbeat::~Heartbeat() {
  {
    std::scoped_lock lock(mutex);
    hasEnded = true;
  }
  ending.notify_one();
  thread.join();
}

void Heartbeat::setBeating(bool value) {
  std::scoped_lock lock(mutex);
  isBeating = value;
}

void Heartbeat::beat() try {
  std::unique_lock lock(mutex);
  while (!ending.wait_for(lock, kHeartbeatPeriod, [&] { return hasEnded; }))
    if (isBeating)
      socket.sendValue(FrameHeader());
} catch (const Error &) {
  socket.shutDown();
}

} // namespace pumice::rpc
