#include "variant/variant.hpp"

#include <algorithm>
#include <limits>

namespace gridfit {
namespace {

// A variant that needs fewer real threads may not fill the GPU at a much
// smaller size. Larger sizes are safer.
constexpr double kMaxShrinkage = 4;
constexpr double kMaxGrowth = 64;

constexpr double kIncomparable = std::numeric_limits<double>::infinity();

double count_blocks(const Shape& shape) {
  return static_cast<double>(shape.grid[0]) * static_cast<double>(shape.grid[1]) *
         static_cast<double>(shape.grid[2]);
}

}  // namespace

double get_distance(const Shape& tuned, const Shape& launch) {
  const double ratio = count_blocks(launch) / count_blocks(tuned);
  if (launch.block != tuned.block || ratio > kMaxGrowth || ratio < 1 / kMaxShrinkage) return kIncomparable;
  return std::max(ratio, 1 / ratio);
}

VariantSelection select_variant(std::span<const TuningEntry* const> entries, const Shape& shape,
                                uint64_t shared_bytes, void* const* arguments, const FindAllocation& find) {
  VariantSelection best;
  std::pair best_rank{kIncomparable, 0.0};
  for (const TuningEntry* entry : entries) {
    const double distance = entry->get_distance_to(shape);
    if (distance == kIncomparable || distance > best_rank.first) continue;
    if (entry->variants.empty() && distance < best_rank.first) {
      best = {entry};
      best_rank = {distance, 1};
    }
    for (const Variant& variant : entry->variants) {
      const std::pair rank{distance, variant.microseconds / entry->microseconds};
      if (rank >= best_rank || !variant.preconditions.matches_launch(shape, shared_bytes, arguments, find))
        continue;
      if (const std::optional<Shape> real = variant.geometry.get_shape(shape, variant.is_rewritten())) {
        best = {entry, &variant, *real};
        best_rank = rank;
        break;
      }
    }
  }
  return best;
}

}  // namespace gridfit
