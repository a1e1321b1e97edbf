#include "PackedWeights.h"

#include "pumice/Graph/Constants/Constants.h"
#include "schema/Container.h"

namespace pumice {
namespace {

/// Large weights are cut into pieces of this many texels, so that threads share them evenly.
constexpr int64_t kPieceTexels = 1 << 16;

} // namespace

uint64_t PackedWeights::place(graph::WeightOp weight) {
  Layout layout = Layout::of(weight);
  EqualWeights::Match match = classes.find(weight);
  Attribute stored = match.convert(layout.toAttr());
  if (!stored)
    stored = TypeAttr::get(weight.getType());
  auto [entry, isNew] = offsets.try_emplace({match.number, stored}, bytes);
  if (isNew) {
    weights.emplace_back(weight.clone(), bytes);
    bytes += llvm::alignTo(layout.getByteSize(), schema::kWeightAlignment);
  }
  return entry->second;
}

void PackedWeights::pack(std::span<std::byte> out) const {
  struct Piece {
    graph::WeightOp weight;
    int64_t firstTexel;
    std::span<std::byte> bytes;
  };
  std::vector<Piece> pieces;
  for (const auto &[weight, offset] : weights) {
    Layout layout = Layout::of(*weight);
    int64_t texels = layout.getTexelCount(), texelBytes = kComponents * layout.getElementBytes();
    for (int64_t first = 0; first < texels; first += kPieceTexels) {
      // The last piece takes the padding with it.
      uint64_t size = llvm::alignTo(std::min(kPieceTexels, texels - first) * texelBytes,
                                    schema::kWeightAlignment);
      pieces.push_back({*weight, first, out.subspan(offset + first * texelBytes, size)});
    }
  }
  if (!pieces.empty())
    parallelForEach(pieces[0].weight.getContext(), pieces, [](const Piece &piece) {
      graph::packWeight(piece.weight, piece.firstTexel, piece.bytes);
    });
}

} // namespace pumice
