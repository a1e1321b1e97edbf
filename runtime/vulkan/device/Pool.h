#ifndef PUMICE_VULKAN_DEVICE_POOL_H
#define PUMICE_VULKAN_DEVICE_POOL_H

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace pumice::vulkan {

/// Lends objects that are costly to make. Any thread may use it, and a loan may outlive it.
template <typename T>
class Pool {
public:
  explicit Pool(size_t capacity = SIZE_MAX) : capacity(capacity) {}

  /// An idle object, or else a new one from these arguments. At its capacity, the pool waits for a
  /// loan to end, which it does with the last copy of the pointer.
  template <typename... Arguments>
  std::shared_ptr<T> borrow(const Arguments &...arguments) {
    std::unique_lock lock(shelf->mutex);
    shelf->returned.wait(lock,
                         [&] { return !shelf->idle.empty() || shelf->all.size() < capacity; });
    if (shelf->idle.empty()) {
      shelf->idle.reserve(shelf->all.size() + 1);
      shelf->idle.push_back(shelf->all.emplace_back(std::make_unique<T>(arguments...)).get());
    }
    T *object = shelf->idle.back();
    shelf->idle.pop_back();
    lock.unlock();
    return {object, Return{shelf}};
  }

private:
  struct Shelf {
    std::mutex mutex;
    std::condition_variable returned;
    std::vector<std::unique_ptr<T>> all;
    std::vector<T *> idle;
  };

  struct Return {
    std::shared_ptr<Shelf> shelf;

    void operator()(T *object) {
      // A weak pointer keeps its deleter, which must not keep the objects.
      std::shared_ptr<Shelf> home = std::move(shelf);
      std::scoped_lock lock(home->mutex);
      home->idle.push_back(object);
      home->returned.notify_one();
    }
  };

  size_t capacity;
  std::shared_ptr<Shelf> shelf = std::make_shared<Shelf>();
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_POOL_H
