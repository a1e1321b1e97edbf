#include "rpc/server/Server.h"

#include "core/Support.h"
#include "rpc/server/Children.h"
#include "rpc/server/Listener.h"
#include "rpc/server/Session.h"
#include "rpc/wire/Digest.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <random>

namespace pumice::rpc {
namespace {

using enum Error::Kind;

/// Opening a device takes a few seconds at most, even under emulation.
constexpr unsigned kTrialSeconds = 60;

std::string chooseToken() {
  std::string token = getTokenFromEnvironment();
  if (!std::ranges::all_of(token, [](char letter) { return letter > ' ' && letter <= '~'; }))
    fail(BadInput, "PUMICE_TOKEN cannot stand in an address\n  use printable ASCII with no spaces");
  if (!token.empty())
    return token;
  std::array<uint8_t, 16> bytes;
  std::random_device source("/dev/urandom");
  std::ranges::generate(bytes, std::ref(source));
  return toHex(bytes);
}

/// Tries to open the device in a short-lived child process, and rethrows its error in this one.
void tryDevice(const std::string &spec) {
  std::array<int, 2> ends;
  pid_t id = pipe(ends.data()) == 0 ? forkDependent() : -1;
  if (id < 0)
    fail(Internal, "cannot start a process: ", std::strerror(errno));
  FileDescriptor reader(ends[0]);
  if (FileDescriptor writer(ends[1]); id == 0) {
    alarm(kTrialSeconds);
    try {
      openDevice(spec);
    } catch (const std::exception &error) {
      dprintf(writer, "%.4000s", error.what());
      _exit(EXIT_FAILURE);
    }
    _exit(EXIT_SUCCESS);
  }

  int status = 0;
  waitpid(id, &status, 0);
  if (std::optional<std::string> crash = describeCrash(status))
    fail(DeviceLost, "the process that opened '", spec, "' ", *crash,
         "\n  its driver crashes or hangs: update it, or choose another --device");
  std::array<char, 4096> message{};
  if (status != 0)
    fail(Unsupported, read(reader, message.data(), message.size() - 1) > 0
                          ? message.data()
                          : "the device's driver ended the process that opened it");
}

} // namespace

void runServer(const ServerOptions &options) {
  std::optional<Place> place = Place::parse(options.listen);
  if (!place)
    fail(BadInput, "--listen takes HOST:PORT or localabstract:NAME\n  the default is ",
         ServerOptions().listen);
  std::string token = chooseToken();
  // The log's reader may have gone, and the parent process may have left SIGCHLD ignored.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  tryDevice(options.device);

  FileDescriptor client = listenAndFork(options, *place, token);
  if (client >= 0)
    serve(Socket(std::move(client), Duration(options.silence)),
          {options.device, {.cacheFolder = options.cacheFolder, .log = log}, options.cacheLimit});
}

} // namespace pumice::rpc
