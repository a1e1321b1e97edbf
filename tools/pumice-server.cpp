// Lends a device to clients on other machines.

#include "core/CacheFolder.h"
#include "rpc/server/Server.h"

#include <CLI/CLI.hpp>

#include <iostream>

int main(int argc, char **argv) try {
  pumice::rpc::ServerOptions options{.cacheFolder = pumice::getUserCacheFolder()};

  CLI::App app("Lends a device to Pumice on another machine. It first prints its address, whose "
               "token is random or comes from PUMICE_TOKEN.",
               "pumice-server");
  app.option_defaults()->always_capture_default();
  app.add_option("--listen", options.listen, "HOST:PORT, or localabstract:NAME for a Unix socket")
      ->type_name("PLACE");
  app.add_option("-d,--device", options.device, "The device to lend")->type_name("SPEC");
  app.add_option("--cache", options.cacheFolder, "Keep modules and compiled pipelines there")
      ->type_name("FOLDER");
  app.add_option("--cache-limit", options.cacheLimit, "The most bytes of modules to keep, as 500MB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE");
  app.add_option("--max-connections", options.maxConnections, "Refuse clients beyond this many")
      ->check(CLI::Range(1, 512));
  app.add_option("--silence", options.silence, "Drop a client that stalls for so many seconds")
      ->check(CLI::Range(0.1, 86400.0));
  app.add_flag("--exit-with-stdin", options.exitWithStdin, "End when standard input does");
  app.add_flag("--once", options.exitWithFirstClient, "End when the first client has gone");
  CLI11_PARSE(app, argc, argv);

  pumice::rpc::runServer(options);
  return EXIT_SUCCESS;
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << "\n";
  return EXIT_FAILURE;
}
