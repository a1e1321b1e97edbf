#ifndef PUMICE_VULKAN_DEVICE_LOAN_H
#define PUMICE_VULKAN_DEVICE_LOAN_H

namespace pumice::vulkan {

/// Keeps a Vulkan-Hpp wrapper from destroying a handle that belongs to the application. Declare it
/// right after that wrapper, so that it also works if the rest of a constructor throws.
template <typename Wrapper>
class Loan {
public:
  /// With null, it does nothing.
  explicit Loan(Wrapper *wrapper = nullptr) : wrapper(wrapper) {}
  Loan(const Loan &) = delete;
  Loan &operator=(const Loan &) = delete;
  ~Loan() {
    if (wrapper)
      wrapper->release();
  }

  explicit operator bool() const { return wrapper != nullptr; }

private:
  Wrapper *wrapper;
};

} // namespace pumice::vulkan

#endif // PUMICE_VULKAN_DEVICE_LOAN_H
