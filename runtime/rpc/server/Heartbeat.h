#ifndef PUMICE_RPC_SERVER_HEARTBEAT_H
#define PUMICE_RPC_SERVER_HEARTBEAT_H

#include "rpc/wire/Socket.h"

#include <future>
#include <mutex>
#include <thread>

namespace pumice::rpc {

/// Tells the client that the server is alive, from a thread of its own that no driver call can
/// block. It runs on a fixed period, so a short call does not have to wake it.
class Heartbeat {
public:
  explicit Heartbeat(const Socket &socket) : socket(socket) {}
  ~Heartbeat();

  void resume() { setBeating(true); }
  /// Once this returns, no heartbeat is sent, so the caller can use the socket.
  void pause() { setBeating(false); }

private:
  void setBeating(bool value);
  void beat(const std::future<void> &ended);

  const Socket &socket;
  std::mutex mutex;
  bool isBeating = false;
  std::promise<void> ending;
  std::thread thread{&Heartbeat::beat, this, ending.get_future()};
};

} // namespace pumice::rpc

#endif // PUMICE_RPC_SERVER_HEARTBEAT_H
