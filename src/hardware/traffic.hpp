// A model of memory traffic as a function of block shape.
#pragma once

#include <vector>

#include "hardware/launch_shape.hpp"

namespace gridfit {

/// A group of memory accesses with the same strides.
struct AccessPattern {
  /// Represents a large unknown stride, such as a row pitch, or a data-dependent one.
  static constexpr int64_t kUnknownStride = int64_t{1} << 30;

  unsigned bytes = 4;
  /// The address difference in bytes between adjacent threads on each axis.
  std::array<int64_t, kAxisCount> steps{4, kUnknownStride, kUnknownStride};
  bool is_store = false;
  bool is_in_loop = false;
  bool is_gather = false;  ///< the address comes from memory
  unsigned count = 1;

  /// The estimated number of executions per thread.
  double weight() const;
  bool operator==(const AccessPattern&) const = default;
};

struct Footprint {
  uint64_t sectors = 0;  ///< 32 bytes each, the unit of transfer
  uint64_t lines = 0;    ///< 128 bytes each, the unit of cache lookup
  uint64_t useful_bytes = 0;
};

/// The memory that the first `threads` threads of `block` access.
Footprint compute_footprint(const AccessPattern& access, const Extent& block, uint64_t threads);

/// The fraction of a warp's transferred bytes that it uses, from 0 to 1.
double compute_coalescing(const std::vector<AccessPattern>& accesses, const Extent& block);

/// How many times longer a warp's access to shared memory takes than its bytes need: 1 if no banks conflict.
uint64_t compute_bank_conflicts(const AccessPattern& access, const Extent& block);

/// A relative cost for comparing block shapes. Lower is better.
double estimate_traffic_cost(const std::vector<AccessPattern>& accesses, const Extent& block);

}  // namespace gridfit
