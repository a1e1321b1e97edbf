#ifndef PUMICE_RPC_SERVER_HEARTBEAT_H
#define PUMICE_RPC_SERVER_HEARTBEAT_H

#include "rpc/wire/Socket.h"

#include <condition_variable>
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
  void beat();

  const Socket &socket;
  std::mutex mutex;
  std::condition_variable ending;
  bool isBeating = false;
  bool hasEnded = false;
  std::thread thread{&Heartbeat::beat, this};
};

} // namespace pumice::rpc

#endif // PUMICE_RPC_SERVER_HEARTBEAT_H
