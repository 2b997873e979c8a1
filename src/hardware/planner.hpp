// Heuristic selection of a launch configuration, without measurement.
#pragma once

#include <functional>

#include "hardware/legality.hpp"
#include "hardware/traffic.hpp"

namespace gridfit {

enum class Coverage {
  per_element,    ///< one bounds-checked thread per element
  grid_stride,    ///< any grid size is valid
  block_per_row,  ///< the threads of block (y, z) share the x elements of one row
};

struct PlanRequest {
  Extent size = kUnitExtent;
  Resources resources{};
  Coverage coverage = Coverage::per_element;
  /// If empty, x is assumed to be the contiguous axis.
  std::vector<AccessPattern> accesses{};
  bool has_thread_loop = false;  ///< each thread loops
  bool ends_in_atomic = false;   ///< each thread of a grid-stride loop adds to one address, one at a time
  bool cooperative = false;
  /// The kernel's size parameters have 32 bits, so its indices must fit in 32 bits.
  bool has_narrow_index = false;
  std::vector<Extent> blocks{};                                 ///< empty: any shape
  std::function<bool(uint64_t threads)> allows{};               ///< empty: any block size
  std::function<uint64_t(const Extent& block)> shared_bytes{};  ///< empty: no dynamic shared memory
};

struct PlannedLaunch {
  LaunchConfig launch;
  std::vector<std::string_view> reasons;  ///< views of string literals
};

/// Requires a non-empty `request.size` and a known `gpu.sms`. If no legal launch covers the size, throws an
/// Error that names the limit and a remedy.
PlannedLaunch plan_launch(const Gpu& gpu, const PlanRequest& request);

/// The lowest-cost block shape with `threads` threads for the request's size and access patterns.
Extent best_block(const PlanRequest& request, uint64_t threads);

/// The launch for `block`, or nullopt if it is excluded or illegal. `stride_blocks` limits the grid of a
/// grid-stride kernel; 0 selects the default.
std::optional<LaunchConfig> plan_launch_for_block(const Gpu& gpu, const PlanRequest& request,
                                                  const Extent& block, uint64_t stride_blocks = 0);

}  // namespace gridfit
