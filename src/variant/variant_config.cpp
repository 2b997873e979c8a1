#include "variant/variant_config.hpp"

namespace gridfit {

Extent delinearize_extent(const Extent& threads, const Delinearization& delinearization) {
  const auto [row_length, plane_rows] = delinearization;
  if (row_length == 0) return threads;
  const uint64_t row_count = ceil_div(threads[0], row_length);
  return plane_rows == 0 ? Extent{row_length, row_count, threads[1] * threads[2]}
                         : Extent{row_length, plane_rows, ceil_div(row_count, plane_rows)};
}

uint64_t ThreadMapping::get_thread_offset(unsigned physical_axis, uint64_t index) const {
  const uint64_t count = contiguous_thread_count;
  return physical_axis == 0 ? index / count * count * kWarpSize + index % count : index;
}

Extent ThreadMapping::get_physical_threads(const Extent& logical_threads) const {
  const Extent extent = delinearize_extent(logical_threads, delinearization);
  Extent physical{};
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const uint64_t group = axis == 0 && is_interleaved() ? kWarpSize : 1;
    physical[axis] = ceil_div(extent[order[axis]], coarsening_factors[axis] * group) * group;
  }
  return physical;
}

std::optional<Extent> MergeConfig::get_physical_block(const Extent& block) const {
  Extent physical = kUnitExtent;
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const uint64_t factor = thread_factors[axis];
    if (factor == 0 || block[axis] % factor != 0) return std::nullopt;
    physical[axis] = block[axis] / factor;
    if (factor > 1 && get_volume(physical) % kWarpSize != 0) return std::nullopt;
  }
  return physical;
}

Extent VariantConfig::get_block_factors() const {
  Extent factors = mapping.coarsening_factors;
  for (unsigned axis = 0; merge && axis < kAxisCount; ++axis) factors[axis] /= merge->thread_factors[axis];
  return factors;
}

Extent LaunchGeometry::get_logical_grid(const Shape& original) const {
  return {stride_blocks != 0 ? stride_blocks : original.grid[0], original.grid[1], original.grid[2]};
}

std::optional<Shape> LaunchGeometry::get_shape(const Shape& original, bool is_rewritten) const {
  const Extent logical = Shape{get_logical_grid(original), original.block}.get_thread_extent();
  const Shape physical = cover(is_rewritten ? mapping.get_physical_threads(logical) : logical, block);
  if (!is_legal(physical) || (!is_rewritten && physical.get_thread_extent() != logical)) return std::nullopt;
  return physical;
}

}  // namespace gridfit
