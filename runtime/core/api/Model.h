#ifndef PUMICE_CORE_API_MODEL_H
#define PUMICE_CORE_API_MODEL_H

#include "core/InterruptibleMutex.h"
#include "core/api/Feeds.h"
#include "core/api/Measurements.h"
#include "core/api/PendingRun.h"
#include "core/module/Module.h"
#include "core/plan/RandomKeys.h"

#include <atomic>
#include <exception>
#include <mutex>

namespace pumice {

/// A model's memory on its device. It shares only the weights with its clones.
struct Footprint {
  uint64_t arenaBytes;
  /// The most bytes that are live during one step, which is a lower bound for the arena.
  uint64_t liveBytes;
  uint64_t stateBytes = 0;
  uint64_t weightBytes = 0;
};

class Binding;
class Submission;

/// A module that is ready to run on a device. Calls from several threads are serialized, and each
/// first waits for the model's last submission. An `entry` is a number from Module::findEntry.
class Model {
public:
  /// What a model shares with its clones.
  struct Description {
    std::shared_ptr<Device> device;
    std::shared_ptr<const Module> module;
    const schema::PlanT &plan;
    std::string warning;
  };

  /// One for each port, in the module's order.
  using Inputs = std::span<const Feed *const>;
  using Outputs = std::span<const Output>;
  using Types = std::vector<HostType>;

  /// How a run reaches the tensors among its inputs and outputs. See Binding.
  enum class Access { Copy, InPlace };

  virtual ~Model() = default;

  Device &getDevice() const { return *description.device; }
  /// The module may have been stripped of its weights.
  const Module &getModule() const { return *description.module; }
  /// The plan that was chosen for the device.
  const schema::PlanT &getPlan() const { return description.plan; }
  /// Throws if the plan has no entry point of this number.
  const schema::EntryT &getEntry(size_t entry) const;
  /// Why the plan is not the best plan for the device. It is empty if it is.
  const std::string &getWarning() const { return description.warning; }
  virtual Footprint getFootprint() const = 0;
  /// Likewise, but with no bytes for an arena that was released.
  Footprint getMemory() const;
  /// Frees the arena until the next run or measurement. The weights and the state stay.
  void releaseArena();

  /// The outputs' types for such inputs. A size that depends on their elements is at its bound.
  Types predictOutputs(const Feeds &feeds, size_t entry = 0);

  /// Writes the results straight to where the caller says, and gives their actual types.
  Types run(const Feeds &feeds, Outputs outputs, size_t entry = 0, Access access = Access::Copy);
  /// These two return the results in new memory.
  std::vector<HostTensor> runEntry(const Feeds &feeds, size_t entry);
  std::vector<HostTensor> run(const Feeds &feeds) { return runEntry(feeds, 0); }

  /// Starts a run. The feeds are free again when this returns. Outputs in the host's memory must
  /// stay valid until the submission is waited for or dropped.
  std::unique_ptr<Submission> submit(const Feeds &feeds, Outputs outputs, size_t entry = 0,
                                     Access access = Access::Copy);

  /// How many rows its caches hold. A run's rows count once it starts, unless it then fails.
  uint32_t getLength() const { return length; }
  /// Empties the caches, and makes any other state zeros, as it was at first.
  void reset() { truncate(0); }
  /// Keeps only the caches' first rows. If a state of fixed size changes along with them, it can go
  /// back only to the start.
  void truncate(int64_t rows);

  /// Returns the plan's state of this number. A cache has the rows that it holds.
  HostTensor getState(size_t state);
  /// Replaces all states, which are given by name. The caches' lengths follow from the shapes.
  void setState(const std::map<std::string, HostView> &states);

  /// Restarts the random numbers. A model starts as after seed(0), and each run draws new ones.
  void seed(uint64_t seed);

  /// A model with the same weights, and an arena and a fresh state of its own.
  virtual std::unique_ptr<Model> clone() const = 0;

  /// Times an entry point with its inputs already on the device. Without feeds, it makes random
  /// ones of the largest sizes. Each run starts from the present state, and leaves it as it is.
  Benchmark benchmark(const Feeds &feeds = {}, const Sampling &sampling = {}, size_t entry = 0);
  /// Likewise, but times each dispatch alone.
  Profile profile(const Feeds &feeds = {}, const Sampling &sampling = {}, size_t entry = 0);

protected:
  /// Feeds that suit an entry point's ports, and the values at the start of a run on them.
  struct CheckedFeeds {
    std::vector<const Feed *> inputs;
    PlanValues values;
    Access access = Access::Copy;
  };

  explicit Model(Description description);

  const Description &getDescription() const { return description; }
  CheckedFeeds check(const Feeds &feeds, size_t entry) const;
  /// Notes the rows of rings that a run with these values is about to overwrite.
  void noteWrittenRows(const PlanValues &values);
  const OtherLengths &getOtherLengths() const { return otherLengths; }

private:
  friend Binding;
  friend Submission;

  // A back end implements these, the last two through LocalModel if it runs the steps itself. They
  // get checked arguments, and one call at a time.

  /// Begins a run, which ends by carrying the states of fixed size over.
  virtual void start(const CheckedFeeds &feeds, Outputs outputs) = 0;
  /// Likewise for a submission. It gives null if the run is over already. If the submission is
  /// dropped, `finish` follows only if the run can still fail.
  virtual std::shared_ptr<PendingRun> launch(const CheckedFeeds &feeds, Outputs outputs);
  /// Waits for the run, fills those of its outputs that are in the host's memory, and gives the
  /// actual types of all. It throws if a run-time check failed.
  virtual Types finish(Outputs outputs) = 0;
  /// Both of them in a row, unless a back end has a quicker way.
  virtual Types runWhole(const CheckedFeeds &feeds, Outputs outputs);
  /// Returns false if the back end keeps its arena.
  virtual bool freeArena() { return false; }
  /// Is told the new length. If that is 0, it clears the states of fixed size.
  virtual void rewind(uint32_t /*rows*/) {}
  /// These two move states in the model's own types. The second gets all, in the plan's order.
  virtual void readState(size_t /*state*/, HostTensor & /*elements*/) {}
  virtual void writeStates(std::span<const HostView> /*states*/) {}
  /// Is told the new seed.
  virtual void reseed(uint64_t /*seed*/) {}
  /// If the inputs are empty, random ones are to be used. `Profile::device` is filled in later.
  virtual Benchmark takeBenchmark(Inputs inputs, const Sampling &sampling, size_t entry) = 0;
  virtual Profile takeProfile(Inputs inputs, const Sampling &sampling, size_t entry) = 0;

  /// Takes the mutex, and finishes the last submission.
  std::unique_lock<InterruptibleMutex> beginCall();
  void joinLastRun();
  void finishPending();
  void finishDropped();
  Types finishSubmitted(Outputs outputs);
  CheckedFeeds checkRun(const Feeds &feeds, Outputs outputs, size_t entry) const;
  void advance(const PlanValues &values);
  std::vector<const Feed *> checkMeasurement(const Feeds &feeds, const Sampling &sampling,
                                             size_t entry) const;

  Description description;
  /// One for each entry point.
  std::vector<ShapeInference> inferences;
  RandomKeys keys;
  InterruptibleMutex mutex{"the model"};
  Submission *pending = nullptr;
  /// The outputs of a submission that was dropped before anyone learned whether it failed.
  std::optional<std::vector<Output>> dropped;
  /// The run of the pending or the dropped submission.
  std::shared_ptr<PendingRun> lastRun;
  std::atomic<bool> isArenaReleased = false;
  /// What the length goes back to if the last submission fails.
  uint32_t lengthBeforeSubmission = 0;
  /// It changes only while the mutex is held.
  std::atomic<uint32_t> length = 0;
  OtherLengths otherLengths, otherLengthsBeforeSubmission;
  /// The end of the rows that runs may have written, whether they counted or not. It tells which
  /// rows a ring has lost.
  uint32_t farthestRow = 0;
};

/// A run that may still be under way. It must not outlive its model. Dropping it does not wait, and
/// abandons the outputs in the host's memory. If a dropped run fails, the model's next call throws
/// that, unless the run was cancelled.
class Submission {
public:
  Submission(Model &model, Model::Outputs outputs)
      : model(model), outputs(outputs.begin(), outputs.end()) {}
  Submission(const Submission &) = delete;
  Submission &operator=(const Submission &) = delete;
  ~Submission();

  /// Gives the outputs' actual types once they are written, or throws what went wrong.
  const Model::Types &wait();
  /// Returns whether the run is over within this time, so that `wait` would not block.
  bool waitFor(Duration time) const;
  /// Stops the run before its next segment, and does not wait. `wait` then throws a Cancelled
  /// error, and the state is as it was. It is too late once the device has the last segment.
  void cancel() const;

private:
  friend Model;

  Model &model;
  std::vector<Output> outputs;
  std::shared_ptr<PendingRun> run;
  bool isStatic = true;
  Model::Types types;
  std::exception_ptr failure;
};

} // namespace pumice

#endif // PUMICE_CORE_API_MODEL_H
