#ifndef PUMICE_CORE_MODEL_H
#define PUMICE_CORE_MODEL_H

#include "core/Module.h"
#include "core/Tensor.h"
#include "core/Timing.h"

#include <exception>
#include <map>
#include <mutex>
#include <variant>

namespace pumice {

/// An input, in the host's memory or on the model's device.
using Feed = std::variant<HostView, std::shared_ptr<Tensor>>;
/// A model's inputs by name.
using Feeds = std::map<std::string, Feed>;

/// Where an output goes: to the caller's memory, of exactly its size, or to the model's device.
using Output = std::variant<std::span<std::byte>, std::shared_ptr<Tensor>>;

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

/// The memory of a model's ports and intermediate tensors.
struct Footprint {
  uint64_t arenaBytes;
  /// The most that holds a value during any one step, which no arena can beat.
  uint64_t liveBytes;
};

class Submission;

/// A module that is ready to run on a device. Calls from several threads take turns, and each first
/// waits for the model's last submission.
class Model {
public:
  /// What a model shares with its clones.
  struct Description {
    std::shared_ptr<Device> device;
    std::shared_ptr<const Module> module;
    const schema::PlanT &plan;
  };

  /// One for each port, in the module's order.
  using Inputs = std::span<const Feed *const>;
  using Outputs = std::span<const Output>;

  virtual ~Model() = default;

  Device &getDevice() const { return *description.device; }
  const Module &getModule() const { return *description.module; }
  /// The plan that was chosen for the device.
  const schema::PlanT &getPlan() const { return description.plan; }
  virtual Footprint getFootprint() const = 0;

  /// Writes the results straight to where the caller says.
  void run(const Feeds &feeds, Outputs outputs);
  std::vector<HostTensor> run(const Feeds &feeds);

  /// Starts a run. The feeds are free again when this returns. Outputs in the host's memory must
  /// stay valid until the submission is waited for or dropped.
  std::unique_ptr<Submission> submit(const Feeds &feeds, Outputs outputs);

  /// A model with the same weights and an arena of its own.
  virtual std::unique_ptr<Model> clone() const = 0;

  /// Times the plan with its inputs already on the device. Without feeds, it makes random ones.
  Benchmark benchmark(const Feeds &feeds = {}, const Sampling &sampling = {});
  /// Likewise, but times each dispatch alone.
  Profile profile(const Feeds &feeds = {}, const Sampling &sampling = {});

protected:
  explicit Model(Description description) : description(std::move(description)) {}

  const Description &getDescription() const { return description; }

private:
  friend Submission;

  // A back end implements these. They get checked arguments, and one call at a time.

  /// Begins a run. If its submission is dropped, no `finish` follows.
  virtual void start(Inputs inputs, Outputs outputs) = 0;
  /// Whether `finish` would not wait.
  virtual bool isIdle() = 0;
  /// Waits for the run, and fills those of its outputs that are in the host's memory.
  virtual void finish(Outputs outputs) = 0;
  /// Copies the inputs to the device, for the timed runs that follow.
  virtual void upload(Inputs inputs) = 0;
  virtual Timing timePlan() = 0;
  /// Runs the steps one after the other, and gives the time of each.
  virtual std::vector<Duration> timeSteps() = 0;
  virtual Clock getClock() const = 0;

  std::unique_lock<std::mutex> takeTurn();
  void finishPending();
  void uploadFeeds(const Feeds &feeds);

  Description description;
  std::mutex turn;
  Submission *pending = nullptr;
};

/// A run that may still be under way. It must not outlive its model. Dropping it does not wait, and
/// abandons the outputs in the host's memory.
class Submission {
public:
  Submission(Model &model, Model::Outputs outputs)
      : model(model), outputs(outputs.begin(), outputs.end()) {}
  Submission(const Submission &) = delete;
  Submission &operator=(const Submission &) = delete;
  ~Submission();

  /// Whether the device has finished the run.
  bool isDone();
  /// Returns once the outputs are written, or throws what went wrong.
  void wait();

private:
  friend Model;

  Model &model;
  std::vector<Output> outputs;
  std::exception_ptr failure;
};

} // namespace pumice

#endif // PUMICE_CORE_MODEL_H
