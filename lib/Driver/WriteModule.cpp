#include "WriteModule.h"

#include "core/Support.h"
#include "core/module/Module.h"
#include "pumice/Compiler.h"
#include "pumice/Graph/Constants/Constants.h"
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
    int64_t texels = layout.getTexelCount(), texelBytes = kComponents * layout.getElementBytes();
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

/// `fill` writes all the weights, and the padding after each.
FileBytes assemble(const schema::ModuleT &module, uint64_t weightBytes,
                   function_ref<void(std::span<std::byte>)> fill) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::Module::Pack(builder, &module));
  auto header = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));

  schema::Preamble preamble{.headerBytes = builder.GetSize(),
                            .weightBytes = weightBytes,
                            .headerChecksum = schema::checksum(header)};
  size_t size = preamble.weightsOffset() + weightBytes;
  constexpr std::align_val_t kAlignment{schema::kWeightAlignment};
  std::shared_ptr<std::byte[]> bytes(new (kAlignment) std::byte[size], [](std::byte *block) {
    operator delete[](block, kAlignment);
  });

  std::span<std::byte> weights(&bytes[0] + preamble.weightsOffset(), weightBytes);
  fill(weights);
  preamble.weightChecksum = schema::checksum(weights);
  std::memcpy(bytes.get(), &preamble, sizeof(preamble));
  std::fill(std::ranges::copy(header, bytes.get() + sizeof(preamble)).out, weights.data(),
            std::byte());
  return {bytes, size};
}

} // namespace

FileBytes writeModule(Plan plan, MLIRContext *context) {
  schema::ModuleT module;
  append(module.plans, std::move(plan.header));
  if (plan.alternative)
    append(module.plans, std::move(*plan.alternative));
  return assemble(module, plan.weightBytes, [&](std::span<std::byte> weights) {
    packWeights(plan.weights, weights, context);
  });
}

std::shared_ptr<Module> mergeModules(const std::vector<std::shared_ptr<const Module>> &modules) {
  schema::ModuleT merged;
  DenseMap<StringRef, uint64_t> offsets;
  uint64_t weightBytes = 0;
  auto place = [&](std::span<const std::byte> weight) {
    StringRef contents(reinterpret_cast<const char *>(weight.data()), weight.size());
    auto [entry, isNew] = offsets.try_emplace(contents, weightBytes);
    if (isNew)
      weightBytes += llvm::alignTo(weight.size(), schema::kWeightAlignment);
    return entry->second;
  };

  for (const auto &module : modules) {
    for (const auto &plan : module->getPlans()) {
      if (plan->needs->backend != schema::Backend::Vulkan)
        fail(Error::Kind::BadInput, "'", plan->needs->name,
             "' cannot be one of several targets\n  compile for it alone");
      for (const auto &tensor : append(merged.plans, *plan).tensors)
        if (tensor->weightOffset)
          tensor->weightOffset = place(module->getWeight(*tensor).getMemory());
    }
  }
  auto [bytes, size] = assemble(merged, weightBytes, [&](std::span<std::byte> weights) {
    std::ranges::fill(weights, std::byte());
    for (auto [contents, offset] : offsets)
      std::ranges::copy(std::as_bytes(std::span(contents)), weights.subspan(offset).begin());
  });
  return std::make_shared<Module>(bytes, size);
}

} // namespace pumice
