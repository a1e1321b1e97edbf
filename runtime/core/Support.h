// Small helpers that the standard library lacks.

#ifndef PUMICE_CORE_SUPPORT_H
#define PUMICE_CORE_SUPPORT_H

#include "core/Error.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <sstream>
#include <string>
#include <string_view>

namespace pumice {

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <typename Range, typename Projection = std::identity>
std::string join(const Range &range, std::string_view separator, Projection project = {}) {
  std::ostringstream text;
  std::string_view before;
  for (const auto &element : range) {
    text << before << std::invoke(project, element);
    before = separator;
  }
  return text.str();
}

/// Throws an Error whose message is the concatenation of the parts.
template <typename... Parts>
[[noreturn]] void fail(Error::Kind kind, const Parts &...parts) {
  throw Error(kind, concat(parts...));
}

template <typename Range, typename Value>
bool contains(const Range &range, const Value &value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

constexpr uint64_t alignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

} // namespace pumice

#endif // PUMICE_CORE_SUPPORT_H
