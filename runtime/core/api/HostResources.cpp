// The tensors and timers that a Device has by default, for the host's own processor.

#include "core/api/Device.h"

#include <cstring>

namespace pumice {
namespace {

/// It keeps its elements in row-major order in every scope.
class TensorOnHost final : public Tensor {
public:
  using Bytes = std::vector<std::byte>;

  TensorOnHost(Description description, std::shared_ptr<Bytes> memory)
      : Tensor(std::move(description)), memory(std::move(memory)) {}

private:
  void writeBytes(std::span<const std::byte> source) override {
    std::memmove(memory->data(), source.data(), source.size());
  }

  void readBytes(std::span<std::byte> destination) const override {
    std::memmove(destination.data(), memory->data(), destination.size());
  }

  void copyBytes(const Tensor &source) override {
    source.read({memory->data(), getType().getBytes()});
  }

  std::shared_ptr<Tensor> createAlias(Description description) const override {
    checkAliasFits(description.type.getBytes(), memory->size());
    return std::make_shared<TensorOnHost>(std::move(description), memory);
  }

  std::shared_ptr<Bytes> memory;
};

class TimerOnHost final : public Timer {
  Clock getClock() const override { return Clock::Host; }
  void markEnd() override { elapsed = stopwatch.getElapsed(); }
  Duration measure() const override { return elapsed; }

  Stopwatch stopwatch;
  Duration elapsed{};
};

} // namespace

std::shared_ptr<Tensor> Device::allocate(Tensor::Description description) {
  auto memory = std::make_shared<TensorOnHost::Bytes>(description.type.getBytes());
  return std::make_shared<TensorOnHost>(std::move(description), std::move(memory));
}

std::unique_ptr<Timer> Device::startTimer() { return std::make_unique<TimerOnHost>(); }

} // namespace pumice
