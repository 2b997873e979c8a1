#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace gridfit {

constexpr unsigned kAxisCount = 3;
constexpr unsigned kWarpSize = 32;
constexpr std::array<char, kAxisCount> kAxisNames{'x', 'y', 'z'};

/// A size along x, y and z.
using Extent = std::array<uint64_t, kAxisCount>;

constexpr Extent kUnitExtent{1, 1, 1};
constexpr Extent kMaxBlock{1024, 1024, 64};
constexpr Extent kMaxGrid{(1U << 31) - 1, 65535, 65535};
constexpr uint64_t kMaxBlockThreads = 1024;

/// The largest thread count per axis that gridfit transforms, so that padded indices fit in an `int`.
constexpr uint64_t kMaxAxisThreads = (1U << 31) - (1U << 20);

constexpr uint64_t ceil_div(uint64_t a, uint64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

/// The product of the axes, saturating at UINT64_MAX.
constexpr uint64_t get_volume(const Extent& extent) {
  uint64_t product = 1;
  for (const uint64_t factor : extent) {
    if (__builtin_mul_overflow(product, factor, &product)) product = UINT64_MAX;
  }
  return product;
}

/// The position of element `rank` in `extent`, with x varying fastest.
constexpr Extent split_rank(uint64_t rank, const Extent& extent) {
  return {rank % extent[0], rank / extent[0] % extent[1], rank / extent[0] / extent[1]};
}

/// Formats as "32x8", omitting trailing axes of size 1.
std::string to_string(const Extent& extent);

/// Parses "32x8" or "32,8". Omitted axes are 1, and values saturate at UINT64_MAX. Throws an Error
/// whose message starts with `option_name`.
Extent parse_extent(std::string_view text, std::string_view option_name);
uint64_t parse_count(std::string_view text, std::string_view option_name);

struct Shape {
  Extent grid = kUnitExtent;
  Extent block = kUnitExtent;

  Extent get_thread_extent() const { return {grid[0] * block[0], grid[1] * block[1], grid[2] * block[2]}; }
  auto operator<=>(const Shape&) const = default;
};

/// "<<<dim3(120, 68), dim3(16, 16)>>>"
std::string format_launch_config(const Shape& shape);

/// Whether `shape` is within the limits of every GPU, with at most `max_threads` threads per block.
bool is_legal(const Shape& shape, uint64_t max_threads = kMaxBlockThreads);

/// The smallest grid of `block` that has at least `threads` threads on each axis.
Shape cover(const Extent& threads, const Extent& block);

}  // namespace gridfit
