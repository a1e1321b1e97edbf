// What the fuzzers do with their bytes. Each returns whether they were accepted, and lets no error
// out but Pumice's own faults.

#ifndef PUMICE_TEST_FUZZ_READERS_H
#define PUMICE_TEST_FUZZ_READERS_H

#include <span>

namespace pumice::fuzz {

/// As a whole file, and as the header of a file whose preamble is right. A header that is accepted
/// is then asked what a device asks of it.
bool readModule(std::span<const std::byte> bytes);

/// As a request and as a reply, with the conversions that each side applies.
bool readMessage(std::span<const std::byte> bytes);

} // namespace pumice::fuzz

#endif // PUMICE_TEST_FUZZ_READERS_H
