// Runs a module file, with neither Python nor the compiler.

#include "cli/Run.h"
#include "core/CacheFolder.h"

#include <CLI/CLI.hpp>

#include <iostream>

int main(int argc, char **argv) try {
  pumice::cli::RunOptions options{.cacheFolder = pumice::getUserCacheFolder()};
  bool listDevices = false, statistics = false;
  pumice::StatisticsOptions wanted;

  CLI::App app("Runs a compiled Pumice module.", "pumice-run");
  CLI::Option *module = app.add_option("module", options.module, "A file from `pumice compile`");
  app.add_flag("--devices", listDevices, "List the devices, best first")->excludes(module);
  app.add_option("-d,--device", options.device, "Where to run")->capture_default_str();
  app.add_option("--entry", options.entry, "The entry point, if the module has several")
      ->type_name("NAME");
  app.add_option("-i,--input", options.inputs, "An input; those not given are random")
      ->type_name("NAME=FILE.npy")
      ->allow_extra_args(false);
  app.add_option("-o,--output", options.outputFolder, "Write each output there as NAME.npy")
      ->type_name("FOLDER");
  app.add_option("--cache", options.cacheFolder, "Keep compiled pipelines there")
      ->type_name("FOLDER")
      ->capture_default_str();
  app.add_option("--runs", options.runs, "Run this often on the same inputs, keeping any state")
      ->type_name("N")
      ->check(CLI::Range(1, INT32_MAX).description(""));
  app.add_option("--seed", options.seed, "For the model's random operators")->type_name("N");
  app.add_flag("--bench", options.benchmark, "Time the whole model");
  app.add_flag("--profile", options.profile, "Time each dispatch");
  CLI::Option *stats = app.add_flag(
      "--stats", statistics, "Run nothing: print the driver's statistics of each kernel, as JSON");
  app.add_flag("--listings", wanted.withListings, "Add the driver's listings, such as assembly")
      ->needs(stats);
  app.callback([&] {
    if (!listDevices && module->empty())
      throw CLI::RequiredError("A module, or --devices,");
  });
  CLI11_PARSE(app, argc, argv);

  if (listDevices)
    pumice::cli::printDevices(std::cout);
  else if (statistics)
    pumice::cli::printStatistics(options, wanted, std::cout);
  else
    pumice::cli::run(options, std::cout);
  return EXIT_SUCCESS;
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << "\n";
  return EXIT_FAILURE;
}
