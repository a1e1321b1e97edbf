#ifndef PUMICE_CORE_API_LOCALMODEL_H
#define PUMICE_CORE_API_LOCALMODEL_H

#include "core/api/Model.h"
#include "core/plan/PlanWalk.h"

namespace pumice {

/// A model whose steps this process runs, and can therefore time one run after the other.
class LocalModel : public Model {
protected:
  using Model::Model;

private:
  Benchmark takeBenchmark(Inputs inputs, const Sampling &sampling, size_t entry) final;
  Profile takeProfile(Inputs inputs, const Sampling &sampling, size_t entry) final;

  void readState(size_t state, HostTensor &elements) final;
  void writeStates(std::span<const HostView> states) final;

  // A back end implements these.

  /// These two copy all the memory of a state's tensor, after earlier runs, and wait for that.
  virtual void readStateMemory(uint32_t tensor, std::span<std::byte> bytes) = 0;
  virtual void writeStateMemory(uint32_t tensor, std::span<const std::byte> bytes) = 0;
  /// Copies the inputs to the device, for the timed runs that follow.
  virtual void upload(const CheckedFeeds &feeds) = 0;
  /// Neither this nor the next carries any state over.
  virtual Timing timePlan(PlanWalk &walk) = 0;
  /// Runs the dispatches one after the other, and gives the total time of each step.
  virtual std::vector<Duration> timeSteps(PlanWalk &walk) = 0;
  virtual Clock getClock() const = 0;

  /// Uploads the inputs, or random ones if there are none.
  PlanValues prepare(Inputs inputs, size_t entry);
};

} // namespace pumice

#endif // PUMICE_CORE_API_LOCALMODEL_H
