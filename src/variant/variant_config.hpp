// The two descriptions of a variant: what is compiled, and how it is launched.
#pragma once

#include <optional>

#include "hardware/launch_shape.hpp"

namespace gridfit {

/// Splits the x axis of a kernel that divides its index: into rows of `[0]` threads and, unless `[1]` is 0,
/// planes of `[1]` rows. Without planes, z enumerates the launch's own y and z. Two zeros split nothing.
using Delinearization = std::array<uint64_t, 2>;

/// The smallest extent of rows and planes that holds all `threads`.
Extent delinearize_extent(const Extent& threads, const Delinearization& delinearization);

constexpr unsigned kMaxCoarseningFactor = 64;

/// Assigns the original launch's threads (logical threads) to a variant's physical threads.
struct ThreadMapping {
  /// Logical threads in each physical thread, along each physical axis. Powers of two.
  Extent coarsening_factors = kUnitExtent;
  /// Along physical x, this many logical threads are consecutive, and a warp's groups are adjacent.
  uint64_t contiguous_thread_count = 1;
  /// The logical axis of each physical axis.
  std::array<unsigned, kAxisCount> order{0, 1, 2};
  Delinearization delinearization{};

  /// The position of logical thread `index` along an axis, relative to its physical thread's first.
  uint64_t get_thread_offset(unsigned physical_axis, uint64_t index) const;
  Extent get_physical_threads(const Extent& logical_threads) const;
  bool is_delinearized() const { return delinearization[0] != 0; }
  bool is_interleaved() const { return contiguous_thread_count < coarsening_factors[0]; }
  auto operator<=>(const ThreadMapping&) const = default;
};

/// What a variant of a cooperative kernel adds to its ThreadMapping.
struct MergeConfig {
  /// Of the coarsening factors, these come from threads of one block. The rest come from adjacent blocks.
  Extent thread_factors = kUnitExtent;
  bool interleaves = false;  ///< copies of a shared array alternate by element, for vector accesses
  bool pads = false;         ///< shared arrays skip one element after every 32, against bank conflicts

  /// Empty unless the merged threads are whole warps apart.
  std::optional<Extent> get_physical_block(const Extent& block) const;
  auto operator<=>(const MergeConfig&) const = default;
};

/// Stronger preconditions allow faster code but match fewer launches, so a kernel may
/// get a variant in each tier.
enum class Tier {
  exact,    ///< the observed sizes; an argument that was observed to change stays free
  aligned,  ///< up to twice the sizes, with the same alignment; small arguments, such as a radius, stay fixed
  general,  ///< any arguments, on a grid of about the observed size
};

/// Identifies one piece of machine code.
struct VariantConfig {
  bool is_rewritten = false;  ///< if false, this is the original code and only `stride_blocks` applies
  Tier tier = Tier::general;
  ThreadMapping mapping{};
  /// Logical threads that diverge at the boundary continue under masks, instead of in the scalar fallback.
  bool masked = false;
  unsigned unroll = 1;
  unsigned max_registers = 0;  ///< 0: ptxas decides
  /// For a `stride` kernel, the logical grid along x. 0: as launched.
  uint64_t stride_blocks = 0;
  std::optional<MergeConfig> merge{};

  /// For a cooperative kernel, the logical blocks in each physical block.
  Extent get_block_factors() const;
  auto operator<=>(const VariantConfig&) const = default;
};

struct LaunchGeometry {
  Extent block = kUnitExtent;
  ThreadMapping mapping{};
  uint64_t stride_blocks = 0;  ///< as in VariantConfig
  uint64_t shared_bytes = 0;   ///< the dynamic shared memory of a rewritten kernel

  /// The grid that logical threads see.
  Extent get_logical_grid(const Shape& original) const;
  /// Empty if the launch would be illegal or, for the original code, if `block` does not divide the totals.
  std::optional<Shape> get_shape(const Shape& original, bool is_rewritten) const;
  auto operator<=>(const LaunchGeometry&) const = default;
};

enum class CompileMode {
  optimized,
  reverse_order,  ///< runs the threads in the opposite order, which exposes a data race
  instrumented,   ///< the probe: see probe_table.hpp
};

}  // namespace gridfit
