#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "gpu/driver.hpp"

namespace gridfit::calls {

/// Finds the allocations that follow a free of the same size, with no work for the GPU in between. Only
/// those can be kept: releasing a block waits for the GPU, so it must happen while the GPU is still idle.
class ReuseTracker {
 public:
  /// True if the allocation could have taken a kept block.
  bool record_allocation(CUdeviceptr address, size_t byte_count);
  /// The block's size, if `record_allocation` has seen it.
  std::optional<size_t> record_free(CUdeviceptr address);
  /// The program makes a call before which all blocks must be released.
  void record_release();

  std::optional<size_t> find_size(CUdeviceptr address) const;
  /// Whether the last block of this size that was freed could be reused.
  bool predicts_reuse(size_t byte_count) const { return reused_sizes_.contains(byte_count); }

 private:
  std::map<CUdeviceptr, size_t> live_sizes_;
  std::multiset<size_t> freed_sizes_;
  std::set<size_t> reused_sizes_;
};

}  // namespace gridfit::calls
