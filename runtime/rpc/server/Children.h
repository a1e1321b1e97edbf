// The processes that the server starts.

#ifndef PUMICE_RPC_SERVER_CHILDREN_H
#define PUMICE_RPC_SERVER_CHILDREN_H

#include "core/File.h"
#include "core/Timing.h"

#include <sys/types.h>

#include <functional>
#include <list>
#include <optional>
#include <string>

namespace pumice::rpc {

/// Like `fork`, but the child does not outlive its parent.
pid_t forkDependent();

/// What a status from `waitpid` says of an end that was not a normal exit, or else nothing.
std::optional<std::string> describeCrash(int status);

/// Watches over the processes of the connections.
class Children {
public:
  using Log = std::function<void(const std::string &)>;

  /// The socket is kept to see the client go, which a process that is stuck in a driver does not.
  void add(pid_t id, FileDescriptor socket);

  /// Kills those that linger after their clients have gone, and forgets those that have ended. A
  /// crash is logged before its client sees the connection close.
  void inspect(const Log &log);

  size_t countConnected() const;
  /// Whether there was a first, and it has ended or been killed.
  bool hasFirstGone() const;

private:
  struct Child {
    pid_t id;
    FileDescriptor socket;
    Stopwatch sinceClientSeen;
    bool wasKilled = false;

    /// Whether it has ended.
    bool reap(const Log &log) const;
    void killIfAbandoned();
  };

  /// Oldest first.
  std::list<Child> children;
  pid_t first = 0;
};

} // namespace pumice::rpc

#endif // PUMICE_RPC_SERVER_CHILDREN_H
