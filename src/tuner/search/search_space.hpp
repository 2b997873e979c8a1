// The candidates for a kernel: the search's seeds, and the neighbors of each.
#pragma once

#include "variant/specialization.hpp"
#include "variant/variant.hpp"

namespace gridfit::tuner {

/// A variant with one of the blocks that it can be launched in.
struct Candidate {
  VariantConfig config;
  Extent block = kUnitExtent;

  LaunchGeometry get_geometry(uint64_t shared_bytes = 0) const {
    return {block, config.mapping, config.stride_blocks, shared_bytes};
  }
  auto operator<=>(const Candidate&) const = default;
};

/// "4x2 per thread, masked, block 32x4". Candidates are equal exactly if their descriptions and tiers are.
std::string describe(const Candidate& candidate);

struct SearchSpace {
  Shape original;
  unsigned sms = 1;
  bool can_rewrite = false;
  bool can_regroup = false;
  bool has_loop = false;
  std::array<unsigned, kAxisCount> contiguous_bytes{};
  uint64_t stride_iterations = 0;  ///< 0 if the grid may not change
  Delinearization delinearization{};
  bool is_cooperative = false;  ///< its freedom is `merge`

  /// The original code, on each grid that it may have.
  std::vector<VariantConfig> list_launch_lines() const;
  std::vector<VariantConfig> list_seeds() const;
  std::vector<VariantConfig> list_neighbors(const VariantConfig& config) const;
  /// What to try in a wider tier, given the best of a narrower one.
  std::vector<VariantConfig> list_fallbacks(const std::vector<VariantConfig>& best, Tier tier) const;

  /// The first two are used for screening.
  std::vector<Extent> list_blocks(const VariantConfig& config) const;
  std::vector<Extent> list_nearby_blocks(const Candidate& candidate) const;

  /// Elements in a 16-byte vector along a logical axis.
  uint64_t get_vector_length(unsigned axis) const;

 private:
  Extent get_physical_threads(const VariantConfig& config) const;
  std::vector<ThreadMapping> list_layouts() const;
  std::vector<ThreadMapping> list_mappings(const ThreadMapping& layout) const;
  std::vector<uint64_t> list_stride_grids(uint64_t factor) const;
  bool is_valid(const VariantConfig& config) const;
};

}  // namespace gridfit::tuner
