#ifndef PUMICE_VULKAN_EXECUTION_LOADEDPLAN_H
#define PUMICE_VULKAN_EXECUTION_LOADEDPLAN_H

#include "vulkan/execution/Arena.h"
#include "vulkan/execution/State.h"
#include "vulkan/execution/Weights.h"
#include "vulkan/pipeline/PipelineCache.h"

namespace pumice::vulkan {

/// What the entry points of one model have in common on the device.
struct LoadedPlan {
  /// What a model also has in common with its clones.
  struct Shared {
    std::shared_ptr<const Weights> weights;
    Pipelines pipelines;
  };

  /// Works on the same queue as `stream`.
  LoadedPlan(const Context &stream, const schema::PlanT &plan, Shared shared)
      : plan(plan), context(stream.getAdapter(), stream.getQueue()), shared(std::move(shared)),
        state(context, plan) {}

  const schema::PlanT &plan;
  Context context;
  Shared shared;
  State state;
  /// Empty while it is given back.
  std::optional<Arena> arena;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_EXECUTION_LOADEDPLAN_H
