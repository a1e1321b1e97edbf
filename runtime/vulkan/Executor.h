#ifndef PUMICE_VULKAN_EXECUTOR_H
#define PUMICE_VULKAN_EXECUTOR_H

#include "vulkan/PortStaging.h"
#include "vulkan/Program.h"
#include "vulkan/Timer.h"

namespace pumice::vulkan {

/// All that a loaded plan holds on the device, and the recordings that run it.
class Executor {
public:
  Executor(std::shared_ptr<Adapter> adapter, const Module &module, const schema::PlanT &plan);

  /// One submission of commands that were recorded at load.
  void run(Model::Inputs inputs, Model::Outputs outputs);

  void upload(Model::Inputs inputs);
  /// These record on their first call.
  Timing timePlan();
  std::vector<Duration> timeSteps();

  Clock getClock() const { return getTimestampFormat().getClock(); }

private:
  void recordUploads(const Commands &commands) const;
  void recordRun(const Commands &commands) const;
  TimestampFormat getTimestampFormat() const { return adapter->getSetup().timestamps; }

  std::shared_ptr<Adapter> adapter;
  size_t stepCount;
  Context context;
  Weights weights;
  Arena arena;
  PortStaging staging;
  Program program;
  Commands runCommands;
  std::optional<Timer> planTimer;
  std::optional<Timer> stepTimer;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTOR_H
