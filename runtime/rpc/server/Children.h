// The processes that the server starts.

#ifndef PUMICE_RPC_SERVER_CHILDREN_H
#define PUMICE_RPC_SERVER_CHILDREN_H

#include "core/File.h"
#include "core/Timing.h"

#include <sys/types.h>

#include <list>
#include <optional>
#include <string>

namespace pumice::rpc {

/// Prints a line to standard error, from any of the server's processes.
void log(const std::string &message);

/// Like `fork`, but the child does not outlive its parent.
pid_t forkDependent();

/// Describes an abnormal exit, given its status from `waitpid`. Returns nothing for a normal one.
std::optional<std::string> describeCrash(int status);

/// Supervises the child processes, of which each serves one connection.
class Children {
public:
  /// The parent keeps the socket to notice when the client goes, because a child that is stuck in a
  /// driver cannot.
  void add(pid_t id, FileDescriptor socket);

  /// Kills those that linger after their clients have gone, and forgets those that have ended. A
  /// crash is logged before its client sees the connection close.
  void inspect();

  size_t countConnected() const;
  /// Whether a first child was started, and has since exited or been killed.
  bool hasFirstGone() const;

private:
  struct Child {
    pid_t id;
    FileDescriptor socket;
    Stopwatch sinceClientSeen;
    bool wasKilled = false;

    /// Whether it has ended.
    bool reap() const;
    void killIfAbandoned();
  };

  /// Oldest first.
  std::list<Child> children;
  pid_t first = 0;
};

} // namespace pumice::rpc

#endif // PUMICE_RPC_SERVER_CHILDREN_H
