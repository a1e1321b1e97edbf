#include "vulkan/device/Job.h"

#include "core/Process.h"

namespace pumice::vulkan {

bool Job::hasEndedWithin(Duration time) const {
  std::unique_lock lock(mutex);
  if (time > Duration())
    ending.wait_for(lock, std::chrono::ceil<std::chrono::nanoseconds>(time),
                    [&] { return hasEnded; });
  return hasEnded;
}

bool Job::waitFor(Duration time) {
  return adapter.guard([&] {
    Stopwatch waiting;
    if (!hasEndedWithin(time))
      return false;
    std::shared_ptr<const Fence> last = fence.lock();
    return !last || last->waitFor(time - waiting.getElapsed());
  });
}

void Job::join() {
  if (!isPaced)
    return;
  // A forked child lacks the job's thread.
  DriverCall call;
  call.check();
  while (!hasEndedWithin(std::chrono::milliseconds(50)))
    checkInterrupt();
}

void Job::check() const {
  checkExit();
  if (isCancelled)
    fail(Error::Kind::Cancelled, "the run was cancelled");
}

void Job::follow(Job &earlier) const {
  do {
    check();
    if (isHurried)
      earlier.hurry();
  } while (!earlier.hasEndedWithin(kPeriod));
}

void Job::end(const std::shared_ptr<const Fence> &last, std::exception_ptr error) {
  std::scoped_lock lock(mutex);
  fence = last;
  failure = std::move(error);
  hasEnded = true;
  ending.notify_all();
}

void Job::rethrow() const {
  if (failure)
    std::rethrow_exception(failure);
}

void JobList::add(const std::shared_ptr<Job> &job) {
  std::scoped_lock lock(mutex);
  std::erase_if(jobs, [](const auto &each) { return each.expired(); });
  jobs.push_back(job);
}

Jobs JobList::get() {
  std::scoped_lock lock(mutex);
  Jobs unfinished;
  for (const auto &each : jobs)
    if (std::shared_ptr<Job> job = each.lock(); job && !job->hasEndedWithin({}))
      unfinished.push_back(std::move(job));
  return unfinished;
}

void JobList::join() {
  for (const auto &job : get())
    job->join();
}

void JobList::hurryAndJoin() {
  for (const auto &job : get())
    job->hurry();
  join();
}

} // namespace pumice::vulkan
