#include "WriteModule.h"

#include "schema/Container.h"

namespace pumice {

FileBytes writeModule(const schema::ModuleT &module, const PackedWeights &weights) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::Module::Pack(builder, &module));
  auto header = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));

  schema::Preamble preamble{.headerBytes = builder.GetSize(),
                            .weightBytes = weights.getBytes(),
                            .headerChecksum = schema::checksum(header)};
  size_t size = preamble.weightsOffset() + preamble.weightBytes;
  constexpr std::align_val_t kAlignment{schema::kWeightAlignment};
  std::shared_ptr<std::byte[]> bytes(new (kAlignment) std::byte[size], [](std::byte *block) {
    operator delete[](block, kAlignment);
  });

  std::span<std::byte> packed(&bytes[0] + preamble.weightsOffset(), preamble.weightBytes);
  weights.pack(packed);
  preamble.weightChecksum = schema::checksum(packed);
  std::memcpy(bytes.get(), &preamble, sizeof(preamble));
  std::fill(std::ranges::copy(header, bytes.get() + sizeof(preamble)).out, packed.data(),
            std::byte());
  return {bytes, size};
}

} // namespace pumice
