#include "vulkan/execution/PlanRunner.h"

namespace pumice::vulkan {
namespace {

Jobs findEarlierJobs(const Run &run) {
  Jobs jobs;
  for (const SharedStorage &tensor : run.tensors)
    std::ranges::move(tensor->getJobs().get(), std::back_inserter(jobs));
  return jobs;
}

} // namespace

PlanRunner::PlanRunner(const Context &stream, const schema::PlanT &plan, LoadedPlan::Shared shared,
                       std::shared_ptr<SharedArena> sharedArena)
    : sharedArena(std::move(sharedArena)), loaded(stream, plan, std::move(shared)) {
  auto turn = takeTurn();
  build();
  footprint = {loaded.arena->getBytes(), loaded.arena->countLiveBytes(), loaded.state.getBytes(),
               loaded.shared.weights->countBytes()};
  this->sharedArena->add(*this);
}

PlanRunner::~PlanRunner() {
  if (thread.joinable()) {
    if (!writesTensors)
      job->cancel();
    thread.join();
  }
  sharedArena->remove(*this);
  loaded.context.drain();
}

std::unique_lock<InterruptibleMutex> PlanRunner::takeTurn() {
  std::unique_lock turn(sharedArena->turn);
  sharedArena->jobs.join();
  return turn;
}

void PlanRunner::build() try {
  // While the arena is being built, `loaded` has none that an eviction could take.
  Arena arena(loaded.context.getAdapter(), loaded.plan, sharedArena.get());
  loaded.arena.emplace(std::move(arena));
  for (const auto &entry : loaded.plan.entries)
    executors.push_back(std::make_unique<Executor>(loaded, *entry));
} catch (...) {
  tearDown();
  throw;
}

void PlanRunner::tearDown() {
  current = nullptr;
  executors.clear();
  loaded.arena.reset();
  isEvicted = false;
}

void PlanRunner::evict() {
  isEvicted = true;
  if (!current)
    tearDown();
}

void PlanRunner::releaseArena() {
  auto turn = takeTurn();
  tearDown();
}

void PlanRunner::stage(const Run &run, Model::Inputs inputs) {
  if (thread.joinable())
    thread.join();
  job = nullptr;
  if (isEvicted)
    tearDown();
  if (!loaded.arena)
    build();
  current = executors[run.values.getEntryNumber()].get();
  current->stage(inputs);
}

void PlanRunner::start(Run run, Model::Inputs inputs) {
  auto turn = takeTurn();
  stage(run, inputs);
  for (const auto &earlier : findEarlierJobs(run))
    earlier->join();
  current->submit(run);
}

void PlanRunner::upload(const Run &run, Model::Inputs inputs) {
  auto turn = takeTurn();
  stage(run, inputs);
  for (const auto &earlier : findEarlierJobs(run))
    earlier->join();
  current->upload(run);
}

std::shared_ptr<Job> PlanRunner::launch(Run run, Model::Inputs inputs) {
  auto turn = takeTurn();
  stage(run, inputs);
  Jobs earlier = findEarlierJobs(run);
  bool isPaced = !earlier.empty() || current->isLong(run.values);
  auto launched = std::make_shared<Job>(loaded.context.getAdapter(), isPaced);
  if (!isPaced) {
    current->submit(run);
    launched->end(loaded.context.getLastFence());
    return launched;
  }

  std::vector<SharedStorage> tensors = run.tensors;
  writesTensors = std::ranges::any_of(run.to, [](const auto &tensor) { return tensor != nullptr; });
  thread = std::thread([this, run = std::move(run), earlier = std::move(earlier),
                        launched]() mutable { submitPaced(run, earlier, *launched); });
  job = launched;
  sharedArena->jobs.add(job);
  for (const SharedStorage &tensor : tensors)
    tensor->getJobs().add(job);
  return job;
}

void PlanRunner::submitPaced(Run &run, const Jobs &earlier, Job &paced) noexcept {
  std::exception_ptr failure;
  try {
    loaded.context.getAdapter().guard([&] {
      for (const auto &other : earlier)
        paced.follow(*other);
      current->submit(run, &paced);
    });
  } catch (...) {
    failure = std::current_exception();
  }
  paced.end(loaded.context.getLastFence(), std::move(failure));
}

Model::Types PlanRunner::finish(Model::Outputs outputs) {
  if (thread.joinable())
    thread.join();
  // Another member's run does not touch the ports, so there is no need to wait for it.
  auto turn = sharedArena->turn.lockQuietly();
  Executor &executor = *std::exchange(current, nullptr);
  if (std::shared_ptr<Job> ended = std::exchange(job, nullptr)) {
    loaded.context.finish();
    ended->rethrow();
  }
  Model::Types types = executor.finish(outputs);
  if (isEvicted)
    tearDown();
  return types;
}

} // namespace pumice::vulkan
