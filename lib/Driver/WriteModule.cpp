#include "Plan.h"
#include "pumice/Graph/Constants.h"
#include "schema/Container.h"

namespace pumice {
namespace {

/// Large weights are cut into pieces of this many texels, so that threads share them evenly.
constexpr int64_t kPieceTexels = 1 << 16;

void packWeights(ArrayRef<Plan::Weight> weights, std::span<std::byte> out, MLIRContext *context) {
  struct Piece {
    graph::WeightOp weight;
    int64_t firstTexel;
    std::span<std::byte> bytes;
  };
  std::vector<Piece> pieces;
  for (auto [weight, offset] : weights) {
    Layout layout = Layout::of(weight);
    int64_t texels = layout.getTexelCount(), texelBytes = kLanes * layout.getElementBytes();
    for (int64_t first = 0; first < texels; first += kPieceTexels) {
      // The last piece takes the padding with it.
      uint64_t bytes = llvm::alignTo(std::min(kPieceTexels, texels - first) * texelBytes,
                                     schema::kWeightAlignment);
      pieces.push_back({weight, first, out.subspan(offset + first * texelBytes, bytes)});
    }
  }
  parallelForEach(context, pieces, [](const Piece &piece) {
    graph::packWeight(piece.weight, piece.firstTexel, piece.bytes);
  });
}

} // namespace

FileBytes writeModule(Plan plan, MLIRContext *context) {
  schema::ModuleT module;
  module.plans.push_back(std::make_unique<schema::PlanT>(std::move(plan.header)));
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::Module::Pack(builder, &module));
  auto header = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));

  schema::Preamble preamble{.headerBytes = builder.GetSize(),
                            .weightBytes = plan.weightBytes,
                            .headerChecksum = schema::checksum(header)};
  size_t size = preamble.weightsOffset() + plan.weightBytes;
  constexpr std::align_val_t kAlignment{schema::kWeightAlignment};
  std::shared_ptr<std::byte[]> bytes(new (kAlignment) std::byte[size], [](std::byte *block) {
    operator delete[](block, kAlignment);
  });

  std::span<std::byte> weights(&bytes[0] + preamble.weightsOffset(), plan.weightBytes);
  packWeights(plan.weights, weights, context);
  preamble.weightChecksum = schema::checksum(weights);
  std::memcpy(bytes.get(), &preamble, sizeof(preamble));
  std::fill(std::ranges::copy(header, bytes.get() + sizeof(preamble)).out, weights.data(),
            std::byte());
  return {bytes, size};
}

} // namespace pumice
