// libFuzzer's entry point. The build names the reader.

#include "fuzz/Readers.h"

#include <cstdint>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  pumice::fuzz::PUMICE_READER(std::as_bytes(std::span(data, size)));
  return 0;
}
