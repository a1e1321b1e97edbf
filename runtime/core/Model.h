#ifndef PUMICE_CORE_MODEL_H
#define PUMICE_CORE_MODEL_H

#include "core/HostTensor.h"
#include "core/Module.h"
#include "core/Timing.h"

#include <map>
#include <mutex>

namespace pumice {

/// A model's inputs by name.
using Feeds = std::map<std::string, HostView>;

/// How often a measurement is repeated.
struct Sampling {
  /// Runs are discarded for this long, and at least one is, while caches fill and clocks rise.
  Duration warmUp = std::chrono::milliseconds(100);
  /// Samples are then taken for this long, within the bounds below.
  Duration duration = std::chrono::milliseconds(500);
  size_t minSamples = 5;
  size_t maxSamples = 1000;
};

struct Benchmark {
  struct Sample {
    double hostMs;
    double deviceMs;
  };

  /// The medians of the samples.
  double hostMs;
  double deviceMs;
  std::vector<Sample> samples;
  Clock clock;
};

struct Profile {
  struct Row {
    std::string kernel;
    std::vector<std::string> nodes;
    /// The median time of the dispatch, with nothing else running.
    double deviceUs;
  };

  /// One for each dispatch, in the plan's order.
  std::vector<Row> rows;
  Clock clock;
};

/// A module that is ready to run on a device. Calls from several threads take turns. It may outlive
/// the Device that loaded it.
class Model {
public:
  /// The bytes of each port, in the module's order and of exactly the port's size.
  using Inputs = std::span<const std::span<const std::byte>>;
  using Outputs = std::span<const std::span<std::byte>>;

  virtual ~Model() = default;

  const Module &getModule() const { return *module; }
  /// The plan that was chosen for the device.
  const schema::PlanT &getPlan() const { return plan; }

  /// Writes the results straight into the caller's memory.
  void run(const Feeds &feeds, Outputs outputs);
  std::vector<HostTensor> run(const Feeds &feeds);

  /// Times the plan with its inputs already on the device. Without feeds, it makes random ones.
  Benchmark benchmark(const Feeds &feeds = {}, const Sampling &sampling = {});
  /// Likewise, but times each dispatch alone.
  Profile profile(const Feeds &feeds = {}, const Sampling &sampling = {});

protected:
  Model(std::shared_ptr<const Module> module, const schema::PlanT &plan)
      : module(std::move(module)), plan(plan) {}

private:
  // A back end implements these. They get checked arguments, and one call at a time.

  virtual void execute(Inputs inputs, Outputs outputs) = 0;
  /// Copies the inputs to the device, for the timed runs that follow.
  virtual void upload(Inputs inputs) = 0;
  virtual Timing timePlan() = 0;
  /// Runs the steps one after the other, and gives the time of each.
  virtual std::vector<Duration> timeSteps() = 0;
  virtual Clock getClock() const = 0;

  void uploadFeeds(const Feeds &feeds);

  std::shared_ptr<const Module> module;
  const schema::PlanT &plan;
  std::mutex turn;
};

} // namespace pumice

#endif // PUMICE_CORE_MODEL_H
