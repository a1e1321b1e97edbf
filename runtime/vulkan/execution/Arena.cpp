#include "vulkan/execution/Arena.h"

#include "core/plan/Plan.h"
#include "vulkan/planning/Hazards.h"
#include "vulkan/planning/Lifetimes.h"

#include <set>

namespace pumice::vulkan {
namespace {

/// States lie outside the arena. To find their hazards, each gets a made-up address from here on.
constexpr uint64_t kBeyondArena = uint64_t{1} << 63;

/// Says for each tensor that other models must not overwrite which memory it needs. Those are the
/// ports, and the next values of states if they are carried only after a run's checks.
std::map<uint32_t, Memory::Use> findOwnTensors(const schema::PlanT &plan, bool isUnified) {
  std::map<uint32_t, Memory::Use> uses;
  bool carriesLate = hasChecks(plan);
  for (const auto &entry : plan.entries) {
    for (const auto &port : entry->inputs)
      uses[port->tensor] = isUnified ? Memory::Use::Upload : Memory::Use::Device;
    for (const auto &port : entry->outputs)
      uses[port->tensor] = isUnified ? Memory::Use::ReadBack : Memory::Use::Device;
    for (const auto &carry : entry->carries)
      if (carriesLate)
        uses.try_emplace(carry->next, Memory::Use::Device);
  }
  return uses;
}

} // namespace

Arena::Arena(const Adapter &adapter, const schema::PlanT &plan, SharedArena *shared)
    : plan(plan), lifetimes(findLifetimes(plan)) {
  // First pretend that no tensors share memory, so that the barrier intervals show only the true
  // dependencies. The placement tries to keep those intervals, and they are then found again for
  // the real addresses.
  for (const auto &[tensor, lifetime] : lifetimes)
    places[tensor] = {tensor, tensor + 1};
  for (const auto &state : plan.states)
    places[state->tensor] = {kBeyondArena + state->tensor, kBeyondArena + state->tensor + 1};
  intervals = findIntervalsFromPlaces();

  for (Pool &pool : createResources(adapter))
    while (!pool.tensors.empty())
      pool = allocate(adapter, pool, shared);
  intervals = findIntervalsFromPlaces();
}

std::vector<Arena::Pool> Arena::createResources(const Adapter &adapter) {
  uint32_t localTypes = adapter.getAllocator().getDeviceLocalTypes();
  std::map<uint32_t, Memory::Use> own = findOwnTensors(plan, adapter.getSetup().hasUnifiedMemory);
  std::vector<Pool> pools;
  for (const auto &[index, lifetime] : lifetimes) {
    const schema::TensorT &tensor = *plan.tensors[index];
    vk::MemoryRequirements needs =
        isImage(tensor)
            ? images.emplace(index, Image(adapter, Image::Shape::of(tensor)))
                  .first->second.getRequirements()
            : buffers.emplace(index, Buffer(adapter, tensor.bytes)).first->second.getRequirements();

    Memory::Use use = own.contains(index) ? own.at(index) : Memory::Use::Dedicated;
    bool isMapped = use == Memory::Use::Upload || use == Memory::Use::ReadBack;
    auto pool = std::ranges::find_if(pools, [&](const Pool &other) {
      return other.use == use && (other.memoryTypes & needs.memoryTypeBits) != 0;
    });
    if (pool == pools.end())
      pool = pools.insert(pool, {.use = use, .memoryTypes = isMapped ? UINT32_MAX : localTypes});
    pool->memoryTypes &= needs.memoryTypeBits;
    pool->tensors.push_back(index);
    pool->requests.push_back(
        {needs.size, std::max(needs.alignment, kMinAlignment), isImage(tensor), lifetime});
  }
  return pools;
}

Arena::Pool Arena::allocate(const Adapter &adapter, const Pool &pool, SharedArena *shared) {
  ArenaPlan layout =
      planArenaForOverlap(pool.requests, adapter.getSetup().bufferImageGranularity, intervals);
  // A driver need not refuse an allocation beyond its limit. NVIDIA's grants one, and models whose
  // tensors lie past 4 GiB in it then give wrong results.
  auto fits = [&](Range place) {
    return place.begin == 0 ||
           alignUp(place.end, layout.alignment) <= adapter.getSetup().maxAllocationBytes;
  };
  vk::MemoryRequirements needs{0, layout.alignment, pool.memoryTypes};
  for (Range place : layout.places)
    if (fits(place))
      needs.size = std::max(needs.size, alignUp(place.end, layout.alignment));
  bool hasBuffers = !std::ranges::all_of(pool.requests, &AllocationRequest::isImage);
  bool isCovered = adapter.isValidating() && hasBuffers && pool.use != Memory::Use::Upload;
  if (isCovered)
    needs.size = covers.emplace_back(adapter, needs.size).getRequirements().size;

  auto memory = shared && pool.use == Memory::Use::Dedicated
                    ? shared->acquire(adapter.getAllocator(), needs, pool.part)
                    : std::make_shared<Memory>(adapter.getAllocator(), needs, pool.use);
  if (isCovered)
    covers.back().bind(memory, 0);
  Pool rest{.use = pool.use, .memoryTypes = pool.memoryTypes, .part = pool.part + 1};
  for (size_t request = 0; request < pool.requests.size(); ++request) {
    uint32_t tensor = pool.tensors[request];
    Range place = layout.places[request];
    if (!fits(place)) {
      rest.tensors.push_back(tensor);
      rest.requests.push_back(pool.requests[request]);
      continue;
    }
    if (pool.requests[request].isImage)
      images.at(tensor).bind(memory, place.begin);
    else
      buffers.at(tensor).bind(memory, place.begin);
    places[tensor] = {bytes + place.begin, bytes + place.end};
  }
  bytes += needs.size;
  return rest;
}

std::vector<Range> Arena::findIntervalsFromPlaces() const {
  std::vector<std::vector<Access>> accesses(plan.steps.size());
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    for (auto [tensor, isWrite] : getOperands(plan, step)) {
      if (!places.contains(tensor))
        continue;
      bool isTransition = isImage(*plan.tensors[tensor]) && lifetimes.contains(tensor) &&
                          lifetimes.at(tensor).begin == step;
      accesses[step].push_back({places.at(tensor), isWrite || isTransition});
    }
  }
  return findBarrierIntervals(accesses);
}

uint64_t Arena::countLiveBytes() const {
  // For each step, the bytes that become live minus those that have died.
  std::map<uint64_t, int64_t> growth;
  for (const auto &[tensor, lifetime] : lifetimes) {
    auto size = static_cast<int64_t>(plan.tensors[tensor]->bytes);
    growth[lifetime.begin] += size;
    growth[lifetime.end] -= size;
  }
  int64_t live = 0, peak = 0;
  for (auto [step, change] : growth) {
    live += change;
    peak = std::max(peak, live);
  }
  return peak;
}

vk::DescriptorBufferInfo Arena::getBuffer(uint32_t tensor) const {
  return {buffers.at(tensor).getHandle(), 0, plan.tensors[tensor]->bytes};
}

std::vector<vk::Image> Arena::getFreshImages(Range steps) const {
  std::set<uint32_t> seen;
  std::vector<vk::Image> fresh;
  for (size_t step = steps.begin; step < steps.end; ++step)
    for (auto [tensor, isWrite] : getOperands(plan, step))
      if (images.contains(tensor) && lifetimes.at(tensor).begin == step &&
          seen.insert(tensor).second)
        fresh.push_back(getImage(tensor).getHandle());
  return fresh;
}

void Arena::recordPoison(const Commands &commands) const {
  for (const Buffer &cover : covers)
    commands.fillBuffer(cover.getHandle(), 0, vk::WholeSize, 0xffffffff);
}

} // namespace pumice::vulkan
