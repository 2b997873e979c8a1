#include "tuner/search/merge_space.hpp"

#include <algorithm>

namespace gridfit::tuner {
namespace {

VariantConfig set_factors(VariantConfig config, const Extent& block_factors, const MergeConfig& merge) {
  for (unsigned axis = 0; axis < kAxisCount; ++axis)
    config.mapping.coarsening_factors[axis] = block_factors[axis] * merge.thread_factors[axis];
  // With no interleaving, the mapping's physical threads are those of whole merged blocks.
  config.mapping.contiguous_thread_count = config.mapping.coarsening_factors[0];
  config.merge = merge;
  return config;
}

/// Up to `count` threads in one, taken from the slowest axis first, which keeps warps whole for longest.
Extent spread_thread_factor(const Extent& block, uint64_t count) {
  Extent factors = kUnitExtent;
  for (unsigned axis = kAxisCount; axis-- > 0;) {
    while (get_volume(factors) < count) {
      Extent doubled = factors;
      doubled[axis] *= 2;
      if (!MergeConfig{doubled}.get_physical_block(block)) break;
      factors = doubled;
    }
  }
  return factors;
}

}  // namespace

std::vector<VariantConfig> list_merge_seeds(const Shape& original, bool has_loop) {
  std::vector<VariantConfig> found;
  const auto add = [&](const Extent& block_factors, uint64_t thread_count, unsigned unroll = 1) {
    const Extent thread_factors = spread_thread_factor(original.block, thread_count);
    found.push_back(set_factors({.unroll = unroll}, block_factors, {thread_factors, true, false}));
    // Threads along y often read a tile's columns.
    if (original.block[1] > 1 && get_volume(block_factors) <= 2)
      found.push_back(set_factors({.unroll = unroll}, block_factors, {thread_factors, false, true}));
  };
  add(kUnitExtent, 1, has_loop ? 8 : 1);
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    for (const auto& [block_count, thread_count] :
         {std::pair<uint64_t, uint64_t>{4, 1}, {2, 1}, {8, 1}, {2, 4}, {16, 1}, {4, 4}}) {
      Extent block_factors = kUnitExtent;
      block_factors[axis] = block_count;
      if (axis == 0 || block_count * thread_count <= 8) add(block_factors, thread_count);
      if (has_loop && block_count * thread_count <= 4) add(block_factors, thread_count, 8);
    }
  }
  for (const uint64_t thread_count : {2, 4, 8}) add(kUnitExtent, thread_count, has_loop ? 4 : 1);
  // Blocks in one row, or in one column, often load the same tile.
  for (const Extent& block_factors : {Extent{2, 2, 1}, {4, 4, 1}, {4, 8, 1}}) add(block_factors, 1);
  add({2, 2, 1}, 4);
  return found;
}

std::vector<VariantConfig> list_merge_neighbors(const VariantConfig& config) {
  const MergeConfig merge = config.merge.value_or(MergeConfig{});
  const Extent block_factors = config.get_block_factors();
  std::vector<VariantConfig> found{
      set_factors(config, block_factors, {merge.thread_factors, !merge.interleaves, merge.pads}),
      set_factors(config, block_factors, {merge.thread_factors, merge.interleaves, !merge.pads})};
  for (const auto& scale : {+[](uint64_t n) { return n * 2; }, +[](uint64_t n) { return n / 2; }}) {
    for (unsigned axis = 0; axis < kAxisCount; ++axis) {
      Extent scaled_blocks = block_factors;
      scaled_blocks[axis] = scale(scaled_blocks[axis]);
      found.push_back(set_factors(config, scaled_blocks, merge));
      MergeConfig scaled_threads = merge;
      scaled_threads.thread_factors[axis] = scale(merge.thread_factors[axis]);
      found.push_back(set_factors(config, block_factors, scaled_threads));
    }
  }
  return found;
}

bool is_valid_merge(const Shape& original, const VariantConfig& config) {
  return config.merge && config.merge->get_physical_block(original.block) &&
         std::ranges::equal(
             config.get_block_factors(), original.grid,
             [](uint64_t factor, uint64_t block_count) { return factor >= 1 && factor <= block_count; });
}

}  // namespace gridfit::tuner
