#ifndef PUMICE_VULKAN_EXECUTION_EXECUTOR_H
#define PUMICE_VULKAN_EXECUTION_EXECUTOR_H

#include "vulkan/execution/LoadedPlan.h"
#include "vulkan/execution/PortStaging.h"
#include "vulkan/execution/Replay.h"

#include <list>

namespace pumice::vulkan {

/// One run, but for the host's memory. It may outlive its call, and must not keep a Tensor alive:
/// the release of an imported one has to wait for the run.
struct Run {
  PlanValues values;
  Route from, to;
  /// The tensors of both routes, without the nulls.
  std::vector<SharedStorage> tensors;
  PortBytes inputBytes;
  /// For each output: whether it is left out, and the type of its tensor if it has one.
  std::vector<bool> leftOut;
  Model::Types tensorTypes;
  Model::Access access;
};

/// The recordings that run one entry point, and the buffers that only it needs.
class Executor {
public:
  /// The plan must have its arena, for as long as this lives.
  Executor(LoadedPlan &loaded, const schema::EntryT &entry);
  ~Executor() { context.drain(); }

  /// Waits for the last run, and takes those inputs that lie in the host's memory.
  void stage(Model::Inputs inputs);
  /// Whether a run takes several submissions, or makes the host wait for the GPU.
  bool isLong(const PlanValues &values) const;
  /// Submits a staged run. It records only those copies whose sizes or tensors differ from the last
  /// run's, and only those dispatches whose tensors it has not seen in place before.
  void submit(Run &run, const Job *job = nullptr);
  /// Waits for the run. If one of its checks failed, this throws and leaves the state as it was.
  Model::Types finish(Model::Outputs outputs);

  /// Puts a staged run's inputs into the arena.
  void upload(const Run &run);
  /// These two time runs on the inputs of the last `upload`. Each records its commands on its first
  /// call.
  Timing timePlan(PlanWalk &walk);
  std::vector<Duration> timeSteps(PlanWalk &walk) { return getReplay(*ordinary).timeSteps(walk); }

private:
  /// A route that does not keep its tensors alive.
  using PastRoute = std::vector<std::weak_ptr<const Storage>>;

  /// The copies of all inputs, or of all outputs, for the route and the sizes of the last run.
  struct PortCopies {
    PastRoute route;
    PortBytes bytes;
    Commands commands = nullptr;
  };

  /// The commands for ordinary runs, or for the runs of one binding.
  struct Recordings {
    PastRoute from, to;
    /// For each output, whether it is left out. A static run was recorded for this and the routes.
    std::vector<bool> leftOut;
    /// The tensors of the ports that kernels use in place.
    std::set<uint32_t> inPlace;
    std::optional<Program> program;
    /// If the entry point is static, a command buffer for each segment. The first also uploads the
    /// inputs, and the last reads the outputs back.
    std::vector<Commands> staticRun;
    /// For any other run. A static entry point makes these when they are first needed.
    std::optional<Replay> replay;
    PortCopies uploads, readBacks;

    bool suits(const Run &run) const;
  };

  std::unique_ptr<Recordings> record(const Route &from, const Route &to, std::vector<bool> leftOut);
  std::map<uint32_t, vk::Buffer> findBuffersInPlace(const Route &from, const Route &to) const;
  Recordings &findBound(const Run &run);
  Replay &getReplay(Recordings &recordings);

  PortBytes countCopiedBytes(PortBytes bytes, const Ports &ports, const Recordings &recordings,
                             const std::vector<bool> &leftOut = {}) const;
  void recordUploads(const Commands &commands, const Route &from, const PortBytes &bytes) const;
  void recordReadBacks(const Commands &commands, const Route &to, const PortBytes &bytes) const;
  vk::CommandBuffer getCopies(PortCopies &copies, const Route &route, const PortBytes &bytes,
                              decltype(&Executor::recordUploads) recordCopies);
  void prepareInputs(const Route &from);
  void submitSteps(Run &run, Recordings &recordings, Batch &batch);

  TimestampFormat getTimestampFormat() const { return context.getAdapter().getSetup().timestamps; }

  const schema::PlanT &plan;
  const schema::EntryT &entry;
  bool isStatic;
  Context &context;
  const LoadedPlan::Shared &shared;
  const State &state;
  const Arena &arena;
  PortStaging staging;
  Sizes sizes;
  Flags flags;
  LoopBuffers loopBuffers;
  std::vector<Range> segments;
  /// The specializations whose runs are long.
  std::set<const schema::SpecializationT *> longOnes;
  /// The types of the last run's outputs.
  Model::Types outputTypes;

  std::unique_ptr<Recordings> ordinary;
  /// The most recently used comes first.
  std::list<std::unique_ptr<Recordings>> bound;
  std::optional<SectionTimer> staticTimer;
  /// Copies the next values over the states of fixed size, once a run has passed its checks. An
  /// entry point without checks does that along with its read-backs instead.
  Commands carry = nullptr;
};

/// For each input, the bytes of its elements.
PortBytes countBytes(Model::Inputs inputs);

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_EXECUTOR_H
