// Rotary position embedding.

#include "../Formulas/Attention.h"
#include "../Formulas/Positions.h"
#include "../Formulas/Rotation.h"
#include "../Node.h"

namespace pumice::onnx {
namespace {

/// Returns the input, which is [batch, head, sequence, feature] or
/// [batch, sequence, head * feature].
Tensor inputOf(const Node &n) {
  if (n[0].rank() != 3 && n[0].rank() != 4)
    refuse("the input has the shape " + shown(n[0].extents()) + ", but needs 3 or 4 axes");
  return floats(n[0]);
}

Tensor rotate(const Node &n, int64_t heads, Tensor cosines, Tensor sines) {
  Tensor x = inputOf(n);
  int64_t width = x.rank() == 3 ? headSize(x.extent(2), heads) : fixed(x.extent(3), "a head size");
  int64_t rotated = n.integer("rotary_embedding_dim", 0);
  return Rotation{cosines, sines, width, rotated == 0 ? width : rotated, n.flag("interleaved")}(x);
}

Tensor lookUp(Tensor cache, Tensor positions) {
  return checkedTake(ranked(cache, 2, "a cache"), ranked(positions, 2, "position_ids"), 0);
}

Tensor rotaryEmbedding(const Node &n) {
  int64_t heads = n.integer("num_heads", 0);
  return n.hasInput(3) ? rotate(n, heads, lookUp(n[1], n[3]), lookUp(n[2], n[3]))
                       : rotate(n, heads, n[1], n[2]);
}

/// ONNX Runtime's variant may be given only the first position, and may omit the number of heads.
Tensor fusedRotaryEmbedding(const Node &n) {
  if (n.real("scale", 1) != 1)
    unsupported("with a 'scale'");
  if (n.flag("is_packed_batching"))
    unsupported("with 'is_packed_batching'");
  Extent length = inputOf(n).extent(-2);
  Tensor positions = n[1];
  if (positions.rank() < 2)
    positions = n.g.reshape(positions, {1, 1}) + n.g.iota(length, positions.element());
  int64_t heads = n.integer("num_heads", 0);
  if (heads == 0)
    heads = fixed(floorDiv(n[0].extent(-1), n.input(2, 2).extent(1) * 2), "a number of heads");
  return rotate(n, heads, lookUp(n[2], positions), lookUp(n[3], positions));
}

Rules rules() {
  return {
      {"RotaryEmbedding", rotaryEmbedding},
      {"com.microsoft.RotaryEmbedding", fusedRotaryEmbedding},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
