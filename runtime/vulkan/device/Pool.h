#ifndef PUMICE_VULKAN_DEVICE_POOL_H
#define PUMICE_VULKAN_DEVICE_POOL_H

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace pumice::vulkan {

/// A thread-safe pool of objects that are costly to create. A borrowed object may outlive the pool.
template <typename T>
class Pool {
public:
  explicit Pool(size_t capacity = SIZE_MAX) : capacity(capacity) {}

  /// Returns an idle object, or constructs one from `arguments`. If `capacity` objects are in use,
  /// it blocks until one comes back. An object comes back when its last shared_ptr is destroyed.
  template <typename... Arguments>
  std::shared_ptr<T> borrow(const Arguments &...arguments) {
    std::unique_lock lock(store->mutex);
    store->returned.wait(lock,
                         [&] { return !store->idle.empty() || store->all.size() < capacity; });
    if (store->idle.empty()) {
      store->idle.reserve(store->all.size() + 1);
      store->idle.push_back(store->all.emplace_back(std::make_unique<T>(arguments...)).get());
    }
    T *object = store->idle.back();
    store->idle.pop_back();
    lock.unlock();
    return {object, ReturnToPool{store}};
  }

private:
  /// Owns the objects. The pool and every borrowed pointer share it.
  struct Store {
    std::mutex mutex;
    std::condition_variable returned;
    std::vector<std::unique_ptr<T>> all;
    std::vector<T *> idle;
  };

  struct ReturnToPool {
    std::shared_ptr<Store> store;

    void operator()(T *object) {
      // A weak_ptr keeps this deleter alive, so release the store now, or it would keep all
      // objects.
      std::shared_ptr<Store> owner = std::move(store);
      std::scoped_lock lock(owner->mutex);
      owner->idle.push_back(object);
      owner->returned.notify_one();
    }
  };

  size_t capacity;
  std::shared_ptr<Store> store = std::make_shared<Store>();
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_POOL_H
