// Where a tensor lives: in a buffer, or in an image of one of three layouts.

#ifndef PUMICE_CORE_SCOPE_H
#define PUMICE_CORE_SCOPE_H

#include "core/HostTensor.h"

namespace pumice {

/// As in "global.texture-nhwc".
std::string_view getScopeName(schema::Scope scope);
schema::Scope parseScope(std::string_view name);

struct TextureExtent {
  uint64_t width;
  uint64_t height;
  uint64_t layers;
};

/// The texels of a tensor [a, b, c, d, 4], whose leading axes may be left out. In every texture
/// scope, layer by layer and row by row, they are in the tensor's row-major order.
///
/// Throws if the scope cannot hold such a tensor.
TextureExtent getTextureExtent(const HostType &type, schema::Scope scope);

} // namespace pumice

#endif // PUMICE_CORE_SCOPE_H
