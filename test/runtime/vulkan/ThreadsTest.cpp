// These also run under ThreadSanitizer.

#include "support/Driver.h"
#include "vulkan/device/Context.h"
#include "vulkan/memory/Buffer.h"

#include <set>
#include <thread>

namespace pumice::vulkan {
namespace {

void onEightThreads(const std::function<void(int thread)> &body) {
  std::array<std::jthread, 8> threads;
  for (int thread = 0; thread < 8; ++thread)
    threads[thread] = std::jthread(body, thread);
}

TEST(Threads, EightRunAThousandInferencesEach) {
  auto module = makeChain(2).build();
  auto shared = openDevice("vulkan")->load(module);
  onEightThreads([&](int thread) {
    auto own = thread % 2 ? openDevice("vulkan")->load(module) : shared->clone();
    for (int run = 0; run < 1000; ++run) {
      int first = 1000 * thread + run;
      ASSERT_EQ(runOn(run % 4 ? *own : *shared, countFrom(first, 4)), countFrom(first + 2, 4));
    }
  });
}

TEST(Threads, ShareADevicesTensorsTimersAndSubmissions) {
  auto device = openDevice("vulkan");
  auto model = device->load(makeChain(2).build());
  onEightThreads([&](int thread) {
    for (int first = 100 * thread; first < 100 * thread + 20; ++first) {
      auto timer = device->startTimer();
      Floats x = countFrom(first, 4);
      auto tensor = device->createTensor(viewOf(x).type, Scope::Texture);
      tensor->write(viewOf(x));
      model->submit({{"x", tensor->to(Scope::Buffer)}}, std::vector<Output>{tensor})->wait();
      timer->stop();
      ASSERT_EQ(valuesOf(*tensor), countFrom(first + 2, 4));
      ASSERT_GT(timer->getElapsed().count(), 0);
    }
  });
}

TEST(Threads, ReadOneTensorTogether) {
  Floats values = countFrom(0, 4);
  auto tensor = openDevice("vulkan")->createTensor(viewOf(values).type);
  tensor->write(viewOf(values));
  onEightThreads([&](int) {
    EXPECT_EQ(valuesOf(*tensor), values);
    EXPECT_EQ(valuesOf(*tensor->to(Scope::Texture)), values);
  });
}

TEST(Threads, EnterTheDriverOneAtATimeForEachFence) {
  Driver driver;
  std::atomic<int> inside = 0, overlaps = 0;
  auto watch = [&](auto real, auto... arguments) {
    overlaps += ++inside > 1;
    // This gives the other threads time to arrive.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    VkResult result = real(arguments...);
    --inside;
    return result;
  };
  driver.wrap<PFN_vkGetFenceStatus>("vkGetFenceStatus", watch);
  driver.wrap<PFN_vkWaitForFences>("vkWaitForFences", watch);
  std::shared_ptr<Adapter> adapter = driver.shareAdapter();
  for (Duration pollingTime : {Duration(), Duration(1)}) {
    driver.getSetup().pollingTime = pollingTime;
    Context context(*adapter, adapter->acquireQueue());
    std::shared_ptr<const Fence> fence = context.submitOnce([](const Commands &) {});
    onEightThreads([&](int thread) {
      if (thread % 4 == 3)
        context.collect();
      thread % 2 ? context.finish() : fence->wait();
    });
    EXPECT_TRUE(fence->isDone());
  }
  EXPECT_EQ(overlaps, 0);
}

TEST(Threads, WaitForAPoolAtItsCapacity) {
  Pool<std::atomic<int>> pool(2);
  std::mutex mutex;
  std::set<void *> seen;
  onEightThreads([&](int) {
    for (int round = 0; round < 100; ++round) {
      auto holders = pool.borrow(0);
      EXPECT_EQ(++*holders, 1);
      std::this_thread::yield();
      --*holders;
      std::scoped_lock lock(mutex);
      seen.insert(holders.get());
    }
  });
  EXPECT_LE(seen.size(), 2U);
}

TEST(Threads, GetTheLeastUsedQueue) {
  // The software drivers have one queue, which stands in for all three.
  Driver driver;
  driver.getSetup().queueCount = 3;
  driver.wrap<PFN_vkCreateDevice>("vkCreateDevice", [](auto real, VkPhysicalDevice gpu,
                                                       const VkDeviceCreateInfo *info,
                                                       auto... rest) {
    EXPECT_EQ(std::exchange(const_cast<uint32_t &>(info->pQueueCreateInfos->queueCount), 1), 3U);
    return real(gpu, info, rest...);
  });
  driver.wrap<PFN_vkGetDeviceQueue>("vkGetDeviceQueue",
                                    [](auto real, VkDevice device, uint32_t family, uint32_t,
                                       VkQueue *queue) { real(device, family, 0, queue); });

  std::shared_ptr<Adapter> adapter = driver.shareAdapter();
  std::array queues = {adapter->acquireQueue(), adapter->acquireQueue(), adapter->acquireQueue()};
  EXPECT_EQ(std::set(queues.begin(), queues.end()).size(), 3U);
  const Queue *freed = std::exchange(queues[1], nullptr).get();
  EXPECT_EQ(adapter->acquireQueue().get(), freed);
}

} // namespace
} // namespace pumice::vulkan
