// The data that variants are verified on, and how outputs are compared. Both host and device code use these.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define GRIDFIT_HOST_DEVICE __host__ __device__
#else
#define GRIDFIT_HOST_DEVICE
#endif

namespace gridfit::gpu {

enum class DataPattern : uint8_t {
  positive_reals,  ///< in [0.5, 2), so that roots and logarithms give no NaN, which would hide an error
  signed_reals,
  wide_reals,   ///< signed, from 2^-5 to 2^11, so that comparisons with thresholds go both ways
  flags,        ///< mostly small integers, so that comparisons go both ways
  permutation,  ///< element i is near i and unique, so a scatter does not race and a row of a CSR matrix is
                ///< short
  small_integers,
};

struct DataRecipe {
  uint64_t origin = 0;  ///< the address of element 0; a multiple of 8
  uint64_t seed = 0;
  DataPattern pattern = DataPattern::positive_reals;
  unsigned element_bytes = 4;
};

GRIDFIT_HOST_DEVICE inline uint64_t mix_bits(uint64_t bits) {
  bits = (bits ^ bits >> 31) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 29) * 0xD6E8FEB86659FD93;
  return bits ^ bits >> 32;
}

/// The result may have other bits above the element's width.
GRIDFIT_HOST_DEVICE inline uint64_t generate_element(const DataRecipe& recipe, uint64_t index) {
  const uint64_t seed = recipe.seed << 48;
  if (recipe.pattern == DataPattern::permutation) return index ^ (mix_bits(seed + index / 4 + 1) & 3);
  const uint64_t random = mix_bits(seed + index + 1);
  if (recipe.pattern == DataPattern::small_integers) return random & 7;
  if (recipe.pattern == DataPattern::flags && random >> 62 != 0) return random & (random >> 62 == 1 ? 7 : 1);
  const bool is_wide = recipe.pattern == DataPattern::wide_reals;
  const uint64_t sign = is_wide || recipe.pattern == DataPattern::signed_reals ? random >> 61 & 1 : 0;
  // Relative to 2^-5.
  const uint64_t exponent = is_wide ? random >> 56 & 15 : 4 + (random >> 56 & 1);
  switch (recipe.element_bytes) {
    case 8: return sign << 63 | (1018 + exponent) << 52 | (random & 0xFFFFFFFFFFFFF);
    case 4: return sign << 31 | (122 + exponent) << 23 | (random & 0x7FFFFF);
    case 2: return sign << 15 | (10 + exponent) << 10 | (random & 0x3FF);
    default: return random;
  }
}

/// The 8 bytes at an aligned address. They depend only on the distance from the origin.
GRIDFIT_HOST_DEVICE inline uint64_t generate_word(const DataRecipe& recipe, uint64_t address) {
  const unsigned bits = 8 * recipe.element_bytes;
  const uint64_t first_index = (address - recipe.origin) / 8 * (64 / bits);
  uint64_t word = 0;
  for (unsigned i = 0; i * bits < 64; ++i)
    word |= (generate_element(recipe, first_index + i) & ~uint64_t{0} >> (64 - bits)) << i * bits;
  return word;
}

/// Ordered by severity.
enum class Difference : uint8_t { none, nan_bits, values };

/// Compares 8 aligned bytes as one double or as two floats.
GRIDFIT_HOST_DEVICE inline Difference compare_words(uint64_t a, uint64_t b) {
  if (a == b) return Difference::none;
  constexpr uint64_t kDoubleInfinity = 0x7FF0000000000000;
  if (a << 1 > kDoubleInfinity << 1 && b << 1 > kDoubleInfinity << 1) return Difference::nan_bits;
  constexpr uint32_t kFloatInfinity = 0x7F800000;
  for (unsigned shift = 0; shift < 64; shift += 32) {
    const auto x = static_cast<uint32_t>(a >> shift);
    const auto y = static_cast<uint32_t>(b >> shift);
    if (x != y && (x << 1 <= kFloatInfinity << 1 || y << 1 <= kFloatInfinity << 1)) return Difference::values;
  }
  return Difference::nan_bits;
}

}  // namespace gridfit::gpu
