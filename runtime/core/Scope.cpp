#include "core/Scope.h"

#include "core/Support.h"

#include <array>

namespace pumice {
namespace {

using enum Error::Kind;

/// In the order of schema::Scope.
constexpr std::string_view kNames[] = {"global", "global.texture", "global.texture-nhwc",
                                       "global.texture-weight"};
static_assert(std::size(kNames) == static_cast<size_t>(schema::Scope::MAX) + 1);

} // namespace

std::string_view getScopeName(schema::Scope scope) { return kNames[static_cast<size_t>(scope)]; }

schema::Scope parseScope(std::string_view name) {
  if (!contains(kNames, name))
    fail(BadInput, "unknown scope '", name, "'\n  choose from: ", join(kNames, ", "));
  return static_cast<schema::Scope>(std::ranges::find(kNames, name) - kNames);
}

TextureExtent getTextureExtent(const HostType &type, schema::Scope scope) {
  auto refuse = [&](std::string_view rule) {
    fail(BadInput, "the scope '", getScopeName(scope), "' cannot hold ", type.str(), ": ", rule,
         "\n  use the scope 'global'");
  };
  std::array<uint64_t, 5> axes = {1, 1, 1, 1, 1};
  if (type.shape.empty() || type.shape.size() > axes.size() || type.shape.back() != 4)
    refuse("a texture has at most five axes, of which the last is 4");
  if (type.getBytes() == 0)
    refuse("a texture is never empty");
  if (getElementBytes(type.element) > 4 || type.element == schema::DataType::Bool ||
      type.element == schema::DataType::BF16)
    refuse("a texture holds float32, float16, or integers of at most 32 bits");

  std::ranges::copy_backward(type.shape, axes.end());
  auto [a, b, c, d, channels] = axes;
  if (scope == schema::Scope::TextureNhwc)
    return {c * d, b, a};
  if (scope == schema::Scope::TextureWeight)
    return {b * c * d, a, 1};
  return {d, c, a * b};
}

} // namespace pumice
