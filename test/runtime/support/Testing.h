// GoogleTest, and the helpers that most tests use.

#ifndef PUMICE_TEST_SUPPORT_TESTING_H
#define PUMICE_TEST_SUPPORT_TESTING_H

#include "core/Support.h"
#include "core/api/Model.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>
#include <numeric>
#include <random>

namespace pumice {

using enum Error::Kind;
using schema::BindingKind;
using schema::DataType;
using schema::Scope;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

using Floats = std::vector<float>;

/// Matches a function that throws an Error of this kind, with every fragment in its message.
template <typename... Fragments>
auto fails(Error::Kind kind, const Fragments &...fragments) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property("kind", &Error::getKind, kind),
                     testing::Property("message", &Error::what, HasSubstr(fragments))...));
}

/// first, first + 1, and so on.
inline Floats countFrom(float first, size_t count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline HostView viewOf(const Floats &values) {
  return {{DataType::F32, {static_cast<int64_t>(values.size())}}, values.data()};
}

template <typename T = float>
std::vector<T> valuesOf(const HostTensor &tensor) {
  HostView view = tensor.getView();
  std::span values(static_cast<const T *>(view.data), view.type.getBytes() / sizeof(T));
  return {values.begin(), values.end()};
}

template <typename T = float>
std::vector<T> valuesOf(const Tensor &tensor) {
  HostTensor copy(tensor.getType());
  tensor.read(copy.getBytes());
  return valuesOf<T>(copy);
}

/// Runs a model from x to its first output.
inline Floats runOn(Model &model, const Floats &x) {
  return valuesOf(model.run({{"x", viewOf(x)}})[0]);
}

constexpr Sampling kThreeSamples{.warmUp = {}, .duration = {}, .minSamples = 3};

inline std::span<const std::byte> bytesOf(std::string_view text) {
  return std::as_bytes(std::span(text));
}

/// A fresh folder, removed with all that is in it.
class TemporaryFolder {
public:
  TemporaryFolder() { std::filesystem::create_directory(path); }
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path operator/(std::string_view name) const { return path / name; }
  size_t countEntries() const {
    return std::ranges::distance(std::filesystem::directory_iterator(path));
  }

private:
  std::filesystem::path path = concat(testing::TempDir(), "pumice-", std::random_device()());
};

} // namespace pumice

#endif // PUMICE_TEST_SUPPORT_TESTING_H
