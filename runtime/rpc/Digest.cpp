#include "rpc/Digest.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace pumice::rpc {
namespace {

using State = std::array<uint64_t, 8>;
using Block = std::array<uint64_t, 16>;

constexpr State kInitialState = {0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b,
                                 0xa54ff53a5f1d36f1, 0x510e527fade682d1, 0x9b05688c2b3e6c1f,
                                 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};

/// The order in which each round takes a block's words.
constexpr uint8_t kOrders[10][16] = {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
                                     {14, 10, 4, 8, 9, 15, 13, 6, 1, 12, 0, 2, 11, 7, 5, 3},
                                     {11, 8, 12, 0, 5, 2, 15, 13, 10, 14, 3, 6, 7, 1, 9, 4},
                                     {7, 9, 3, 1, 13, 12, 11, 14, 2, 6, 5, 10, 4, 0, 15, 8},
                                     {9, 0, 5, 7, 2, 4, 10, 15, 14, 1, 11, 12, 6, 8, 3, 13},
                                     {2, 12, 6, 10, 0, 11, 8, 3, 4, 13, 7, 5, 15, 14, 1, 9},
                                     {12, 5, 1, 15, 14, 13, 4, 10, 0, 7, 6, 3, 9, 2, 8, 11},
                                     {13, 11, 7, 14, 12, 1, 3, 9, 5, 0, 15, 4, 8, 6, 2, 10},
                                     {6, 15, 14, 9, 11, 3, 0, 8, 12, 2, 13, 7, 1, 4, 10, 5},
                                     {10, 2, 8, 4, 7, 6, 1, 5, 15, 11, 9, 14, 3, 12, 13, 0}};

/// `end` counts the input's bytes up to the end of this block. The loops are unrolled so that the
/// matrix stays in registers.
void compress(State &state, const Block &block, uint64_t end, bool isLast) {
  Block matrix;
  std::ranges::copy(state, matrix.begin());
  std::ranges::copy(kInitialState, matrix.begin() + state.size());
  matrix[12] ^= end;
  matrix[14] ^= isLast ? ~uint64_t{0} : 0;

#pragma GCC unroll 12
  for (size_t round = 0; round < 12; ++round) {
    // Mixes the four columns, and then the four diagonals.
#pragma GCC unroll 8
    for (size_t line = 0; line < 8; ++line) {
      auto at = [&](size_t row) -> uint64_t & {
        return matrix[4 * row + (line + line / 4 * row) % 4];
      };
      auto mix = [&](uint64_t word, int first, int second) {
        at(0) += word + at(1);
        at(3) = std::rotr(at(3) ^ at(0), first);
        at(2) += at(3);
        at(1) = std::rotr(at(1) ^ at(2), second);
      };
      mix(block[kOrders[round % 10][2 * line]], 32, 24);
      mix(block[kOrders[round % 10][2 * line + 1]], 16, 63);
    }
  }

  for (size_t word = 0; word < state.size(); ++word)
    state[word] ^= matrix[word] ^ matrix[word + state.size()];
}

} // namespace

Digest computeDigest(std::span<const std::byte> bytes) {
  State state = kInitialState;
  // The parameters: a depth and a fan-out of 1, no key, and the digest's size.
  state[0] ^= 0x01010000 | sizeof(Digest);

  Block block;
  size_t done = 0;
  while (bytes.size() - done > sizeof(block)) {
    std::memcpy(block.data(), &bytes[done], sizeof(block));
    done += sizeof(block);
    compress(state, block, done, /*isLast=*/false);
  }
  block = {};
  std::ranges::copy(bytes.subspan(done), reinterpret_cast<std::byte *>(block.data()));
  compress(state, block, bytes.size(), /*isLast=*/true);

  Digest digest;
  std::memcpy(digest.data(), state.data(), sizeof(digest));
  return digest;
}

bool areEqualInConstantTime(const Digest &left, const Digest &right) {
  volatile uint8_t difference = 0;
  for (size_t index = 0; index < left.size(); ++index)
    difference = difference | (left[index] ^ right[index]);
  return difference == 0;
}

std::string toHex(std::span<const uint8_t> bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (uint8_t byte : bytes)
    text += {kDigits[byte >> 4], kDigits[byte & 15]};
  return text;
}

} // namespace pumice::rpc
