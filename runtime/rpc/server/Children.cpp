#include "rpc/server/Children.h"

#include "core/Support.h"
#include "rpc/wire/Socket.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <iostream>

namespace pumice::rpc {
namespace {

/// How long a child may take to exit after its client has gone, before it is killed. Exceeding this
/// is no error: a call may have been interrupted, and NVIDIA's driver can take longer to close a
/// device.
constexpr std::chrono::seconds kGrace(1);

} // namespace

void log(const std::string &message) { std::cerr << "pumice-server: " + message + "\n"; }

pid_t forkDependent() {
  pid_t parent = getpid();
  pid_t id = fork();
  if (id == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
      _exit(EXIT_FAILURE);
  }
  return id;
}

std::optional<std::string> describeCrash(int status) {
  if (!WIFSIGNALED(status))
    return std::nullopt;
  return concat("was ended by signal ", WTERMSIG(status), " (", strsignal(WTERMSIG(status)), ")");
}

void Children::add(pid_t id, FileDescriptor socket) {
  if (first == 0)
    first = id;
  children.push_back({id, std::move(socket)});
}

bool Children::Child::reap() const {
  int status = 0;
  if (waitpid(id, &status, WNOHANG) == 0)
    return false;
  if (std::optional<std::string> crash = describeCrash(status); crash && !wasKilled)
    log("a connection's process " + *crash);
  return true;
}

void Children::Child::killIfAbandoned() {
  if (!hasHungUp(socket)) {
    sinceClientSeen = {};
  } else if (!wasKilled && sinceClientSeen.getElapsed() > kGrace) {
    kill(id, SIGKILL);
    wasKilled = true;
  }
}

void Children::inspect() {
  std::erase_if(children, [](const Child &child) { return child.reap(); });
  for (Child &child : children)
    child.killIfAbandoned();
}

size_t Children::countConnected() const {
  return std::ranges::count_if(children,
                               [](const Child &child) { return !hasHungUp(child.socket); });
}

bool Children::hasFirstGone() const {
  return first != 0 &&
         (children.empty() || children.front().id != first || children.front().wasKilled);
}

} // namespace pumice::rpc
